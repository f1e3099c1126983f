"""One model call as a node asks for it, and the fingerprint that identifies it in the journal."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from runner.control.call_context import CallContext
from runner.json_data import digest
from runner.messages import Message
from runner.models.protocol import Request


@dataclass(frozen=True)
class ModelCall:
    """A node's request for one reply."""

    context: CallContext
    step: int
    """Which of the node's replies this is, counted from 1."""
    request: Request
    droppable_turns: Sequence[range] = ()
    """The positions of the messages that may be left out if the request is too long, oldest turn first."""
    tool_instructions: str = ""
    """What MCP servers say about their tools. Like the model, it can change without outdating recorded replies."""

    @cached_property
    def fingerprint(self) -> str:
        """It leaves out the model, so that a run that is resumed on another model keeps the replies it has paid for."""
        return self._compute_fingerprint(message.content_digest for message in self.request.messages)

    @property
    def masked_fingerprint(self) -> str | None:
        """The fingerprint of the messages as a resume has them if their secrets have changed, or None without any."""
        messages = self.request.messages
        if all(message.masked_digest == message.content_digest for message in messages):
            return None
        return self._compute_fingerprint(message.masked_digest for message in messages)

    def _compute_fingerprint(self, message_digests: Iterable[str]) -> str:
        request = self.request
        messages = "".join(message_digests)
        tools = [[tool.name, tool.description, tool.parameters] for tool in request.tools]
        return digest(messages, tools, request.may_call, request.schema)

    @property
    def key(self) -> tuple[str, int, str]:
        """Its key in `RunState.replies`."""
        return self.context.path, self.step, self.fingerprint

    def build_request(self, turns_left_out: int = 0) -> Request:
        return replace(
            self.request, messages=self.build_messages(turns_left_out), path=self.context.path, step=self.step
        )

    def build_messages(self, turns_left_out: int = 0) -> tuple[Message, ...]:
        """Return the messages to send, with the tools' instructions and without the oldest turns."""
        messages = self.request.messages
        if turns_left_out:
            start = self.droppable_turns[0].start
            stop = self.droppable_turns[turns_left_out - 1].stop
            messages = messages[:start] + messages[stop:]
        if self.tool_instructions:
            messages = _extend_system_message(messages, self.tool_instructions)
        return messages


def _extend_system_message(messages: tuple[Message, ...], text: str) -> tuple[Message, ...]:
    if messages[0].role != "system":
        return Message("system", text), *messages
    return Message("system", f"{messages[0].content}\n\n{text}"), *messages[1:]
