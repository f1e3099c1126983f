"""Run the tool calls of a `prompt` node. Every call that a model makes gets exactly one result.

The messages in this module go to the model, so rewording them changes the fingerprints of later requests.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from runner.control.interrupts import BudgetExceeded, Interrupt
from runner.engine.context import Context, Meta
from runner.engine.nodes.repeated_calls import CYCLE, RepeatDetector
from runner.engine.parallel import most_severe, run_in_parallel
from runner.engine.workflows import run_subworkflow
from runner.errors import suggest
from runner.journal.events import ToolFailed
from runner.json_data import Json, abbreviate, digest, from_json, to_json, to_text
from runner.language.nodes import PromptNode
from runner.messages import Message, ToolCall
from runner.models.protocol import ToolDefinition
from runner.secrets import SECRETS
from runner.tools.calls import ToolRequest
from runner.tools.gateway import ToolOutcome
from runner.tools.loader import LoadedTool

_REASON_SCHEMA = {"type": "string", "description": "Why you make this call, in one sentence."}


@dataclass(frozen=True)
class _ParsedCall:
    request: ToolRequest
    tool: LoadedTool | None
    error: str | None = None
    """Why the call is rejected."""


class Agent:
    def __init__(self, node: PromptNode, context: Context, meta: Meta) -> None:
        self._node = node
        self._context = context
        self._steps = meta["steps"]
        self._toolbox = context.workflow_run.toolbox
        self._tools = {tool.wire_name: tool for tool in self._toolbox.select(node.tools)}
        self._repeats = RepeatDetector()
        self.definitions = tuple(self._define(tool) for tool in self._tools.values())
        self.instructions = _join_instructions(self._tools.values())

    async def run_calls(self, reply: Message, step: int) -> list[Message]:
        """Run a reply's tool calls, and return one message for each."""
        self._repeats.start_step()
        calls = []
        for number, call in enumerate(reply.calls, start=1):
            parsed = self._parse_call(call, f"{step}.{number}", reason=reply.content.strip() or None)
            calls.append(self._reject_if_repeated(parsed))
        outcomes = await self._run_all(calls)

        messages = []
        for call, parsed, outcome in zip(reply.calls, calls, outcomes, strict=True):
            self._steps.append(
                {
                    "reason": parsed.request.reason,
                    "tool": parsed.request.name,
                    "args": outcome.args,
                    "result": outcome.result,
                    "error": outcome.error,
                }
            )
            text = _format_outcome(outcome, parsed.tool)
            messages.append(Message("tool", text, call_id=call.id, files=outcome.files))
            if parsed.error is None:
                content = [text, *(file.digest for file in outcome.files)]
                self._repeats.record_result(parsed.request.name, parsed.request.args, digest(content))
        return messages

    def _define(self, tool: LoadedTool) -> ToolDefinition:
        schema = dict(tool.free_params.json)
        if self._node.explain:
            key = _reason_key(tool)
            schema["properties"] = {key: _REASON_SCHEMA, **schema["properties"]}
            schema["required"] = [key, *schema["required"]]
        return ToolDefinition(tool.wire_name, tool.description, schema)

    def _find_tool(self, name: str) -> LoadedTool | None:
        if name in self._tools:
            return self._tools[name]
        for tool in self._tools.values():  # A model may use the name that the prompt gives.
            if tool.name == name:
                return tool
        return None

    def _parse_call(self, call: ToolCall, position: str, reason: str | None) -> _ParsedCall:
        tool = self._find_tool(call.name)
        args, error = _parse_arguments(call.arguments)
        name = tool.name if tool else call.name
        request = ToolRequest(self._context.call_context, position, name, args, reason, by_model=True)
        if tool is None:
            return _ParsedCall(request, None, f"there is no tool `{call.name}`; {suggest(call.name, self._tools)}")
        if error or not self._node.explain:
            return _ParsedCall(request, tool, error)
        return _extract_reason(request, tool)

    def _reject_if_repeated(self, call: _ParsedCall) -> _ParsedCall:
        if call.error or call.tool is None:
            return call
        error = self._repeats.check(call.request.name, call.request.args, call.tool.spec.max_repeats)
        if error == CYCLE and self._was_admitted(call.request):
            return call
        return replace(call, error=error)

    def _was_admitted(self, request: ToolRequest) -> bool:
        """Return whether the journal has this call as anything but a cycle. The first release did not detect those."""
        state = self._context.journal.state.tool_calls[request.key]
        errors = [event.error if isinstance(event, ToolFailed) else None for event in state.outcomes.values()]
        return bool(state.attempts or errors) and CYCLE not in errors

    async def _run_all(self, calls: Sequence[_ParsedCall]) -> list[ToolOutcome]:
        """Run the calls in parallel if all of them only read, and otherwise in order."""
        outcomes: dict[int, ToolOutcome] = {}
        interrupts: dict[int, Exception] = {}

        async def run_in_order(indexes: Sequence[int]) -> None:
            for index in indexes:
                try:
                    outcomes[index] = await self._run(calls[index])
                except Interrupt as interrupt:
                    if isinstance(interrupt, BudgetExceeded):
                        interrupt.partial_result = None  # A tool's partial result is not the agent's answer.
                    interrupts[index] = interrupt
                    return

        indexes = range(len(calls))
        if any(self._toolbox.is_sequential(call.tool.name) for call in calls if call.tool):
            await run_in_parallel([run_in_order(indexes)])
        else:
            await run_in_parallel([run_in_order([index]) for index in indexes])
        if interrupts:
            raise most_severe(interrupts)
        return [outcomes[index] for index in indexes]

    async def _run(self, call: _ParsedCall) -> ToolOutcome:
        gateway = self._context.execution.tools
        if call.error:
            return await gateway.reject(call.request, call.error, call.tool.risk if call.tool else None)
        return await gateway.call(call.request, self._toolbox, partial(run_subworkflow, self._context))


