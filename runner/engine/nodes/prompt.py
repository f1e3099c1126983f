"""The `prompt` node: one request to a model or, with tools, an agent."""

from runner.engine.context import Context, Meta
from runner.engine.nodes.agent import Agent
from runner.errors import NodeError
from runner.json_data import Json, to_text
from runner.language.nodes import PromptNode
from runner.messages import Message
from runner.models.attachments import load_attachments
from runner.models.calls import ModelCall
from runner.models.protocol import Request
from runner.models.structured_output import build_schema_instruction, is_plain_text

_ONLY_TOOL_CALLS = "it only calls a tool, although tools were switched off; raise `max_steps`, or use another model"


async def run_prompt(node: PromptNode, context: Context, meta: Meta) -> Json:
    agent = Agent(node, context, meta)
    conversation = _Conversation(node, context, agent)
    answer, result = await _run_until_answer(node, context, meta, conversation, agent)
    if node.history:
        turn = (*conversation.turn, answer)
        context.histories[node.history] = (*context.histories.get(node.history, ()), turn)
    return result


async def _run_until_answer(
    node: PromptNode, context: Context, meta: Meta, conversation: "_Conversation", agent: Agent
) -> tuple[Message, Json]:
    """Ask the model and run its tool calls until it gives a valid answer. Return that message and its result."""
    max_steps = node.max_steps.evaluate(context.workflow_run.inputs) if node.tools else 1
    step = 1
    repairs = 0
    skip_recorded = False
    while True:
        may_call = step < max_steps
        call = conversation.model_call(step, may_call=may_call)
        is_replayed_failure = not skip_recorded and _failed_the_run(call, context)
        endpoints = context.workflow_run.endpoints.chain(node.model)
        reply = await context.execution.models.reply(call, endpoints, skip_recorded=skip_recorded)
        skip_recorded = False

        if may_call and reply.calls:
            conversation.add_tool_results(reply, await agent.run_calls(reply, step))
            step += 1
            continue

        if node.tools:
            meta["stopped"] = "answer" if may_call else "max"
        answer = Message("assistant", reply.content) if reply.calls else reply
        result, errors = _check_answer(node, context, answer.content)
        if not errors:
            return answer, result

        if repairs < node.repairs and answer.content.strip():
            conversation.add_repair_request(answer, errors)
            repairs += 1
            step += 1
        elif is_replayed_failure:
            skip_recorded = True  # A resume asks once more for the reply that failed the run.
        else:
            raise NodeError(_failure_message(errors, repairs))


def _failed_the_run(call: ModelCall, context: Context) -> bool:
    """Return whether this call has a recorded reply, in a node whose failure ended the run."""
    state = context.journal.state
    return context.path in state.paths_to_retry and call.key in state.replies


def _check_answer(node: PromptNode, context: Context, text: str) -> tuple[Json, list[str]]:
    if not text.strip():
        return None, [_ONLY_TOOL_CALLS]
    return context.execution.mode.check_reply(node, text, context.scope)


def _failure_message(errors: list[str], repairs: int) -> str:
    details = "; ".join(errors)
    if repairs == 0:
        return f"the reply is unusable: {details}"
    unit = "repair" if repairs == 1 else "repairs"
    return f"the reply is unusable after {repairs} {unit}: {details}"


class _Conversation:
    """The messages of one visit of a node."""

    def __init__(self, node: PromptNode, context: Context, agent: Agent) -> None:
        self._context = context
        self._agent = agent
        self._schema = node.returns if node.returns and not is_plain_text(node.returns) else None
        self._messages: list[Message] = []
        self._history_turns: list[range] = []
        self._add_system_message(node)
        self._add_examples(node)
        self._add_history(node)
        question = self._build_question(node)
        self._messages.append(question)
        self.turn = [question]
        """What a history keeps of this visit before the answer. It leaves out repairs."""

    def model_call(self, step: int, *, may_call: bool) -> ModelCall:
        schema = self._schema.json if self._schema else None
        request = Request(tuple(self._messages), self._agent.definitions, may_call=may_call, schema=schema)
        return ModelCall(
            self._context.call_context,
            step,
            request,
            droppable_turns=self._history_turns[1:],  # The first turn often sets the task.
            tool_instructions=self._agent.instructions,
        )

    def add_tool_results(self, reply: Message, results: list[Message]) -> None:
        self._messages += [reply, *results]
        self.turn += [reply, *results]

    def add_repair_request(self, answer: Message, errors: list[str]) -> None:
        lines = ["That reply cannot be used:", *(f"- {error}" for error in errors), "Reply again."]
        self._messages += [answer, Message("user", "\n".join(lines))]

    def _add_system_message(self, node: PromptNode) -> None:
        system = node.system.render(self._context.scope) if node.system else ""
        instruction = build_schema_instruction(self._schema) if self._schema else ""
        parts = [part for part in (system, instruction) if part]
        if parts:
            self._messages.append(Message("system", "\n\n".join(parts)))

    def _add_examples(self, node: PromptNode) -> None:
        scope = self._context.scope
        for example in node.examples:
            self._messages.append(Message("user", example.user.render(scope)))
            self._messages.append(Message("assistant", to_text(example.assistant.value(scope))))

    def _add_history(self, node: PromptNode) -> None:
        if not node.history:
            return
        for turn in self._context.histories.get(node.history, ()):
            start = len(self._messages)
            self._messages.extend(turn)
            self._history_turns.append(range(start, len(self._messages)))

    def _build_question(self, node: PromptNode) -> Message:
        context = self._context
        paths = context.execution.mode.attachment_paths(node, context.scope)
        files = load_attachments(paths, context.workflow_run.workflow.folder, context.journal)
        return Message("user", node.prompt.render(context.scope), files=files)
