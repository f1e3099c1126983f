"""One visit of one node: its `if`, its budget, its `on_error` and its events."""

import time
from collections.abc import Awaitable, Callable
from typing import Any

from runner.control.interrupts import BudgetExceeded, Interrupt
from runner.engine.context import Context, Frame, Meta, new_meta
from runner.engine.error_handling import StepError, caught
from runner.engine.nodes import ask, for_each, loop, prompt, simple
from runner.errors import NodeError
from runner.json_data import Json
from runner.language.nodes import Node
from runner.language.settings import limits_of

_KINDS: dict[str, Callable[[Any, Context, Meta], Awaitable[Json]]] = {
    "prompt": prompt.run,
    "ask": ask.run,
    "loop": loop.run,
    "for_each": for_each.run,
    "tool": simple.run_tool,
    "value": simple.run_value,
    "fail": simple.run_fail,
    "workflow": simple.run_workflow,
}
_WORTH_RECORDING = ("errors", "stopped", "rounds", "kept")


class Step:
    def __init__(self, node: Node, context: Context, frame: Frame, visit: int) -> None:
        self.node, self.frame, self.journal = node, frame, context.walk.journal
        self.path = f"{context.spot.path}/{node.name}".removeprefix("/") + (f"@{visit}" if visit > 1 else "")
        spot = context.spot.at(self.path, node.name)
        self.context = context.at(spot.under(limits_of(node.budget), self.journal.record))
        self.meta = new_meta("ok")
        self.started = time.monotonic()

    async def run(self) -> None:
        node, recorded = self.node, self.journal.record.nodes.get(self.path, {})
        if recorded.get("status") not in ("ok", "skipped", "failed") or self.path in self.journal.record.to_retry:
            self.journal.write("node.started", self.context.spot.location | {"kind": node.kind})
        try:
            plain = node.on_error == "fail" or node.kind == "ask"  # a denial is recorded as the decision that it is
            result = await (self.work() if plain else caught(node, self.context, self.meta, self.work))
        except NodeError as error:
            failure = StepError.of(error, self.path)
            self.meta |= {"status": "failed", "error": failure.seen_from(self.path)}
            self.finish("failed", error=self.meta["error"])
            if node.on_error == "fail":
                raise failure from None
        except Interrupt as stop:
            self.finish(stop.status)
            raise
        else:
            self.finish(self.meta["status"], result=result)

    async def work(self) -> Json:
        if self.node.if_ and not self.node.if_.holds(self.context.scope):
            self.meta["status"] = "skipped"
            return None
        try:
            return await _KINDS[self.node.kind](self.node, self.context, self.meta)
        except BudgetExceeded as limit:
            if limit.path != self.path:
                raise
            raise NodeError(f"{limit}; raise that `budget`") from None

    def finish(self, status: str, **outcome: Json) -> None:
        """A walk that only finds what is recorded adds nothing to the journal."""
        self.frame.metas[self.node.name] = self.meta
        self.frame.results.pop(self.node.name, None)
        if status == "ok":
            self.frame.results[self.node.name] = outcome["result"]
        event = {"kind": self.node.kind, "status": status, **outcome}
        event |= {key: self.meta[key] for key in _WORTH_RECORDING if self.meta[key]}
        recorded = self.journal.record.nodes[self.path]
        if any(recorded.get(key) != value for key, value in event.items()):
            seconds = round(time.monotonic() - self.started, 4)
            self.journal.write("node.finished", self.context.spot.location | event | {"seconds": seconds})
