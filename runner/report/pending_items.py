"""What a person is shown before deciding."""

from collections.abc import Mapping

from runner.json_data import Json, to_text
from runner.report.formatting import call_of, exactly, one_line, printable


def labelled(choices: list[Json] | None) -> dict[str, Json]:
    """By the number to type for each, with a letter before it where a number could be taken for a choice itself."""
    numeric = any(to_text(choice).isdecimal() for choice in choices or ())
    return {f"{'c' * numeric}{number}": choice for number, choice in enumerate(choices or (), 1)}


def describe(item: Mapping[str, Json]) -> list[str]:
    if item["kind"] == "ask":
        lines = [f"{item['path']} asks:", *(f"  {line}" for line in printable(item["question"]).split("\n"))]
        return lines + [f"  {label}) {one_line(choice, None)}" for label, choice in labelled(item["choices"]).items()]
    if item["kind"] == "in_doubt":
        lines = [f"{item['path']}: this call of `{item['tool']}` may or may not have happened (risk: {item['risk']})"]
    else:
        lines = [f"{item['path']} wants to call `{item['tool']}` (risk: {item['risk']})"]
    lines += [f"  {exactly(name)[1:-1]}: {exactly(value)}" for name, value in item["args"].items()]
    for name, field in (item["params"] or {}).get("properties", {}).items():
        if name not in item["args"] and "default" in field:
            lines.append(f"  {exactly(name)[1:-1]}: {exactly(field['default'])} (its default)")
    lines += [f"The model's reason: {one_line(item['reason'], None)}"] if item["reason"] else []
    return lines + ([f"Take care: {one_line(item['warning'], None)}"] if item["warning"] else [])


def unsettled(write: Mapping[str, Json]) -> str:
    return f"Take care: {call_of(write)} at {write['path']} of run {write['run']} may or may not have happened."


def commands_for(item: Mapping[str, Json]) -> list[str]:
    approve, deny = f"runner approve {item['id']}", f"runner deny {item['id']}"
    if item["kind"] == "in_doubt":
        ways = {f"{approve} --value RESULT": "it did happen", approve: "call it again", deny: "count it as failed"}
    elif item["kind"] == "tool":
        ways = {approve: "--args JSON edits the arguments", deny: "--note TEXT says why"}
        ways |= {f"{approve} --value RESULT": "go on with this result, and do not call it"} if item["warning"] else {}
    else:
        shape = "one of the choices" if item["choices"] else item["returns"] and f"fits {one_line(item['returns'])}"
        ways = {f"{approve} --value ANSWER" if shape else approve: shape or "go on", deny: "--note TEXT says why"}
    width = max(map(len, ways))
    return [f"  {command:<{width}}  # {meaning}" for command, meaning in ways.items()]
