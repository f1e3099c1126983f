"""The `prompt` node: one question to a model or, with tools, an agent."""

from contextlib import suppress
from dataclasses import replace

from runner.engine.context import Context, Meta
from runner.engine.nodes.agent import Agent
from runner.errors import NodeError
from runner.json_data import Json, to_text
from runner.language.nodes import PromptNode
from runner.messages import Message
from runner.models.attachments import load_attachments
from runner.models.gateway import ModelCall
from runner.models.protocol import Request, ToolDefinition
from runner.models.structured_output import is_plain_text, parse_reply, schema_instruction


async def run(node: PromptNode, context: Context, meta: Meta) -> Json:
    agent = Agent(node, context, meta)
    talk = _Talk(node, context, agent.offers)
    answer, result = await _converse(talk, agent, meta)
    if node.history:
        context.histories[node.history] = (*context.histories.get(node.history, ()), (*talk.turn, answer))
    return result


class _Talk:
    """The messages of one visit of a node."""

    def __init__(self, node: PromptNode, context: Context, offers: tuple[ToolDefinition, ...]) -> None:
        self.node, self.context = node, context
        self.step = self._asked = 0
        self.failed_the_run = False
        """Whether the last reply is a recorded one of a node that ended the run."""
        schema = node.returns if node.returns and not is_plain_text(node.returns) else None
        self.request = Request((), offers, schema=schema.json if schema else None)
        scope = context.scope
        system = [node.system.render(scope) if node.system else "", schema_instruction(schema) if schema else ""]
        self.messages = [Message("system", "\n\n".join(filter(None, system)))] if any(system) else []
        for example in node.examples:
            self.messages.append(Message("user", example.user.render(scope)))
            self.messages.append(Message("assistant", to_text(example.assistant.value(scope))))
        self.turns: list[range] = []
        for turn in context.histories.get(node.history, ()) if node.history else ():
            self.turns.append(range(len(self.messages), len(self.messages) + len(turn)))
            self.messages += turn
        paths = node.attach.value(scope) if node.attach and not context.walk.mock else None
        files = load_attachments(paths, context.file.workflow.folder, context.walk.journal)
        self.messages.append(Message("user", node.prompt.render(scope), files=files))
        self.turn = self.messages[-1:]
        """What a history keeps of this visit, before the answer: no repairs."""

    async def reply(self, *, may_call: bool) -> Message:
        """Asked for the same step twice, it takes no recorded reply the second time."""
        context, record = self.context, self.context.walk.journal.record
        self.step += 1
        request = replace(self.request, messages=tuple(self.messages), may_call=may_call)
        question = ModelCall(context.spot, self.step, request, self.turns[1:])
        afresh, self._asked = self._asked == self.step, self.step
        self.failed_the_run = not afresh and question.key in record.replies and context.spot.path in record.to_retry
        return await context.walk.models.reply(question, context.file.endpoints.chain(self.node.model), afresh=afresh)


async def _converse(talk: _Talk, agent: Agent, meta: Meta) -> tuple[Message, Json]:
    """Think, act and observe until there is an answer. A faulty one goes back to the model with the exact fault."""
    node, repairs = talk.node, 0
    steps = node.max_steps.of(talk.context.file.inputs) if node.tools else 1
    while True:
        may_call = talk.step + 1 < steps
        reply = await talk.reply(may_call=may_call)
        if may_call and reply.calls:
            exchange = [reply, *await agent.act(reply, talk.step)]
            talk.messages += exchange
            talk.turn += exchange
            continue
        meta["stopped"] = None if not node.tools else "answer" if may_call else "max"
        is_last = repairs == node.repairs or not reply.content.strip()
        result, faults = _checked(node, talk.context, reply.content)
        if faults and is_last and talk.failed_the_run:
            talk.step -= 1  # a resume asks once more
            continue
        if not faults:
            return Message("assistant", reply.content) if reply.calls else reply, result
        if is_last:
            tries = f" after {repairs} repair{'s' * (repairs > 1)}" if repairs else ""
            raise NodeError(f"the reply is unusable{tries}: {'; '.join(faults)}")
        repairs += 1
        correction = "\n".join(("That reply cannot be used:", *(f"- {fault}" for fault in faults), "Reply again."))
        talk.messages += [Message("assistant", reply.content) if reply.calls else reply, Message("user", correction)]


def _checked(node: PromptNode, context: Context, text: str) -> tuple[Json, list[str]]:
    if not text.strip():
        return None, ["it only calls a tool, although tools were switched off; raise `max_steps`, or use another model"]
    result, faults = parse_reply(text, node.returns) if node.returns else (text, [])
    if context.walk.mock:  # a made-up reply cannot be expected to pass
        return result, []
    if faults:
        return result, faults
    scope = context.scope.new_child({"result": result})
    for check in node.check:
        with suppress(*[NodeError] * bool(faults)):  # a check may count on those before it
            faults += [] if check.that.holds(scope) else [check.else_.render(scope).strip()]
    return result, faults
