"""Run the cases of one file, each on a temporary journal, and compare each run with what its case expects."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from runner.engine.context import new_meta
from runner.errors import InvalidError, NodeError, suggest
from runner.journal.events import Event, NodeFinished, ToolCalled, ToolFailed, ToolReturned
from runner.json_data import Json, abbreviate
from runner.language.comparison import is_equal, is_in, match_spelling
from runner.language.inputs import resolve_input_paths
from runner.language.loader import LoadedWorkflow, load
from runner.language.validation import yaml_to_json
from runner.runtime.lifecycle import start_run
from runner.runtime.results import Result
from runner.runtime.runtime import Callbacks
from runner.testing.cases import Case, Expectation, load_cases
from runner.testing.scripted_backend import ScriptedBackend, has_args

_MAX_QUOTE_LENGTH = 400


@dataclass(frozen=True)
class CaseResult:
    """The result of one case. The fields are those of `runner test --json`."""

    file: str
    line: int
    case: str
    problems: list[str]
    """Empty if the case passed."""


@dataclass(frozen=True)
class _ObservedRun:
    """What a case's expectations are checked against."""

    result: Result
    node_names: list[str]
    """Of the workflow and those that it calls."""
    metas: dict[str, Json]
    """By node, after its last visit."""
    node_results: dict[str, Json]
    tool_calls: list[ToolCalled]
    """The first attempt of each call, in order."""
    prompts: Mapping[str, list[str]]
    """By node: the text of each request."""


def run_cases(file: Path) -> Iterator[CaseResult]:
    """Yield the result of each case. Raise `InvalidError` if the file or its workflow is invalid."""
    workflow_path, cases = load_cases(file)
    loaded = load(workflow_path)
    home = None
    with ExitStack() as cleanup:
        for name, case in cases.cases.items():
            if home is None or not case.continues:
                home = cleanup.enter_context(TemporaryDirectory())
            with patch.dict(os.environ, {"RUNNER_SEARCH": "", **case.env, "RUNNER_HOME": home}):
                problems = asyncio.run(_run_case(loaded, case, file.parent.absolute()))
            line = cases.locate("cases", name, key=True).line + 1
            yield CaseResult(str(file), line, name, problems)


async def _run_case(loaded: LoadedWorkflow, case: Case, folder: Path) -> list[str]:
    """Run one case and return its problems."""
    workflow = loaded.workflow
    backend = ScriptedBackend(case)
    events: list[Event] = []
    inputs = resolve_input_paths(folder, yaml_to_json(case.inputs, workflow.inputs.json), workflow)
    callbacks = Callbacks(listeners=[events.append], on_pause=backend.decide)
    budget = case.budget.limits if case.budget else None
    try:
        result = await start_run(
            loaded, inputs, callbacks, budget=budget, approve=case.approve, thread="test", test_double=backend
        )
    except InvalidError as error:
        result = Result(None, "invalid", error=str(error))
    if backend.problems:
        return backend.problems

    node_names = [node.name for other in workflow.all_workflows() for node in other.walk()]
    run = _ObservedRun(
        result=result,
        node_names=node_names,
        metas=_collect_metas(events, node_names),
        node_results={
            event.node: event.result for event in events if isinstance(event, NodeFinished) and event.status == "ok"
        },
        tool_calls=[event for event in events if isinstance(event, ToolCalled) and event.attempt == 1],
        prompts=backend.prompts,
    )
    return [*_check_expectation(case.expect, run), *backend.describe_unused()]


def _collect_metas(events: Sequence[Event], node_names: Sequence[str]) -> dict[str, Json]:
    """Rebuild each node's `meta` from the events."""
    steps_by_path: defaultdict[str, list[Json]] = defaultdict(list)
    for event in events:
        if isinstance(event, ToolReturned):
            steps_by_path[event.path].append(_build_step(event, result=event.result))
        elif isinstance(event, ToolFailed) and event.final:
            steps_by_path[event.path].append(_build_step(event, error=event.error))

    metas: dict[str, Json] = {name: new_meta("skipped") for name in node_names}
    for event in events:
        if isinstance(event, NodeFinished):
            metas[event.node] = {
                **new_meta(event.status),
                "error": event.error,
                "errors": event.errors or [],
                "stopped": event.stopped,
                "rounds": event.rounds,
                "kept": event.kept,
                "steps": steps_by_path[event.path],
            }
    return metas


