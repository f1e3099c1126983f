"""The `for_each` node."""

from dataclasses import replace

from runner.control.interrupts import BudgetExceeded, CancelFlag, Cancelled, Interrupt, PartialResult
from runner.engine.context import Context, Meta
from runner.engine.error_handling import StepError, caught
from runner.engine.together import most_severe, run_in_parallel
from runner.errors import NodeError
from runner.json_data import Json, abbreviate
from runner.language.nodes import ForEachNode
from runner.language.template_output import MOCK_TEXT


async def run(node: ForEachNode, context: Context, meta: Meta) -> Json:
    each, inputs = node.for_each, context.file.inputs
    items = each.over.value(context.scope)
    items = [items] if context.walk.mock and items == MOCK_TEXT else items
    if not isinstance(items, list):
        raise NodeError(f"{each.at('over')}: `over` has to give a list, not {abbreviate(items)}")
    if len(items) > (most := each.max.of(inputs)):
        raise NodeError(f"{len(items):,} items are more than its `max` of {most:,}; raise `max`, or give fewer")
    fan = _Fan(node, context, items)
    lanes = min(len(items), each.concurrency.of(inputs))
    await run_in_parallel([fan.lane() for _ in range(lanes)])
    results = [fan.results[index] for index in sorted(fan.results)]
    meta["errors"] = [
        {"index": index, "item": items[index], "error": fan.errors[index]} for index in sorted(fan.errors)
    ]
    if not fan.stops:
        return results
    stop = most_severe(fan.stops)
    if isinstance(stop, BudgetExceeded):
        stop.so_far = PartialResult(results)
    raise stop


class _Fan:
    def __init__(self, node: ForEachNode, context: Context, items: list[Json]) -> None:
        self.node, self.context = node, context
        self.waiting = enumerate(items)
        self.paths = {f"{context.spot.path}[{index}]" for index in range(len(items))}
        self.halt = CancelFlag(context.spot.halt)
        self.results: dict[int, Json] = {}
        self.errors: dict[int, str] = {}
        self.stops: dict[int, Exception] = {}

    async def lane(self) -> None:
        """Takes items in turn. One that waits for a person is left behind, and holds up no other."""
        ended = False
        for index, item in self.waiting:
            path = f"{self.context.spot.path}[{index}]"
            if (self.halt or ended) and path not in self.context.walk.journal.record.entered:
                self.stops[index] = Cancelled()  # an item under way is still walked: it may hold a write in doubt
                continue
            try:
                await self.run_item(index, item, path)
            except (NodeError, Interrupt) as stop:
                self.stops[index] = stop
                self.halt.raised |= isinstance(stop, NodeError)
                ended |= isinstance(stop, BudgetExceeded)

    async def run_item(self, index: int, item: Json, path: str) -> None:
        each, spot = self.node.for_each, self.context.spot
        spot = replace(spot, path=path, halt=self.halt, items=(*spot.items, (path, self.paths)))
        scope = self.context.scope.new_child({each.as_: item, "index": index})
        inside = replace(self.context, scope=scope, spot=spot, histories={})

        async def work() -> Json:
            return (await inside.walk.run_block(each, inside)).output()

        try:
            skip = each.on_item_error == "skip"
            self.results[index] = await (caught(self.node, inside, {}, work) if skip else work())
        except NodeError as error:
            if not skip:
                raise StepError.of(error, path) from None
            self.errors[index] = StepError.of(error, path).message
