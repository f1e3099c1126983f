"""Send one call to one model, within budgets and rate limits, until it gives a usable reply or retries run out."""

import asyncio
import time
from dataclasses import replace
from functools import partial
from typing import Literal

from runner import log
from runner.control.budget import Reservation, reserve
from runner.control.retry import TryAgain
from runner.journal.events import ModelFailed, ModelReplied
from runner.journal.writer import Journal
from runner.json_data import Json
from runner.messages import Message
from runner.models.adjustments import EARLIER_REASONING, IMAGES, adjust_model, can_do_without, remember_rejection
from runner.models.attempt_recorder import AttemptRecorder
from runner.models.backends import Backends
from runner.models.calls import ModelCall
from runner.models.costs import estimate_call
from runner.models.endpoints import MOCK, Endpoint
from runner.models.normalization import UnusableReplyError, normalize_reply
from runner.models.portability import fix_tools, keep_valid_reasoning, remove_reasoning, remove_tool_images
from runner.models.protocol import Backend, Model, ModelError, OnToken, Reply, Request
from runner.models.token_estimate import estimate_request_tokens
from runner.secrets import MaskedStream

_LOADING_POLL_SECONDS = 2


class _SendAgain(Exception):
    """Raised by a request that the model never saw. The next one does not use up a retry."""

    def __init__(self, delay: float = 0) -> None:
        self.delay = delay


