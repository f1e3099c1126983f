"""The tool calls of a `prompt` node. Every call that a model makes gets exactly one result."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from runner.control.interrupts import BudgetExceeded, Interrupt
from runner.engine.context import Context, Meta
from runner.engine.together import most_severe, run_in_parallel
from runner.engine.workflows import run_subworkflow
from runner.errors import suggest
from runner.json_data import Json, abbreviate, from_json, to_json, to_text
from runner.language.nodes import PromptNode
from runner.messages import Message, ToolCall
from runner.models.protocol import ToolDefinition
from runner.secrets import SECRETS
from runner.tools.calls import ToolRequest
from runner.tools.gateway import ToolOutcome
from runner.tools.toolbox import LoadedTool

_REASON = {"type": "string", "description": "Why you make this call, in one sentence."}


class Agent:
    def __init__(self, node: PromptNode, context: Context, meta: Meta) -> None:
        self.node, self.context, self.steps = node, context, meta["steps"]
        self.tools = {tool.wire_name: tool for tool in context.file.toolbox.all(node.tools)}
        self.offers = tuple(self._offer(tool) for tool in self.tools.values())
        self._last: Json = None
        self._repeats = 0

    def _offer(self, tool: LoadedTool) -> ToolDefinition:
        schema = dict(tool.free_params.json)
        if self.node.explain:
            key = _reason_key(tool)
            schema |= {"properties": {key: _REASON, **schema["properties"]}, "required": [key, *schema["required"]]}
        return ToolDefinition(tool.wire_name, tool.description, schema)

    async def act(self, reply: Message, step: int) -> list[Message]:
        """Calls that only read run together, any others in order."""
        toolbox, outcomes, stops = self.context.file.toolbox, dict[int, ToolOutcome](), dict[int, Exception]()
        plans = [self._plan(call, reply, f"{step}.{position}") for position, call in enumerate(reply.calls, 1)]

        async def run(*positions: int) -> None:
            try:
                for position in positions:
                    outcomes[position] = await plans[position][1]()
            except Interrupt as stop:
                stops[position] = stop
                if isinstance(stop, BudgetExceeded):
                    stop.so_far = None  # a tool's unfinished work is not the agent's answer

        tools = [self._tool(call) for call in reply.calls]
        in_order = any(toolbox.needs_order(tool.name) for tool in tools if tool)
        await run_in_parallel(
            [run(*range(len(plans)))] if in_order else [run(position) for position in range(len(plans))]
        )
        if stops:
            raise most_severe(stops)
        results = []
        for position, (call, tool, (order, _)) in enumerate(zip(reply.calls, tools, plans, strict=True)):
            outcome = outcomes[position]
            what = {"reason": order.reason, "tool": order.name, "args": outcome.args}
            self.steps.append(what | {"result": outcome.result, "error": outcome.error})
            results.append(Message("tool", _observation(outcome, tool), call_id=call.id))
        return results

    def _tool(self, call: ToolCall) -> LoadedTool | None:
        return self.tools.get(call.name) or next((tool for tool in self.tools.values() if tool.name == call.name), None)

    def _plan(
        self, call: ToolCall, reply: Message, position: str
    ) -> tuple[ToolRequest, Callable[[], Awaitable[ToolOutcome]]]:
        tool, context = self._tool(call), self.context
        name, reason = tool.name if tool else call.name, reply.content.strip() or None
        order, fault = self._read(
            call, tool, ToolRequest(context.spot, position, name, call.arguments, reason, by_model=True)
        )
        if not fault:
            self._repeats = self._repeats + 1 if self._last == [name, order.args] else 1
            self._last = [name, order.args]
        if tool and not fault and self._repeats > tool.spec.max_repeats:
            fault = "this call was not run, since it is identical to your last; use the result you have, or try another"

        async def outcome() -> ToolOutcome:
            if fault:
                return context.walk.tools.refuse(order, fault, tool.risk if tool else None)
            return await context.walk.tools.call(order, context.file.toolbox, partial(run_subworkflow, context))

        return order, outcome

    def _read(self, call: ToolCall, tool: LoadedTool | None, order: ToolRequest) -> tuple[ToolRequest, str | None]:
        """The order with its arguments parsed, and why it cannot be run."""
        fault = None
        try:
            order = replace(order, args=from_json(call.arguments) if call.arguments.strip() else {})
        except ValueError as error:
            fault = f"the arguments are not valid JSON ({error})"
        if tool is None:
            return order, f"there is no tool `{call.name}`; {suggest(call.name, self.tools)}"
        if fault or not isinstance(order.args, dict):
            return order, fault or f"the arguments have to be a JSON object, not {abbreviate(order.args)}"
        if not self.node.explain:
            return order, None
        args = dict(order.args)
        reason = to_text(args.pop(_reason_key(tool), None) or "").strip() or order.reason
        return replace(order, args=args, reason=reason), None if reason else f"`{_reason_key(tool)}` is missing"


def _reason_key(tool: LoadedTool) -> str:
    return "reason_for_call" if "reason" in tool.params.fields or "reason" in tool.spec.bound else "reason"


def _observation(outcome: ToolOutcome, tool: LoadedTool | None) -> str:
    text = to_text(outcome.result) if outcome.error is None else f"Error: {outcome.error}"
    if tool and len(text) > (most := tool.spec.max_output):
        most = SECRETS.unfinished(text[:most])  # half a secret would escape masking
        text = f"{text[:most]}\n[cut: these are the first {most:,} of {len(text):,} characters]"
    note = f"A person changed the arguments to {to_json(outcome.args)}.\n" if outcome.edited else ""
    return note + text or "(no output)"