def _build_step(event: ToolReturned | ToolFailed, *, result: Json = None, error: str | None = None) -> Json:
    return {"reason": event.reason, "tool": event.tool, "args": event.args, "result": result, "error": error}


def _check_expectation(expect: Expectation, run: _ObservedRun) -> Iterator[str]:
    result = run.result
    if result.status != expect.status:
        problem = f"expected the status {expect.status}, and got {result.status}"
        yield f"{problem}: {result.error}" if result.error else problem
        return
    yield from _check_names(expect, run)
    yield from _check_values(expect, run)
    if expect.error is not None and not is_in(expect.error, result.error or ""):
        yield _describe_mismatch("an error with", expect.error, result.error)
    yield from _check_prompts(expect, run)
    if expect.calls is not None and not _are_calls_equal(expect.calls, run.tool_calls):
        actual_calls = [{call.tool: call.args} for call in run.tool_calls]
        yield _describe_mismatch("the calls", expect.calls, actual_calls)
    yield from _check_conditions(expect, run)


def _check_names(expect: Expectation, run: _ObservedRun) -> Iterator[str]:
    """Report the `meta` fields and the nodes that the case names but that do not exist."""
    for node, fields in expect.meta.items():
        meta = run.metas.get(node)
        for key in fields:
            if meta and key not in meta:
                yield f"`meta.{node}` has no `{key}`; {suggest(key, meta)}"
    for node in [*expect.meta, *expect.prompts]:
        if node not in run.node_names:
            yield f"there is no node `{node}`; {suggest(node, run.node_names)}"


def _check_values(expect: Expectation, run: _ObservedRun) -> Iterator[str]:
    if expect.has("output") and not _is_equal(expect.output, run.result.output):
        yield _describe_mismatch("the output", expect.output, run.result.output)
    pending = [item.tool or item.node for item in run.result.pending]
    if expect.pending is not None and not _is_equal(expect.pending, pending):
        yield _describe_mismatch("the pending items to be", expect.pending, pending)
    for node, fields in expect.meta.items():
        meta = run.metas.get(node, {})
        for key, expected in fields.items():
            if not _is_equal(expected, meta.get(key)):
                yield _describe_mismatch(f"`meta.{node}.{key}` to be", expected, meta.get(key))


def _check_prompts(expect: Expectation, run: _ObservedRun) -> Iterator[str]:
    for node, texts in expect.prompts.items():
        requests = run.prompts.get(node, [])
        for text in texts:
            if not any(is_in(text, request) for request in requests):
                detail = f"its last was {_quote(requests[-1])}" if requests else "it sent none"
                yield f"no request of `{node}` holds {_quote(text)}; {detail}"


def _check_conditions(expect: Expectation, run: _ObservedRun) -> Iterator[str]:
    scope = {
        "output": run.result.output,
        "error": run.result.error,
        "meta": run.metas,
        "results": run.node_results,
        "calls": [{"tool": call.tool, "args": call.args} for call in run.tool_calls],
        "sent": dict(run.prompts),
        "usage": asdict(run.result.usage),  # Expressions read JSON data, not objects.
    }
    for condition in expect.that:
        try:
            if not condition.is_true(scope):
                yield f"this does not hold: {condition.text}"
        except NodeError as error:
            yield str(error)


def _is_equal(expected: Json, actual: Json) -> bool:
    """Compare like `==` in a template, except that `true` is not 1."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        expected = {match_spelling(key, actual): item for key, item in expected.items()}
        return expected.keys() == actual.keys() and all(_is_equal(expected[key], actual[key]) for key in expected)
    if isinstance(expected, list) and isinstance(actual, list):
        return len(expected) == len(actual) and all(map(_is_equal, expected, actual))
    return isinstance(expected, bool) == isinstance(actual, bool) and is_equal(expected, actual)


def _are_calls_equal(expected: Sequence[Mapping[str, Json]], actual: Sequence[ToolCalled]) -> bool:
    """Compare calls in order. An expected call maps a tool's name to some or all of its arguments."""
    if len(expected) != len(actual):
        return False
    for args_by_tool, call in zip(expected, actual, strict=True):
        if call.tool not in args_by_tool or not has_args(call.args, args_by_tool[call.tool]):
            return False
    return True


def _describe_mismatch(subject: str, expected: Json, actual: Json) -> str:
    return f"expected {subject} {_quote(expected)}, and got {_quote(actual)}"


def _quote(value: Json) -> str:
    return abbreviate(value, _MAX_QUOTE_LENGTH)
