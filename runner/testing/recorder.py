"""Turns a real run into a test case."""

import os
import re
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

import yaml

from runner.errors import InvalidError
from runner.journal.events import EventJson as Event
from runner.journal.paths import enclosing_paths
from runner.journal.store import default_home
from runner.json_data import Json, from_json
from runner.language.loader import load
from runner.language.yaml_reader import read_text
from runner.runtime.queries import events, get_run
from runner.testing.cases import cases_file_of, load_cases


def record_case(run: str, file: Path | None) -> tuple[Path, str]:
    """Appends the case to `file`, by default the one beside the workflow. Gives that file and the case's name."""
    result = get_run(run).result
    if result.mock or result.status not in ("done", "failed", "paused", "limit"):
        raise InvalidError(
            f"run {result.run} is {'a mock' if result.mock else result.status}; record a real run that has ended"
        )
    if unique := [item.id for item in result.pending if item.warning or item.kind == "in_doubt"]:
        raise InvalidError(
            f"run {result.run} waits on a question that a fresh run would not meet; decide {unique[0]}, then record it"
        )
    recorded = list(events(str(result.run)))
    workflow = Path(os.path.relpath(default_home().parent / recorded[0]["file"]))
    files = load(workflow).workflow.all_workflows()
    inner = {name for other in files for name, tool in other.tools.items() if tool.kind == "workflow"}
    options = next(event["options"] for event in reversed(recorded) if "options" in event)
    expect: dict[str, Json] = {"status": result.status, "output": result.output}
    expect |= {"pending": [item.tool or item.node for item in result.pending]} if result.pending else {}
    parts = {"inputs": recorded[0]["inputs"], "budget": _whole(options["budget"]), "approve": options["approve"]}
    parts |= {"replies": _replies(recorded), "tools": _results(recorded, inner), "decisions": _decisions(recorded)}
    file = file / cases_file_of(workflow).name if file and file.is_dir() else file or cases_file_of(workflow)
    case = {key: part for key, part in parts.items() if part} | {"expect": expect}
    return file, _append(file, workflow, f"as run {result.run}", case)


def _whole(limits: dict[str, float]) -> dict[str, float]:
    return {key: int(limit) if limit == int(limit) else limit for key, limit in limits.items()}


def _key(event: Event, fans: set[str]) -> str:
    """Where items run side by side, only the path tells whose turn it is."""
    return str(
        event["path"] if fans.intersection(enclosing_paths(event["path"])) or "#" in event["path"] else event["node"]
    )


def _fans(recorded: Sequence[Event]) -> set[str]:
    return {event["path"] for event in recorded if event.get("kind") in ("for_each", "workflow")}


def _replies(recorded: Sequence[Event]) -> dict[str, list[Json]]:
    last = {(e["path"], e["step"]): e for e in recorded if e["event"] in ("model.replied", "model.failed")}
    replies: defaultdict[str, list[Json]] = defaultdict(list)
    for event in last.values():
        if event.get("cut_off") != "budget":
            replies[_key(event, _fans(recorded))].append(_reply(event))
    return dict(replies)


def _reply(event: Event) -> Json:
    if "reply" not in event or "cut_off" in event:
        return {"fails": event.get("error", "the reply was cut off")}
    if "calls" not in event:
        return event["reply"]
    calls = []
    for call in event["calls"]:
        args = None
        with suppress(ValueError):
            args = from_json(call["arguments"])
        calls.append({call["name"]: args if isinstance(args, dict) else {}})
    return {"calls": calls} | ({"reason": event["reply"]} if event["reply"] else {})


def _results(recorded: Sequence[Event], workflows: set[str]) -> dict[str, list[Json]]:
    ended = (e for e in recorded if e["event"] == "tool.returned" or (e.get("final") and e["how"] != "refused"))
    results: defaultdict[str, list[Json]] = defaultdict(list)
    for event in {(e["path"], e["call"]): e for e in ended if e["tool"] not in workflows}.values():
        results[event["tool"]].append({key: event[key] for key in ("args", "result", "error") if key in event})
    return dict(results)


def _decisions(recorded: Sequence[Event]) -> dict[str, list[Json]]:
    """A case starts afresh, so it meets each question once, and none that only an edit in mid-run had raised."""
    questions: defaultdict[tuple[Json, ...], list[Event]] = defaultdict(list)
    for event in recorded:
        if event["event"].startswith("approval.") and event["kind"] != "in_doubt":
            questions[event["path"], event.get("call"), event.get("tool")].append(event)
    decisions: defaultdict[str, list[Json]] = defaultdict(list)
    for events_of_one in questions.values():
        first, last = events_of_one[0], events_of_one[-1]
        if "warning" not in first and "decision" in last and not last["by"].startswith("--"):
            decisions[last["path"]].append(_answer(first, last))
    return dict(decisions)


def _answer(question: Event, decision: Event) -> Json:
    note = {"note": decision["note"]} if decision["note"] else {}
    if decision["decision"] == "denied":
        return {"decision": "deny"} | note
    args = {"args": decision["args"]} if decision.get("args") != question.get("args") else {}
    value = {"value": decision["value"]} if "value" in decision and decision["kind"] == "ask" else {}
    return {"decision": "approve"} | args | note | value


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    """PyYAML quotes by the rules of YAML 1.1, which the runner's reader does not share."""
    style = "|" if "\n" in text else None if re.match(r"[^\W\d]", text) and len(text) > 5 else '"'
    return dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, None if text.isidentifier() and text.islower() else style
    )


_Dumper.add_representer(str, _text)


def _append(file: Path, workflow: Path, name: str, case: Json) -> str:
    """Gives the name that the case got. The file's own text stays as it is, comments included."""
    before = read_text(file, str(file)) if file.exists() else ""
    if before.strip():
        tested, known = load_cases(file)
        if tested.resolve() != workflow.resolve():
            raise InvalidError(f"`{file}` tests `{tested}`; name another file")
        if any(other.startswith(name) and own.written() == case for other, own in known.cases.items()):
            raise InvalidError(f"`{file}` has this run already, as it stands now; name another file")
        if name in known.cases:  # the run has gone on since
            name = next(free for number in count(2) if (free := f"{name} ({number})") not in known.cases)
        first = known.at("cases", next(iter(known.cases)), key=True)
        if list(known.written())[-1] != "cases" or first.source.lines[first.line][: first.column].strip():
            raise InvalidError(f"a case is added at the end of `{file}`; make `cases` its last key, one case a line")
        head, indent = before.rstrip("\n") + "\n", first.column
    else:
        head, indent = (
            yaml.dump({"workflow": os.path.relpath(workflow, file.parent)}, allow_unicode=True) + "cases:\n",
            2,
        )
    text = yaml.dump({name: case}, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=110)
    try:
        draft = file.with_name(f".{file.name}.new")
        draft.write_text(head + textwrap.indent(text, " " * indent), encoding="utf-8")
        draft.replace(file)
    except OSError as error:
        raise InvalidError(f"cannot write `{file}`: {error.strerror}") from None
    return name