class EndpointAttempts:
    def __init__(
        self,
        journal: Journal,
        backends: Backends,
        on_token: OnToken | None,
        call: ModelCall,
        endpoint: Endpoint,
        settings: str,
    ) -> None:
        """`settings` is recorded with the reply. See `Endpoint.settings`."""
        self._backends = backends
        self._on_token = on_token
        self._call = call
        self._endpoint = endpoint
        self._recorder = AttemptRecorder(journal, call, endpoint, settings)
        self._earlier_replies = journal.state.replies_by_exchange
        self._is_remote = endpoint.backend not in ("local", MOCK)
        self._host: str | None = None

        # What earlier requests have shown.
        self._turns_left_out = 0
        self._feedback: list[Message] = []
        self._sends_reasoning = True
        self._loading_deadline: float | None = None

    @property
    def count(self) -> int:
        return self._recorder.count

    async def run(self) -> ModelReplied:
        try:
            backend = await self._backends.prepare(self._endpoint)
        except ModelError as error:
            await self._recorder.record_setup_failure(error)
            raise
        self._host = self._backends.host_of(self._endpoint)
        return await self._endpoint.retry.run(partial(self._attempt, backend))

    async def _attempt(self, backend: Backend, number: int) -> ModelReplied:
        while True:
            try:
                return await self._request(backend, number)
            except _SendAgain as signal:
                await asyncio.sleep(signal.delay)

    async def _request(self, backend: Backend, attempt: int) -> ModelReplied:
        context = self._call.context
        request = self._build_request()
        estimate = estimate_call(self._endpoint, request, context.budgets, self._earlier_replies)
        rate_limiter = self._backends.rate_limiter(self._endpoint)
        expected_tokens = estimate_request_tokens(request) if rate_limiter.counts_tokens else 0

        async with rate_limiter.acquire(expected_tokens), reserve(context.budgets, estimate) as reservation:
            context.cancel_flag.raise_if_set()
            if reservation.output_tokens:
                request = replace(request, max_tokens=reservation.output_tokens)
            model = self._adjust_model(request)
            with log.bind(model=model.name, attempt=self.count + 1):
                await self._recorder.record_request(
                    request, server=self._host, turns_left_out=self._turns_left_out, feedback=self._feedback
                )
                try:
                    reply = await self._send(backend, model, request)
                    message = self._normalize(reply, attempt)
                except ModelError as error:
                    failure = await self._recorder.record_failure(request, error)
                    rate_limiter.correct(expected_tokens, _count_tokens(failure))
                    self._raise_if_recoverable(error, model, attempt)
                    raise
                event = await self._recorder.record_reply(request, reply, message, _cut_off_by(reply, reservation))
            rate_limiter.correct(expected_tokens, _count_tokens(event))
            if reply.cut_off and reservation.lowered_by:
                raise reservation.lowered_by
            return event

    def _build_request(self) -> Request:
        request = self._call.build_request(self._turns_left_out)
        if self._feedback:
            # Some servers ignore `tool_choice`. A model cannot call a tool that it is not shown.
            tools = request.tools if request.may_call else ()
            request = replace(request, messages=(*request.messages, *self._feedback), tools=tools)
        return request if self._sends_reasoning else remove_reasoning(request)

    def _adjust_model(self, request: Request) -> Model:
        if not self._is_remote:
            return self._endpoint.model
        return adjust_model(self._endpoint.model, self._host, request, self._backends.notify)

    async def _send(self, backend: Backend, model: Model, request: Request) -> Reply:
        origin: dict[str, Json] = {}
        if self._is_remote:
            request, origin = keep_valid_reasoning(fix_tools(request), model)
        if IMAGES in model.rejected or self._endpoint.backend == "local":
            request = remove_tool_images(request)
        stream = MaskedStream(partial(self._on_token, request.path)) if self._on_token else None
        timeout = self._endpoint.spec.timeout
        try:
            async with asyncio.timeout(timeout):
                reply = await backend.send(model, request, stream.feed if stream else None)
        except TimeoutError as error:
            message = f"no reply came within {timeout:g}s; raise the model's `timeout`"
            raise ModelError(message, transient=True) from error
        if stream:
            stream.finish()
        if not reply.message.native:
            return reply
        return replace(reply, message=replace(reply.message, native={**reply.message.native, **origin}))

    def _normalize(self, reply: Reply, attempt: int) -> Message:
        """Return the message to record, or raise `ModelError` if the model has to reply again."""
        if reply.cut_off:
            return reply.message
        # A test case scripts each reply, and has none for a question that it does not expect.
        can_ask_again = self._endpoint.backend != MOCK and self._endpoint.retry.allows_retry(attempt, None)
        try:
            return normalize_reply(self._call.request, reply.message, strict=can_ask_again and not self._feedback)
        except UnusableReplyError as error:
            error.billed = reply
            raise

    def _raise_if_recoverable(self, error: ModelError, model: Model, attempt: int) -> None:
        """Prepare the next request and raise the signal for it, if there is a reason to make one."""
        if error.too_long:
            if self._drop_turns():
                raise _SendAgain from error
            return
        if error.rejected and self._do_without(error.rejected, model):
            raise _SendAgain from error
        if error.is_loading and self._may_wait_for_loading():
            raise _SendAgain(_LOADING_POLL_SECONDS) from error
        if not self._endpoint.retry.allows_retry(attempt, error.retry_after):
            return
        if error.feedback:
            self._add_feedback(error.feedback, error.billed if error.quote_reply else None)
            raise TryAgain(immediately=True) from error
        if error.transient:
            raise TryAgain(error.retry_after) from error

    def _drop_turns(self) -> bool:
        droppable = len(self._call.droppable_turns)
        if self._turns_left_out == droppable:
            return False
        # Drop more turns each time, so that a long history needs few requests.
        self._turns_left_out = min(self._turns_left_out + 1 + self._turns_left_out // 4, droppable)
        log.debug("request too long, dropping turns", turns_left_out=self._turns_left_out)
        return True

    def _do_without(self, part: str, model: Model) -> bool:
        """Leave a part that the server rejected out of later requests. Return whether that changes them."""
        if part == EARLIER_REASONING:
            was_sent = self._sends_reasoning
            self._sends_reasoning = False
            return was_sent
        if part in model.rejected or not can_do_without(self._endpoint.model, self._call.request, part):
            return False
        remember_rejection(model, self._host, part)
        return True

    def _may_wait_for_loading(self) -> bool:
        if self._loading_deadline is None:
            timeout = self._endpoint.spec.timeout
            self._loading_deadline = time.monotonic() + timeout
            self._backends.notify(f"{self._endpoint.model.name} is still loading. Waiting for up to {timeout:g}s.")
        return time.monotonic() < self._loading_deadline

    def _add_feedback(self, feedback: str, reply: Reply | None) -> None:
        if reply and reply.message.content.strip():
            self._feedback.append(Message("assistant", reply.message.content))
        elif self._feedback:
            self._feedback.pop()  # Some chat templates reject two user messages in a row.
        self._feedback.append(Message("user", feedback))


def _count_tokens(event: ModelReplied | ModelFailed) -> int:
    return (event.input_tokens or 0) + (event.output_tokens or 0)


def _cut_off_by(reply: Reply, reservation: Reservation) -> Literal["budget", "max_tokens"] | None:
    if not reply.cut_off:
        return None
    return "budget" if reservation.lowered_by else "max_tokens"
