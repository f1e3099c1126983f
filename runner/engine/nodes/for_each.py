"""The `for_each` node."""

from dataclasses import replace

from runner.control.call_context import ForEachItem
from runner.control.interrupts import BudgetExceeded, CancelFlag, Cancelled, Interrupt, PartialResult
from runner.engine.context import Context, Meta
from runner.engine.error_handling import StepError, locate_errors, run_recording_failure
from runner.engine.nodes.item_numbers import number_items
from runner.engine.parallel import most_severe, run_in_parallel
from runner.errors import NodeError
from runner.json_data import Json, abbreviate
from runner.language.nodes import ForEach, ForEachNode


async def run_for_each(node: ForEachNode, context: Context, meta: Meta) -> Json:
    items = _evaluate_items(node.for_each, context)
    fan_out = _FanOut(node, context, items)
    concurrency = min(len(items), node.for_each.concurrency.evaluate(context.workflow_run.inputs))
    await run_in_parallel([fan_out.run_queued_items() for _ in range(concurrency)])

    results = [fan_out.results[index] for index in sorted(fan_out.results)]
    meta["errors"] = [
        {"index": index, "item": items[index], "error": error} for index, error in sorted(fan_out.skipped.items())
    ]
    if fan_out.errors:
        error = most_severe(fan_out.errors)
        if isinstance(error, BudgetExceeded):
            error.partial_result = PartialResult(results)
        raise error
    return results


def _evaluate_items(for_each: ForEach, context: Context) -> list[Json]:
    items = context.execution.mode.as_items(for_each.over.value(context.scope))
    if not isinstance(items, list):
        raise NodeError(f"{for_each.locate('over')}: `over` must be a list, not {abbreviate(items)}")
    limit = for_each.max.evaluate(context.workflow_run.inputs)
    if len(items) > limit:
        raise NodeError(f"{len(items):,} items are more than its `max` of {limit:,}; raise `max`, or give fewer")
    return items


class _FanOut:
    def __init__(self, node: ForEachNode, context: Context, items: list[Json]) -> None:
        self.results: dict[int, Json] = {}
        self.skipped: dict[int, str] = {}
        """The errors of the items that `on_item_error: skip` left out."""
        self.errors: dict[int, Exception] = {}
        """The failures and interrupts that stop the node."""
        self._node = node
        self._context = context
        self._queue = enumerate(items)
        written = context.journal.state.written_items.get(context.path, {})
        self._paths = [f"{context.path}[{number}]" for number in number_items(items, written)]
        self._items_by_path = dict(zip(self._paths, items, strict=True))
        self._cancel_flag = CancelFlag(context.call_context.cancel_flag)

    async def run_queued_items(self) -> None:
        """Run items one after another. An item that pauses for a person does not hold up the others."""
        budget_reached = False
        for index, item in self._queue:
            # An item that started in an earlier execution is always replayed, because it may have a write in doubt.
            has_started = self._paths[index] in self._context.journal.state.entered_blocks
            if (self._cancel_flag.is_set() or budget_reached) and not has_started:
                self.errors[index] = Cancelled()
                continue
            try:
                await self._run_item(index, item)
            except (NodeError, Interrupt) as error:
                self.errors[index] = error
                if isinstance(error, NodeError):
                    self._cancel_flag.set()
                elif isinstance(error, BudgetExceeded):
                    budget_reached = True

    async def _run_item(self, index: int, item: Json) -> None:
        context = self._item_context(index, item)

        async def run_body() -> Json:
            frame = await context.execution.run_block(self._node.for_each, context)
            return frame.output()

        if self._node.for_each.on_item_error == "skip":
            try:
                self.results[index] = await run_recording_failure(self._node, context, run_body)
            except StepError as error:
                self.skipped[index] = error.message
        else:
            with locate_errors(context.path):
                self.results[index] = await run_body()

    def _item_context(self, index: int, item: Json) -> Context:
        path = self._paths[index]
        outer = self._context.call_context
        items = (*outer.items, ForEachItem(path, self._items_by_path))
        call_context = replace(outer, path=path, cancel_flag=self._cancel_flag, items=items)
        scope = self._context.scope.new_child({self._node.for_each.as_: item, "index": index})
        return replace(self._context, call_context=call_context, scope=scope, histories={})
