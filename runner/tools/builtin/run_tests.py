"""Runs each test of some code in a sandbox of its own, so that none can spoil another."""

import ast
import time
from collections.abc import Awaitable, Callable

from pydantic import ValidationError

from runner.errors import format_names
from runner.json_data import Json
from runner.language.builtins import RunTests
from runner.tools.protocol import Scope, ToolContext
from runner.tools.sandbox.assertions import RECORDER, SEEN, Checks, Seen
from runner.tools.sandbox.execution import Ran, Sandbox, deadline_within
from runner.tools.sandbox.selection import open_sandbox
from runner.tools.sandbox.source import Source, UnreadableError

_MAX_OUTPUT = 5_000_000
"""Nobody reads it, and a stray `print` in a loop should not fail sound code."""
_KEPT_FOR_A_TEST = 1.0
"""The seconds that tests which hang must leave to each later one."""


async def open_call(spec: RunTests, host: ToolContext, scope: Scope) -> Callable[[Scope], Awaitable[Json]]:
    sandbox = await open_sandbox(spec.with_, host)

    async def call(scope: Scope) -> Json:
        deadline, tests = deadline_within(spec.timeout), scope["args"]["tests"]
        try:
            code = _as_imported(Source("code", scope["args"]["code"]))
        except UnreadableError as error:
            return _summary([{"test": test} | _verdict(str(error)) for test in tests])
        results = []
        for number, test in enumerate(tests):
            verdict = await _try(sandbox, code, test, _share(deadline, len(tests) - number))
            results.append({"test": test} | verdict)
        return _summary(results)

    return call


def _as_imported(code: Source) -> str:
    """Turns off `if __name__ == "__main__":` in the text, since the portable sandbox cannot set `__name__`."""
    for statement in code.tree.body:
        match statement:
            case ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]) as guard):
                code.prefix(guard, "False and ")
    return code.text


def _share(deadline: float, tests_left: int) -> float:
    """When the next test must end."""
    return deadline - (tests_left - 1) * min(_KEPT_FOR_A_TEST, (deadline - time.monotonic()) / tests_left)


async def _try(sandbox: Sandbox, code: str, test: str, deadline: float) -> dict[str, Json]:
    if deadline <= time.monotonic():
        return _verdict("out of time: the tool's `timeout` left none for this test")
    try:
        checks = Checks(test)
    except UnreadableError as error:
        return _verdict(str(error))
    steps = [("setup", RECORDER), ("code", code), ("test", checks.text)]
    return _judged(await sandbox.run(steps, ask=SEEN, deadline=deadline, max_output=_MAX_OUTPUT), checks)


def _judged(ran: Ran, checks: Checks) -> dict[str, Json]:
    try:
        seen = Seen.model_validate(ran.answer)
    except ValidationError:
        return _verdict(ran.error or "the test gave no verdict")
    if ran.raised and ran.raised.kind == "AssertionError" and seen.failed:
        return _verdict(ran.error, *checks.expected_and_actual(seen.failed))
    if ran.error is None and not seen.checks:
        return _verdict("the test checked nothing; it must run an `assert` that can fail")
    if ran.error is None and (idle := checks.not_run(seen)):
        return _verdict(
            f"no check ran in {format_names(idle)}; give each test a name of its own, and an `assert` that it reaches"
        )
    return _verdict(ran.error)


def _verdict(error: str | None, expected: str | None = None, actual: str | None = None) -> dict[str, Json]:
    return {"passed": error is None, "expected": expected, "actual": actual, "error": error}


def _summary(results: list[dict[str, Json]]) -> Json:
    passes = sum(result["passed"] for result in results)
    return {"passed": passes == len(results), "passes": passes, "failures": len(results) - passes, "results": results}
