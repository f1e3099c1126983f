"""Record a real run as a test case."""

import os
import re
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from runner.errors import InvalidError
from runner.journal.events import (
    ABSENT,
    ApprovalDecided,
    ApprovalRequested,
    Event,
    ModelFailed,
    ModelReplied,
    NodeEvent,
    NodeFinished,
    NodeStarted,
    RunResumed,
    RunStarted,
    ToolFailed,
    ToolReturned,
)
from runner.journal.paths import enclosing_paths
from runner.journal.run_state import RunState
from runner.journal.store import default_home
from runner.json_data import Json, from_json
from runner.language.loader import load
from runner.language.workflow import Workflow
from runner.language.yaml_reader import read_text
from runner.runtime.queries import get_run, run_events
from runner.runtime.results import Result
from runner.testing.cases import Cases, get_cases_path, load_cases
from runner.testing.trial_run import RequestKey, find_requests, get_request_key

_RECORDABLE_STATUSES = ("done", "failed", "paused", "limit")
_DEFAULT_INDENT = 2
_YAML_WIDTH = 110
_MAX_KEYWORD_LENGTH = len("false")
"""No longer word is read as a boolean or as null."""


def record_case(run: str, file: Path | None) -> tuple[Path, str]:
    """Append a run as a case to `file`, by default the one next to its workflow. Return the file and the case name."""
    result = get_run(run).result
    _check_recordable(result)
    events = list(run_events(str(result.run)))
    setup = RunState(event for event in events if isinstance(event, RunStarted | RunResumed))
    workflow = Path(os.path.relpath(default_home().parent / setup.start.file))
    workflows = list(load(workflow).workflow.all_workflows())
    events = _drop_deleted_nodes(events, workflows)

    sections: dict[str, Json] = {
        "inputs": setup.start.inputs,
        "budget": _simplify_numbers(setup.options["budget"]),
        "approve": setup.options["approve"],
        "replies": _collect_replies(events),
        "tools": _collect_tool_results(events, skipped_tools=_find_workflow_tools(workflows)),
        "decisions": {},
        "expect": _build_expectation(result),
    }
    sections["decisions"] = _collect_decisions(events, workflow, sections)
    case = {key: section for key, section in sections.items() if section}

    if file is None:
        file = get_cases_path(workflow)
    elif file.is_dir():
        file = file / get_cases_path(workflow).name
    name = _append_case(file, workflow, f"as run {result.run}", case)
    return file, name


def _check_recordable(result: Result) -> None:
    if result.mock or result.status not in _RECORDABLE_STATUSES:
        state = "a mock" if result.mock else result.status
        raise InvalidError(f"run {result.run} is {state}; record a real run that has ended")
    for item in result.pending:
        if item.warning or item.kind == "in_doubt":
            raise InvalidError(
                f"run {result.run} is waiting for a decision that a new run would not need; "
                f"decide {item.id}, then record it"
            )


# Building the case


def _build_expectation(result: Result) -> dict[str, Json]:
    expect: dict[str, Json] = {"status": result.status, "output": result.output}
    if result.pending:
        expect["pending"] = [item.tool or item.node for item in result.pending]
    return expect


def _simplify_numbers(limits: dict[str, float]) -> dict[str, float]:
    """Write 5.0 as 5."""
    return {key: int(limit) if limit == int(limit) else limit for key, limit in limits.items()}


def _drop_deleted_nodes(events: Sequence[Event], workflows: Sequence[Workflow]) -> list[Event]:
    names = {node.name for workflow in workflows for node in workflow.walk()}
    return [event for event in events if not isinstance(event, NodeEvent) or event.node in names]


def _find_workflow_tools(workflows: Sequence[Workflow]) -> set[str]:
    """Return the tools that are workflows. A case runs them, so their results are not recorded."""
    return {name for other in workflows for name, tool in other.tools.items() if tool.kind == "workflow"}


