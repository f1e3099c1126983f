"""The format of a file of test cases, and how such files are found."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from runner.errors import InvalidError
from runner.json_data import to_text
from runner.language.diagnostics import Diagnostic, SourceLocation
from runner.language.fields import Expression, Label, Names, one_or_more
from runner.language.loader import load_spec
from runner.language.risk import Risk
from runner.language.settings import Budget
from runner.language.spec import ParseContext, Spec
from runner.language.yaml_reader import Float, Map, Seq, strip_locations

FILE_NAME = "tests.yaml"
_DEFAULT_WORKFLOW_NAME = "workflow.yaml"

_NORMALIZED_SCALAR = re.compile(r"true|false|null|~|-0", re.IGNORECASE)
"""Unquoted scalars whose spelling the YAML reader does not keep."""


def _parse_call(raw: Any) -> Any:
    """Return `{TOOL: ARGUMENTS}`. A name alone is a call with no arguments."""
    if isinstance(raw, str):
        return {str(raw): {}}
    call = strip_locations(raw)
    if isinstance(call, dict) and len(call) == 1:
        (arguments,) = call.values()
        if isinstance(arguments, dict):
            return call
    raise ValueError("a call must be a tool's name with its arguments, such as `{price: {product: pen}}`")


def _restore_spelling(raw: Any, location: SourceLocation) -> Any:
    """Return an unquoted scalar, such as `1.10` or `True`, as the text that was written."""
    if isinstance(raw, Float):
        return raw.written
    if raw is not None and not isinstance(raw, int):
        return raw
    lines = location.source.lines
    line = lines[location.line] if location.line < len(lines) else ""
    written = _NORMALIZED_SCALAR.match(line, location.column)
    return written[0] if written else to_text(raw)


def _restore_reply_spellings(raw: Any) -> Any:
    if not isinstance(raw, Map):
        return raw
    restored = {}
    for node, replies in raw.items():
        if isinstance(replies, Seq):
            restored[node] = list(map(_restore_spelling, replies, replies.locations))
        else:
            restored[node] = _restore_spelling(replies, raw.locations[node])
    return restored


def _parse_reply(raw: Any) -> Any:
    """Normalize the forms `{fails: ...}` and `{calls: ..., reason: ...}`. Any other reply is plain data."""
    reply = strip_locations(raw)
    if isinstance(raw, Map) and set(raw) in ({"fails"}, {"calls", "reason"}):
        for key, value in raw.items():
            if value is not None:
                reply[key] = strip_locations(_restore_spelling(value, raw.locations[key]))
    if isinstance(reply, dict) and set(reply) in ({"calls"}, {"calls", "reason"}):
        calls = raw["calls"] if isinstance(raw["calls"], list) else [raw["calls"]]
        reply["calls"] = [_parse_call(call) for call in calls]
    return reply


PlainData = Annotated[Any, AfterValidator(strip_locations)]
NamedCall = Annotated[dict[str, Any], BeforeValidator(_parse_call, json_schema_input_type=str | dict[str, Any])]
ScriptedReply = Annotated[Any, AfterValidator(_parse_reply)]
ScriptedReplies = Annotated[
    dict[str, Annotated[list[ScriptedReply], one_or_more(Any)]], BeforeValidator(_restore_reply_spellings)
]


class ToolResult(Spec):
    """What one call of a tool returns. A string is short for `result`."""

    short = "result"

    result: PlainData = None
    """The value that the call returns."""
    error: Label | None = None
    """The call fails with this message."""
    args: dict[str, PlainData] = Field(default_factory=dict)
    """Use this result only for a call with these arguments."""


class Decision(Spec):
    """A person's answer. `approve` or `deny` alone is short for `decision`."""

    short = "decision"

    decision: Literal["approve", "deny"] = "approve"
    """Whether to approve or deny the request."""
    args: dict[str, PlainData] | None = None
    """The edited arguments."""
    value: PlainData = None
    """The answer to an `ask`."""
    note: Label | None = None
    """The reason for the decision."""


