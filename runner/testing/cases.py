"""A file of test cases."""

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
from runner.language.yaml_reader import Float, Map, Seq, plain

FILE_NAME = "tests.yaml"

_RESPELLED = re.compile(r"true|false|null|~|-0", re.IGNORECASE)
"""Bare scalars whose spelling the reader does not keep."""

Plain = Annotated[Any, AfterValidator(plain)]


def _named_call(raw: Any) -> Any:
    call = {str(raw): {}} if isinstance(raw, str) else plain(raw)
    if not isinstance(call, dict) or len(call) != 1 or not isinstance(next(iter(call.values())), dict):
        raise ValueError("a call is a tool's name with its arguments, such as `{price: {product: pen}}`")
    return call


NamedCall = Annotated[dict[str, Any], BeforeValidator(_named_call, json_schema_input_type=str | dict[str, Any])]


def _as_text(raw: Any, place: SourceLocation) -> Any:
    """A bare scalar such as `1.10` or `True` as it was written."""
    if isinstance(raw, Float):
        return raw.written
    if raw is not None and not isinstance(raw, int):
        return raw
    word = _RESPELLED.match("".join(place.source.lines[place.line : place.line + 1]), place.column)
    return word[0] if word else to_text(raw)


def _spelled_replies(raw: Any) -> Any:
    def spelled(replies: Any, place: SourceLocation) -> Any:
        return list(map(_as_text, replies, replies.locations)) if isinstance(replies, Seq) else _as_text(replies, place)

    return {node: spelled(own, raw.locations[node]) for node, own in raw.items()} if isinstance(raw, Map) else raw


def _reply(raw: Any) -> Any:
    reply = plain(raw)
    if isinstance(raw, Map) and (raw.keys() == {"fails"} or raw.keys() == {"calls", "reason"}):
        reply |= {key: plain(_as_text(raw[key], raw.locations[key])) for key in raw if raw[key] is not None}
    if isinstance(reply, dict) and "calls" in reply and reply.keys() <= {"calls", "reason"}:
        reply["calls"] = [_named_call(c) for c in (raw["calls"] if isinstance(raw["calls"], list) else [raw["calls"]])]
    return reply


Reply = Annotated[Any, AfterValidator(_reply)]
Replies = Annotated[dict[str, Annotated[list[Reply], one_or_more(Any)]], BeforeValidator(_spelled_replies)]


class ToolResult(Spec):
    """What one call of a tool gives, or just that text."""

    short = "result"

    result: Plain = None
    """The result."""
    error: Label | None = None
    """The call fails with this message."""
    args: dict[str, Plain] = Field(default_factory=dict)
    """Only a call with these arguments gets it."""


class Decision(Spec):
    """A person's answer, or just `approve` or `deny`."""

    short = "decision"

    decision: Literal["approve", "deny"] = "approve"
    """Yes or no."""
    args: dict[str, Plain] | None = None
    """The arguments after an edit."""
    value: Plain = None
    """The answer to an `ask`."""
    note: Label | None = None
    """Why."""


class Expectation(Spec):
    """What has to hold when the run ends."""

    status: Literal["done", "failed", "invalid", "paused", "limit"] = "done"
    """How the run ends."""
    output: Plain = None
    """The whole output."""
    error: Label | None = None
    """A text that the error holds."""
    pending: Names | None = None
    """The tools and `ask` nodes that wait for a person."""
    meta: dict[str, dict[str, Plain]] = Field(default_factory=dict)
    """By node: fields of its `meta`, after its last visit."""
    prompts: dict[str, Annotated[list[Label], one_or_more(str)]] = Field(default_factory=dict)
    """By node: texts that its requests hold."""
    calls: list[NamedCall] | None = None
    """Every tool call that ran, in order, each with some or all of its arguments."""
    that: Annotated[list[Expression], one_or_more(str)] = Field(default_factory=list)
    """Conditions over `output`, `error`, `meta`, `results`, `sent`, `calls` and `usage`."""


class Case(Spec):
    """One run of the workflow."""

    inputs: dict[str, Any] = Field(default_factory=dict)
    """The run's inputs."""
    budget: Budget | None = None
    """As `--budget`."""
    approve: Risk | None = None
    """As `--approve`."""
    env: dict[str, Label] = Field(default_factory=dict)
    """Environment variables to set."""
    continues: bool = False
    """Whether it goes on from the thread and the lessons of the case above."""
    replies: Replies = Field(default_factory=dict)
    """By node or path, in order: text, data, `{calls: [...], reason: ...}` or `{fails: MESSAGE}`."""
    tools: dict[str, Annotated[list[ToolResult], one_or_more(ToolResult)]] = Field(default_factory=dict)
    """By tool, in order. A tool that is not named here runs for real if it only reads, and needs no network."""
    decisions: dict[str, Annotated[list[Decision], one_or_more(Decision)]] = Field(default_factory=dict)
    """By tool, `ask` node or path, in order. Without one, the run pauses."""
    expect: Expectation
    """What has to hold when the run ends, such as `expect: {status: done}`."""


class Cases(Spec):
    """Offline tests of one workflow."""

    workflow: str | None = None
    """The file under test. By default `workflow.yaml`, or `NAME.yaml` for `NAME.tests.yaml`."""
    cases: dict[str, Case]
    """The cases, by what they show."""

    def check_itself(self, reading: ParseContext) -> Iterator[Diagnostic]:
        if not self.cases:
            yield Diagnostic(
                self.at("cases"), "there is no case here; add one, or record one with `runner test --record`"
            )


def load_cases(file: Path) -> tuple[Path, Cases]:
    """The workflow under test, and its cases."""
    cases = load_spec(Cases, file)
    default = "workflow" if file.name == FILE_NAME else file.name.removesuffix(f".{FILE_NAME}")
    return file.parent / (cases.workflow or f"{default}.yaml"), cases


def cases_file_of(workflow: Path) -> Path:
    return workflow.with_name(FILE_NAME if workflow.name == "workflow.yaml" else f"{workflow.stem}.{FILE_NAME}")


def find_cases(path: Path) -> list[Path]:
    """For a folder, a file of cases, or a workflow that has one beside it."""
    if path.is_dir():
        files = (file for pattern in (FILE_NAME, f"*.{FILE_NAME}") for file in path.rglob(pattern))
        found = sorted(f for f in files if not any(part.startswith(".") for part in f.relative_to(path).parts))
    elif path.exists():
        found = [cases_file_of(path) if cases_file_of(path).exists() else path]
    else:
        raise InvalidError(f"there is no file or folder `{path}`")
    if not found:
        raise InvalidError(f"there is no {FILE_NAME} in `{path}`; `runner test --record last` makes one from a run")
    return found
