"""What a person is shown before deciding."""

from collections.abc import Mapping

from runner.data import Json
from runner.report.words import exactly, one_line, printable


def describe(item: Mapping[str, Json]) -> list[str]:
    if item["kind"] == "ask":
        lines = [f"{item['path']} asks:", *(f"  {line}" for line in printable(item["question"]).split("\n"))]
        return lines + [
            f"  {number}) {one_line(choice, None)}" for number, choice in enumerate(item["choices"] or (), 1)
        ]
    if item["kind"] == "in_doubt":
        lines = [f"{item['path']}: this call of `{item['tool']}` may or may not have happened (risk: {item['risk']})"]
    else:
        lines = [f"{item['path']} wants to call `{item['tool']}` (risk: {item['risk']})"]
    lines += [f"  {exactly(name)[1:-1]}: {exactly(value)}" for name, value in item["args"].items()]
    lines += [f"The model's reason: {one_line(item['reason'], None)}"] if item["reason"] else []
    return lines + ([f"Take care: {one_line(item['warning'], None)}"] if item["warning"] else [])


def commands_for(item: Mapping[str, Json]) -> list[str]:
    approve, deny = f"runner approve {item['id']}", f"runner deny {item['id']}"
    if item["kind"] == "in_doubt":
        ways = {f"{approve} --value RESULT": "it did happen", approve: "call it again", deny: "count it as failed"}
    elif item["kind"] == "tool":
        ways = {approve: "--args JSON edits the arguments", deny: "--note TEXT says why"}
    else:
        shape = "one of the choices" if item["choices"] else item["returns"] and f"fits {one_line(item['returns'])}"
        ways = {f"{approve} --value ANSWER" if shape else approve: shape or "go on", deny: "--note TEXT says why"}
    width = max(map(len, ways))
    return [f"  {command:<{width}}  # {meaning}" for command, meaning in ways.items()]
