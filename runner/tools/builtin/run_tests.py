"""The `run_tests` tool. Each test runs in its own sandbox, so that no test can affect another."""

import ast
import time
from collections.abc import Awaitable, Callable

from pydantic import ValidationError

from runner.errors import format_names
from runner.json_data import Json
from runner.language.builtins import RunTests
from runner.tools.protocol import Scope, ToolContext
from runner.tools.sandbox.assertions import RECORDER_SOURCE, REPORT_VARIABLE, CheckReport, InstrumentedTest
from runner.tools.sandbox.execution import Sandbox, SandboxResult, compute_deadline
from runner.tools.sandbox.selection import open_sandbox
from runner.tools.sandbox.source import EditableSource, InvalidSourceError

_MAX_OUTPUT_BYTES = 5_000_000
"""Large, because nobody reads the output, and a leftover `print` in a loop should not fail correct code."""
_RESERVED_SECONDS_PER_TEST = 1.0
"""The time that a test that hangs must leave for each later test."""


async def open_call(spec: RunTests, context: ToolContext, scope: Scope) -> Callable[[Scope], Awaitable[Json]]:
    sandbox = await open_sandbox(spec.with_, context)

    async def call(scope: Scope) -> Json:
        deadline = compute_deadline(spec.timeout)
        tests = scope["args"]["tests"]
        try:
            code = _disable_main_block(scope["args"]["code"])
        except InvalidSourceError as error:
            return _summarize([{"test": test} | _build_outcome(str(error)) for test in tests])
        results = []
        for index, test in enumerate(tests):
            test_deadline = _compute_test_deadline(deadline, tests_left=len(tests) - index)
            outcome = await _run_test(sandbox, code, test, test_deadline)
            results.append({"test": test} | outcome)
        return _summarize(results)

    return call


def _disable_main_block(code: str) -> str:
    """Rewrite code so that `if __name__ == "__main__":` is skipped. The portable sandbox cannot set `__name__`."""
    source = EditableSource("code", code)
    for statement in source.tree.body:
        if isinstance(statement, ast.If) and _is_main_check(statement.test):
            source.insert_before(statement.test, "False and ")
    return source.render()


def _is_main_check(condition: ast.expr) -> bool:
    match condition:
        case ast.Compare(left=ast.Name("__name__"), ops=[ast.Eq()], comparators=[ast.Constant("__main__")]):
            return True
        case _:
            return False


def _compute_test_deadline(deadline: float, tests_left: int) -> float:
    """Return when the next test must end, so that the tests after it still have time before `deadline`."""
    equal_share = (deadline - time.monotonic()) / tests_left
    reserved_per_test = min(_RESERVED_SECONDS_PER_TEST, equal_share)
    later_tests = tests_left - 1
    return deadline - later_tests * reserved_per_test


async def _run_test(sandbox: Sandbox, code: str, test: str, deadline: float) -> dict[str, Json]:
    if deadline <= time.monotonic():
        return _build_outcome("out of time: the tool's `timeout` left none for this test")
    try:
        instrumented = InstrumentedTest(test)
    except InvalidSourceError as error:
        return _build_outcome(str(error))
    steps = [("setup", RECORDER_SOURCE), ("code", code), ("test", instrumented.text)]
    result = await sandbox.run(steps, expression=REPORT_VARIABLE, deadline=deadline, max_output_bytes=_MAX_OUTPUT_BYTES)
    return _evaluate_result(result, instrumented)


def _evaluate_result(result: SandboxResult, test: InstrumentedTest) -> dict[str, Json]:
    """Decide whether a test passed. It must have run to its end, and each of its functions must have run a check."""
    try:
        report = CheckReport.model_validate(result.value)
    except ValidationError:
        return _build_outcome(result.error or "the test gave no verdict")

    if result.exception and result.exception.kind == "AssertionError" and report.failed:
        expected, actual = test.describe_failure(report.failed)
        return _build_outcome(result.error, expected, actual)
    if result.error is not None:
        return _build_outcome(result.error)
    if not report.checks:
        return _build_outcome("the test checked nothing; it must run an `assert` that can fail")
    unreached = test.find_unreached_functions(report)
    if unreached:
        hint = "give each test a name of its own, and an `assert` that it reaches"
        return _build_outcome(f"no check ran in {format_names(unreached)}; {hint}")
    return _build_outcome(error=None)


def _build_outcome(error: str | None, expected: str | None = None, actual: str | None = None) -> dict[str, Json]:
    return {"passed": error is None, "expected": expected, "actual": actual, "error": error}


def _summarize(results: list[dict[str, Json]]) -> Json:
    passes = sum(1 for result in results if result["passed"])
    failures = len(results) - passes
    return {"passed": failures == 0, "passes": passes, "failures": failures, "results": results}