def _join_instructions(tools: Iterable[LoadedTool]) -> str:
    """Return each server's instructions once."""
    texts = dict.fromkeys(tool.instructions for tool in tools if tool.instructions)
    return "\n\n".join(texts)


def _parse_arguments(text: str) -> tuple[Json, str | None]:
    """Return the arguments, as far as they can be parsed, and an error if they are not a JSON object."""
    if not text.strip():
        return {}, None
    try:
        args = from_json(text)
    except ValueError as error:
        return text, f"the arguments are not valid JSON ({error})"
    if not isinstance(args, dict):
        return args, f"the arguments have to be a JSON object, not {abbreviate(args)}"
    return args, None


def _extract_reason(request: ToolRequest, tool: LoadedTool) -> _ParsedCall:
    """Take the argument that `explain` added out of a call. The reply's text can serve as the reason too."""
    key = _reason_key(tool)
    args = dict(request.args)
    reason = to_text(args.pop(key, None) or "").strip() or request.reason
    error = None if reason else f"`{key}` is missing"
    return _ParsedCall(replace(request, args=args, reason=reason), tool, error)


def _reason_key(tool: LoadedTool) -> str:
    is_taken = "reason" in tool.params.fields or "reason" in tool.spec.bound
    return "reason_for_call" if is_taken else "reason"


def _format_outcome(outcome: ToolOutcome, tool: LoadedTool | None) -> str:
    text = f"Error: {outcome.error}" if outcome.error is not None else outcome.text or to_text(outcome.result)
    if tool and len(text) > tool.spec.max_output:
        length = SECRETS.safe_length(text[: tool.spec.max_output])  # Half a secret would not be masked.
        text = f"{text[:length]}\n[cut: these are the first {length:,} of {len(text):,} characters]"
    if outcome.edited:
        text = f"A person changed the arguments to {to_json(outcome.args)}.\n{text}"
    return text or "(no output)"