def _collect_replies(events: Sequence[Event]) -> dict[str, list[Json]]:
    parallel_paths = set()
    last_attempts: dict[tuple[str, int], ModelReplied | ModelFailed] = {}
    for event in events:
        if isinstance(event, NodeStarted | NodeFinished) and event.kind in ("for_each", "workflow"):
            parallel_paths.add(event.path)
        elif isinstance(event, ModelReplied | ModelFailed):
            last_attempts[event.path, event.step] = event

    replies: defaultdict[str, list[Json]] = defaultdict(list)
    for attempt in last_attempts.values():
        if isinstance(attempt, ModelReplied) and attempt.cut_off == "budget":
            continue
        replies[_get_reply_key(attempt, parallel_paths)].append(_build_reply(attempt))
    return dict(replies)


def _get_reply_key(event: NodeEvent, parallel_paths: set[str]) -> str:
    """Return the node's name, or its path if it can run in parallel with itself, so that order does not matter."""
    is_inside_tool_call = "#" in event.path
    if is_inside_tool_call or parallel_paths.intersection(enclosing_paths(event.path)):
        return event.path
    return event.node


def _build_reply(event: ModelReplied | ModelFailed) -> Json:
    if isinstance(event, ModelFailed):
        return {"fails": event.error}
    if event.cut_off is not None:
        return {"fails": "the reply was cut off"}
    if event.calls is None:
        return event.reply
    reply: dict[str, Json] = {"calls": [{call["name"]: _parse_arguments(call["arguments"])} for call in event.calls]}
    if event.reply:
        reply["reason"] = event.reply
    return reply


def _parse_arguments(text: str) -> dict[str, Json]:
    """Return a model's tool arguments, or none if they are not a JSON object."""
    try:
        arguments = from_json(text)
    except ValueError:
        return {}
    return arguments if isinstance(arguments, dict) else {}


def _collect_tool_results(events: Sequence[Event], skipped_tools: set[str]) -> dict[str, list[Json]]:
    outcomes: dict[tuple[str, str], ToolReturned | ToolFailed] = {}
    for event in events:
        if not isinstance(event, ToolReturned | ToolFailed) or event.tool in skipped_tools:
            continue
        if isinstance(event, ToolReturned) or (event.final and event.how != "refused"):
            outcomes[event.path, event.call] = event

    results: defaultdict[str, list[Json]] = defaultdict(list)
    for outcome in outcomes.values():
        if isinstance(outcome, ToolReturned):
            results[outcome.tool].append({"args": outcome.args, "result": outcome.result})
        else:
            results[outcome.tool].append({"args": outcome.args, "error": outcome.error})
    return dict(results)


def _collect_decisions(events: Sequence[Event], workflow: Path, sections: dict[str, Json]) -> dict[str, list[Json]]:
    """Return the decisions that a new run needs: one for each request, and none that only a mid-run edit caused."""
    first_requests: dict[RequestKey, ApprovalRequested] = {}
    last_decisions: dict[RequestKey, ApprovalDecided] = {}
    for event in events:
        if isinstance(event, ApprovalRequested) and event.kind != "in_doubt":
            first_requests.setdefault(get_request_key(event), event)
            last_decisions.pop(get_request_key(event), None)
        elif isinstance(event, ApprovalDecided) and event.kind != "in_doubt":
            last_decisions[get_request_key(event)] = event

    # A request with a warning is made whatever the policy says, so only a new run can tell whether it is needed.
    unneeded = {key for key, request in first_requests.items() if request.warning is not None}
    if unneeded:
        unneeded -= _try_case(workflow, sections, last_decisions)

    decisions: defaultdict[str, list[Json]] = defaultdict(list)
    for key, request in first_requests.items():
        decision = last_decisions.get(key)
        # A decision by a flag, such as `--approve`, is covered by the case's own `approve`.
        if decision and key not in unneeded and not decision.by.startswith("--"):
            decisions[decision.path].append(_build_decision(decision, requested_args=request.args))
    return dict(decisions)


