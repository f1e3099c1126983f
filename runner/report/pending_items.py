"""Describe what is waiting for a decision, and the commands that decide it.

`runner mcp` also returns these texts to the calling model.
"""

from typing import Protocol

from runner.journal.events import ToolEvent
from runner.json_data import Json, to_text
from runner.report.formatting import escape_control_characters, format_call, format_exact, one_line

_DENY_HINT = "--note TEXT says why"


class PendingItem(Protocol):
    """The fields of `runtime.results.Pending`, which is in a higher layer and cannot be imported here."""

    @property
    def id(self) -> str: ...
    @property
    def kind(self) -> str: ...
    @property
    def path(self) -> str: ...
    @property
    def tool(self) -> str | None: ...
    @property
    def args(self) -> Json: ...
    @property
    def risk(self) -> str | None: ...
    @property
    def reason(self) -> str | None: ...
    @property
    def warning(self) -> str | None: ...
    @property
    def params(self) -> Json: ...
    @property
    def question(self) -> str | None: ...
    @property
    def choices(self) -> list[Json] | None: ...
    @property
    def returns(self) -> Json: ...


def label_choices(choices: list[Json] | None) -> dict[str, Json]:
    """Number the choices from 1. If a choice is itself a number, the labels are `c1`, `c2` and so on."""
    if not choices:
        return {}
    has_number = any(to_text(choice).isdecimal() for choice in choices)
    prefix = "c" if has_number else ""
    return {f"{prefix}{number}": choice for number, choice in enumerate(choices, 1)}


def format_argument_name(name: str) -> str:
    """Format a name as `format_exact` does, without the quotes."""
    return format_exact(name)[1:-1]


def describe_item(item: PendingItem) -> list[str]:
    """Return the lines that a person reads before deciding."""
    return _describe_question(item) if item.kind == "ask" else _describe_call(item)


def _describe_question(item: PendingItem) -> list[str]:
    lines = [f"{item.path} asks:"]
    lines += [f"  {line}" for line in escape_control_characters(item.question or "").split("\n")]
    lines += [f"  {label}) {one_line(choice, None)}" for label, choice in label_choices(item.choices).items()]
    return lines


def _describe_call(item: PendingItem) -> list[str]:
    if item.kind == "in_doubt":
        lines = [f"{item.path}: this call of `{item.tool}` may or may not have happened (risk: {item.risk})"]
    else:
        lines = [f"{item.path} wants to call `{item.tool}` (risk: {item.risk})"]
    for name, value in item.args.items():
        lines.append(f"  {format_argument_name(name)}: {format_exact(value)}")
    parameters = (item.params or {}).get("properties", {})
    for name, schema in parameters.items():
        if name not in item.args and "default" in schema:
            lines.append(f"  {format_argument_name(name)}: {format_exact(schema['default'])} (its default)")
    if item.reason:
        lines.append(f"The model's reason: {one_line(item.reason, None)}")
    if item.warning:
        lines.append(f"Warning: {one_line(item.warning, None)}")
    return lines


def describe_write_in_doubt(write: ToolEvent) -> str:
    """Return the warning about a write in doubt that no pending request asks about."""
    call = format_call(write.tool, write.args)
    return f"Warning: {call} at {write.path} of run {write.run} may or may not have happened."


def format_commands(item: PendingItem) -> list[str]:
    """Return one line for each command that decides the item, with its meaning as a shell comment."""
    meanings = _explain_commands(item)
    width = max(map(len, meanings))
    return [f"  {command:<{width}}  # {meaning}" for command, meaning in meanings.items()]


def _explain_commands(item: PendingItem) -> dict[str, str]:
    approve = f"runner approve {item.id}"
    deny = f"runner deny {item.id}"
    if item.kind == "in_doubt":
        return {f"{approve} --value RESULT": "it did happen", approve: "call it again", deny: "count it as failed"}
    if item.kind == "tool":
        meanings = {approve: "--args JSON edits the arguments", deny: _DENY_HINT}
        if item.warning:
            meanings[f"{approve} --value RESULT"] = "continue with this result, and do not call it"
        return meanings
    if item.choices:
        return {f"{approve} --value ANSWER": "one of the choices", deny: _DENY_HINT}
    if item.returns:
        return {f"{approve} --value ANSWER": f"fits {one_line(item.returns)}", deny: _DENY_HINT}
    return {approve: "continue", deny: _DENY_HINT}
