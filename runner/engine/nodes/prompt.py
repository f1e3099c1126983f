"""The `prompt` node: one question to a model or, with tools, an agent."""

from dataclasses import replace

from runner.data import Json, to_text
from runner.engine.context import Context, Meta
from runner.engine.nodes.agent import Agent
from runner.errors import NodeError
from runner.language.nodes import PromptNode
from runner.messages import Message
from runner.models.attachments import attachments
from runner.models.gateway import Question
from runner.models.protocol import Offer, Request
from runner.models.replies import instruction_for, is_plain_text, typed_value


async def run(node: PromptNode, context: Context, meta: Meta) -> Json:
    agent = Agent(node, context, meta)
    talk = _Talk(node, context, agent.offers)
    answer = await _act(talk, agent, meta) if node.tools else await talk.reply(may_call=False)
    turn = talk.messages[talk.turn_start :]
    answer, result = await _repaired(talk, answer)
    if node.history:
        context.histories[node.history] = (*context.histories.get(node.history, ()), (*turn, answer))
    return result


class _Talk:
    """The messages of one visit of a node."""

    def __init__(self, node: PromptNode, context: Context, offers: tuple[Offer, ...]) -> None:
        self.node, self.context, self.step = node, context, 0
        schema = node.returns if node.returns and not is_plain_text(node.returns) else None
        self.request = Request((), offers, schema=schema.json if schema else None)
        scope = context.scope
        system = [node.system.render(scope) if node.system else "", instruction_for(schema) if schema else ""]
        self.messages = [Message("system", "\n\n".join(filter(None, system)))] if any(system) else []
        for example in node.examples:
            self.messages.append(Message("user", example.user.render(scope)))
            self.messages.append(Message("assistant", to_text(example.assistant.value(scope))))
        self.turns: list[range] = []
        for turn in context.histories.get(node.history, ()) if node.history else ():
            self.turns.append(range(len(self.messages), len(self.messages) + len(turn)))
            self.messages += turn
        self.turn_start = len(self.messages)
        paths = node.attach.value(scope) if node.attach and not context.walk.mock else None
        files = attachments(paths, context.file.workflow.folder, context.walk.journal)
        self.messages.append(Message("user", node.prompt.render(scope), files=files))

    async def reply(self, *, may_call: bool) -> Message:
        self.step += 1
        request = replace(self.request, messages=tuple(self.messages), may_call=may_call)
        self.question = Question(self.context.spot, self.step, request, self.turns[1:])
        self.was_recorded = self.question.key in self.context.walk.journal.record.replies
        return await self.same_question(afresh=False)

    async def same_question(self, *, afresh: bool) -> Message:
        chain = self.context.file.endpoints.chain(self.node.model)
        return await self.context.walk.models.reply(self.question, chain, afresh=afresh)


async def _act(talk: _Talk, agent: Agent, meta: Meta) -> Message:
    """Think, act, observe. The last step has to be an answer."""
    for _ in range(talk.node.max_steps.of(talk.context.file.inputs) - 1):
        reply = await talk.reply(may_call=True)
        if not reply.calls:
            meta["stopped"] = "answer"
            return reply
        talk.messages += [reply, *await agent.act(reply, talk.step)]
    meta["stopped"] = "max"
    return await talk.reply(may_call=False)


async def _repaired(talk: _Talk, answer: Message) -> tuple[Message, Json]:
    """A faulty answer goes back to the model with the exact fault."""
    node, context, repairs = talk.node, talk.context, 0
    while True:
        if answer.calls:  # made although tools were switched off
            answer = Message("assistant", answer.content)
        result, faults = _checked(node, context, answer.content)
        if not faults:
            return answer, result
        if repairs < node.repairs:
            repairs += 1
            correction = "\n".join(("That reply cannot be used:", *(f"- {fault}" for fault in faults), "Reply again."))
            talk.messages += [
                answer if answer.content.strip() else Message("assistant", "…"),
                Message("user", correction),
            ]
            answer = await talk.reply(may_call=False)
        elif talk.was_recorded and context.spot.path in context.walk.journal.record.to_retry:
            talk.was_recorded = False  # this very reply failed the run, so a resume asks once more
            answer = await talk.same_question(afresh=True)
        else:
            tries = f" after {repairs} repair{'s' * (repairs > 1)}" if repairs else ""
            raise NodeError(f"the reply is unusable{tries}: {'; '.join(faults)}")


def _checked(node: PromptNode, context: Context, text: str) -> tuple[Json, list[str]]:
    if not text.strip():
        return None, ["it calls a tool, and no step is left for that: answer with what you have"]
    result, faults = typed_value(text, node.returns) if node.returns else (text, [])
    if context.walk.mock:  # a made-up reply cannot be expected to pass
        return result, []
    if faults:
        return result, faults
    scope = context.scope.new_child({"result": result})
    return result, [check.else_.render(scope).strip() for check in node.check if not check.that.holds(scope)]