def _try_case(
    workflow: Path, sections: dict[str, Json], decisions: dict[RequestKey, ApprovalDecided]
) -> set[RequestKey]:
    """Return the requests that a case with these sections pauses for."""
    with TemporaryDirectory() as folder:
        file = Path(folder).resolve() / "trial.yaml"
        _append_case(file, workflow, "trial", {key: section for key, section in sections.items() if section})
        return find_requests(file, decisions)


def _build_decision(event: ApprovalDecided, requested_args: Json) -> Json:
    is_approved = event.decision != "denied"
    decision: dict[str, Json] = {"decision": "approve" if is_approved else "deny"}
    if is_approved and event.args != requested_args:
        decision["args"] = event.args
    if event.note:
        decision["note"] = event.note
    if is_approved and event.kind == "ask" and event.value is not ABSENT:
        decision["value"] = event.value
    return decision


# Writing the file


class _CaseDumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, _choose_scalar_style(text))


_CaseDumper.add_representer(str, _represent_text)


def _choose_scalar_style(text: str) -> str | None:
    """Return None where PyYAML can choose. It quotes by the rules of YAML 1.1, which our reader does not follow."""
    if text.isidentifier() and text.islower():
        return None
    if "\n" in text:
        return "|"
    starts_like_word = re.match(r"[^\W\d]", text)
    if starts_like_word and len(text) > _MAX_KEYWORD_LENGTH:
        return None
    return '"'


def _append_case(file: Path, workflow: Path, name: str, case: Json) -> str:
    """Append a case and return the name that it got. The file's text is kept as it is, including comments."""
    existing_text = read_text(file, str(file)) if file.exists() else ""
    if existing_text.strip():
        tested_workflow, existing = load_cases(file)
        if tested_workflow.resolve() != workflow.resolve():
            raise InvalidError(f"`{file}` tests `{tested_workflow}`; name another file")
        name = _choose_case_name(file, existing, name, case)
        indent = _find_case_indent(file, existing)
        head = existing_text.rstrip("\n") + "\n"
    else:
        indent = _DEFAULT_INDENT
        head = yaml.dump({"workflow": os.path.relpath(workflow, file.parent)}, allow_unicode=True) + "cases:\n"

    case_text = yaml.dump({name: case}, Dumper=_CaseDumper, allow_unicode=True, sort_keys=False, width=_YAML_WIDTH)
    _write_atomically(file, head + textwrap.indent(case_text, " " * indent))
    return name


def _choose_case_name(file: Path, existing: Cases, name: str, case: Json) -> str:
    """Return an unused name. A run can be recorded again, with a number, if it has continued since."""
    for other_name, other_case in existing.cases.items():
        if other_name.startswith(name) and other_case.to_raw() == case:
            raise InvalidError(f"`{file}` already has this run in its current state; name another file")
    candidate = name
    number = 1
    while candidate in existing.cases:
        number += 1
        candidate = f"{name} ({number})"
    return candidate


def _find_case_indent(file: Path, existing: Cases) -> int:
    """Return the indentation of the file's cases. Raise `InvalidError` if a case cannot be appended to its text."""
    first_name = next(iter(existing.cases))
    location = existing.locate("cases", first_name, key=True)
    text_before_name = location.source.lines[location.line][: location.column]
    last_key = list(existing.to_raw())[-1]
    if last_key != "cases" or text_before_name.strip():
        raise InvalidError(
            f"cannot append a case to `{file}`; make `cases` its last key, and start each case on its own line"
        )
    return location.column


def _write_atomically(file: Path, text: str) -> None:
    try:
        temporary = file.with_name(f".{file.name}.new")
        temporary.write_text(text, encoding="utf-8")
        temporary.replace(file)
    except OSError as error:
        raise InvalidError(f"cannot write `{file}`: {error.strerror}") from error
