"""Compares a run with what its case expects."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict

from runner.engine.context import new_meta
from runner.errors import NodeError, suggest
from runner.journal.events import EventJson as Event
from runner.json_data import Json, abbreviate
from runner.runtime.results import Result
from runner.testing.cases import Expectation
from runner.testing.scripted_backend import has_args

_WIDE = 400


def calls_in(events: Sequence[Event]) -> list[Event]:
    return [event for event in events if event["event"] == "tool.called" and event["attempt"] == 1]


def _metas(events: Sequence[Event], nodes: Sequence[str]) -> dict[str, Json]:
    metas = {node: new_meta("skipped") for node in nodes}
    for event in events:
        if event["event"] == "node.finished":
            ended = (
                e
                for e in events
                if e.get("path") == event["path"] and ("result" in e or e.get("final")) and "tool" in e
            )
            steps = [{key: e.get(key) for key in ("reason", "tool", "args", "result", "error")} for e in ended]
            metas[event["node"]] = {key: event.get(key, empty) for key, empty in new_meta("").items()} | {
                "steps": steps
            }
    return metas


def misses(
    expect: Expectation, result: Result, events: Sequence[Event], prompts: Mapping[str, list[str]], nodes: Sequence[str]
) -> Iterator[str]:
    if result.status != expect.status:
        yield f"expected the status {expect.status}, and got {result.status}" + (
            f": {result.error}" * bool(result.error)
        )
        return
    metas, calls = _metas(events, nodes), [{"tool": e["tool"], "args": e["args"]} for e in calls_in(events)]
    waiting = [item.tool or item.node for item in result.pending]
    compared = [("the output", expect.output, result.output)] * expect.has("output")
    compared += [("what waits to be", expect.pending, waiting)] * (expect.pending is not None)
    for node, fields in expect.meta.items():
        actual = metas.get(node, {})
        compared += [(f"`meta.{node}.{key}` to be", value, actual.get(key)) for key, value in fields.items()]
        yield from (
            f"`meta.{node}` has no `{key}`; {suggest(key, actual)}" for key in fields if actual and key not in actual
        )
    yield from (
        f"there is no node `{n}`; {suggest(n, nodes)}" for n in (*expect.meta, *expect.prompts) if n not in nodes
    )
    for what, wanted, got in compared:
        if not _same(wanted, got):
            yield f"expected {what} {abbreviate(wanted, _WIDE)}, and got {abbreviate(got, _WIDE)}"
    if expect.error is not None and expect.error not in (result.error or ""):
        yield f"expected an error with {abbreviate(expect.error, _WIDE)}, and got {abbreviate(result.error, _WIDE)}"
    yield from _missing_prompts(expect, prompts)
    if expect.calls is not None and not _same_calls(expect.calls, calls):
        made = [{call["tool"]: call["args"]} for call in calls]
        yield f"expected the calls {abbreviate(expect.calls, _WIDE)}, and got {abbreviate(made, _WIDE)}"
    results = {e["node"]: e["result"] for e in events if e["event"] == "node.finished" and e["status"] == "ok"}
    scope = {"output": result.output, "error": result.error, "meta": metas, "results": results, "calls": calls}
    yield from _unmet(expect, scope | {"sent": dict(prompts), "usage": asdict(result.usage)})


def _same(wanted: Json, got: Json) -> bool:
    """As `==`, except that `true` is not 1."""
    if isinstance(wanted, dict) and isinstance(got, dict):
        return wanted.keys() == got.keys() and all(_same(wanted[key], got[key]) for key in wanted)
    if isinstance(wanted, list) and isinstance(got, list):
        return len(wanted) == len(got) and all(map(_same, wanted, got))
    return isinstance(wanted, bool) == isinstance(got, bool) and bool(wanted == got)


def _same_calls(wanted: list[dict[str, Json]], calls: list[Json]) -> bool:
    pairs = zip(wanted, calls, strict=False)
    return len(wanted) == len(calls) and all(c["tool"] in w and has_args(c["args"], w[c["tool"]]) for w, c in pairs)


def _missing_prompts(expect: Expectation, prompts: Mapping[str, list[str]]) -> Iterator[str]:
    for node, texts in expect.prompts.items():
        sent = prompts.get(node, [])
        for text in texts:
            if not any(text in request for request in sent):
                last = f"its last was {abbreviate(sent[-1], _WIDE)}" if sent else "it sent none"
                yield f"no request of `{node}` holds {abbreviate(text, _WIDE)}; {last}"


def _unmet(expect: Expectation, scope: Mapping[str, Json]) -> Iterator[str]:
    for condition in expect.that:
        try:
            if not condition.holds(scope):
                yield f"this does not hold: {condition.text}"
        except NodeError as error:
            yield str(error)