class Expectation(Spec):
    """What must be true when the run ends."""

    status: Literal["done", "failed", "invalid", "paused", "limit"] = "done"
    """How the run ends."""
    output: PlainData = None
    """The whole output."""
    error: Label | None = None
    """Text that the error must contain."""
    pending: Names | None = None
    """The tools and `ask` nodes that wait for a person."""
    meta: dict[str, dict[str, PlainData]] = Field(default_factory=dict)
    """By node: fields of its `meta`, after its last visit."""
    prompts: dict[str, Annotated[list[Label], one_or_more(str)]] = Field(default_factory=dict)
    """By node: texts that its requests must contain."""
    calls: list[NamedCall] | None = None
    """Every tool call that ran, in order, each with some or all of its arguments."""
    that: Annotated[list[Expression], one_or_more(str)] = Field(default_factory=list)
    """Conditions that can read `output`, `error`, `meta`, `results`, `sent`, `calls` and `usage`."""


class Case(Spec):
    """One run of the workflow."""

    inputs: dict[str, Any] = Field(default_factory=dict)
    """The run's inputs."""
    budget: Budget | None = None
    """The same as `--budget`."""
    approve: Risk | None = None
    """The same as `--approve`."""
    env: dict[str, Label] = Field(default_factory=dict)
    """Environment variables to set."""
    continues: bool = False
    """Whether to continue with the thread and the lessons of the previous case."""
    replies: ScriptedReplies = Field(default_factory=dict)
    """By node or path, in order: text, data, `{calls: [...], reason: ...}` or `{fails: MESSAGE}`."""
    tools: dict[str, Annotated[list[ToolResult], one_or_more(ToolResult)]] = Field(default_factory=dict)
    """By tool, in order. A tool that is not listed here really runs, if it only reads and needs no network."""
    decisions: dict[str, Annotated[list[Decision], one_or_more(Decision)]] = Field(default_factory=dict)
    """By tool, `ask` node or path, in order. Without one, the run pauses."""
    expect: Expectation
    """What must be true when the run ends, such as `expect: {status: done}`."""


class Cases(Spec):
    """Offline tests of one workflow."""

    workflow: str | None = None
    """The file under test. By default `workflow.yaml`, or `NAME.yaml` for `NAME.tests.yaml`."""
    cases: dict[str, Case]
    """The cases, each under a name that says what it tests."""

    def check_rules(self, context: ParseContext) -> Iterator[Diagnostic]:
        if not self.cases:
            yield Diagnostic(
                self.locate("cases"), "there are no cases; add one, or record one with `runner test --record`"
            )


def load_cases(file: Path) -> tuple[Path, Cases]:
    """Return the path of the workflow under test, and its cases."""
    cases = load_spec(Cases, file)
    if cases.workflow:
        workflow = cases.workflow
    elif file.name == FILE_NAME:
        workflow = _DEFAULT_WORKFLOW_NAME
    else:
        workflow = file.name.removesuffix(f".{FILE_NAME}") + ".yaml"
    return file.parent / workflow, cases


def get_cases_path(workflow: Path) -> Path:
    """Return where a workflow's cases are by default."""
    if workflow.name == _DEFAULT_WORKFLOW_NAME:
        return workflow.with_name(FILE_NAME)
    return workflow.with_name(f"{workflow.stem}.{FILE_NAME}")


def find_cases(path: Path) -> list[Path]:
    """Return the files of cases for a path: a folder, such a file, or a workflow that has one next to it."""
    if path.is_dir():
        return _find_cases_in_folder(path)
    if not path.exists():
        raise InvalidError(f"there is no file or folder `{path}`")
    cases_path = get_cases_path(path)
    return [cases_path if cases_path.exists() else path]


def _find_cases_in_folder(folder: Path) -> list[Path]:
    files = []
    for file in [*folder.rglob(FILE_NAME), *folder.rglob(f"*.{FILE_NAME}")]:
        is_hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
        if not is_hidden:
            files.append(file)
    if not files:
        raise InvalidError(f"there is no {FILE_NAME} in `{folder}`; `runner test --record last` creates one from a run")
    return sorted(files)
