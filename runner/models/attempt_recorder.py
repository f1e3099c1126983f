"""Write the events of the requests that one call makes to one model."""

import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Literal

from runner import log
from runner.journal.events import ModelCalled, ModelFailed, ModelReplied, NodeFields
from runner.journal.stored_messages import compact_messages
from runner.journal.writer import Journal
from runner.json_data import digest, replace_surrogates
from runner.messages import Message, ToolCall
from runner.models.calls import ModelCall
from runner.models.costs import bill_reply
from runner.models.endpoints import Endpoint
from runner.models.protocol import ModelError, Reply, Request


class _ModelFields(NodeFields):
    step: int
    fingerprint: str
    model: str
    alias: str
    attempt: int


class AttemptRecorder:
    def __init__(self, journal: Journal, call: ModelCall, endpoint: Endpoint, settings: str) -> None:
        self.count = 0
        """The number of requests so far."""
        self._journal = journal
        self._call = call
        self._endpoint = endpoint
        self._settings = settings
        self._started_at = 0.0

    async def record_setup_failure(self, error: ModelError) -> None:
        await self._journal.write(ModelFailed(**self._event_fields(), error=str(error)))

    async def record_request(
        self, request: Request, *, server: str | None, turns_left_out: int, feedback: Sequence[Message]
    ) -> None:
        """Record all of the call's messages, including those left out, so that their numbers do not depend on it."""
        self.count += 1
        messages = self._call.build_messages()
        numbers = self._journal.state.message_numbers
        new_files = [
            file for message in messages if message.files and message.digest not in numbers for file in message.files
        ]
        event = ModelCalled(
            **self._event_fields(),
            messages=compact_messages(messages, numbers, self._journal.state.message_digests),
            turns_left_out=turns_left_out,
            max_tokens=request.max_tokens,
            server=server,
            feedback=[message.to_json() for message in feedback] or None,
        )
        await self._journal.write(event, files=new_files)
        log.debug("model request", step=event.step, messages=len(request.messages), max_tokens=event.max_tokens)
        self._started_at = time.monotonic()

    async def record_failure(self, request: Request, error: ModelError) -> ModelFailed:
        event = ModelFailed(**self._event_fields(), error=str(error), seconds=self._elapsed_seconds())
        if error.billed:
            event = replace(event, **bill_reply(self._endpoint, request, error.billed))
        log.debug("model request failed", error=event.error, seconds=event.seconds, exception=error)
        await self._journal.write(event)
        return event

    async def record_reply(
        self, request: Request, reply: Reply, message: Message, cut_off: Literal["budget", "max_tokens"] | None
    ) -> ModelReplied:
        """`message` is the normalized form of the reply's message."""
        original = reply.message
        is_unchanged = (message.content, message.calls) == (original.content, original.calls)
        event = ModelReplied(
            **self._event_fields(),
            **bill_reply(self._endpoint, request, reply),
            settings=self._settings,
            masked_fingerprint=self._call.masked_fingerprint,
            response_model=reply.model,
            reply=replace_surrogates(message.content),
            calls=[asdict(call) for call in self._with_unique_ids(message.calls)] or None,
            original=None if is_unchanged else replace(original, native=None).to_json(),
            native=message.native or None,
            cut_off=cut_off,
            seconds=self._elapsed_seconds(),
        )
        log.debug(
            "model reply", input_tokens=event.input_tokens, output_tokens=event.output_tokens, seconds=event.seconds
        )
        await self._journal.write(event)
        return event

    def _with_unique_ids(self, tool_calls: Sequence[ToolCall]) -> list[ToolCall]:
        """Replace the ids that are empty, or already used in the conversation."""
        if not tool_calls:
            return []
        used_ids = {earlier.id for message in self._call.request.messages for earlier in message.calls}
        unique = []
        for index, tool_call in enumerate(tool_calls):
            if not tool_call.id or tool_call.id in used_ids:
                tool_call = replace(tool_call, id="c" + digest(self._call.fingerprint, index)[:8])
            used_ids.add(tool_call.id)
            unique.append(tool_call)
        return unique

    def _elapsed_seconds(self) -> float:
        return round(time.monotonic() - self._started_at, 3)

    def _event_fields(self) -> _ModelFields:
        return {
            **self._call.context.event_fields(),
            "step": self._call.step,
            "fingerprint": self._call.fingerprint,
            "model": self._endpoint.model.name,
            "alias": self._endpoint.alias,
            "attempt": self.count,
        }
