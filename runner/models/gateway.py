"""Every model call goes through here: replay, budgets, rate limits, retries and fallbacks."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Literal, TypedDict

from runner import log
from runner.control.budget import CallEstimate, Reservation, reserve, time_limit
from runner.control.call_context import CallContext
from runner.control.retry import TryAgain
from runner.errors import NodeError
from runner.journal.events import ModelCalled, ModelFailed, ModelReplied, NodeFields
from runner.journal.run_state import RunState
from runner.journal.stored_messages import compact_messages, reply_message
from runner.journal.timestamps import now
from runner.journal.writer import Journal
from runner.json_data import digest, replace_surrogates
from runner.messages import Message, ToolCall
from runner.models.backends import Backends
from runner.models.endpoints import Endpoint
from runner.models.protocol import Backend, ModelError, Reply, Request, Tokens
from runner.models.token_estimate import estimate_message_tokens, estimate_request_tokens
from runner.secrets import MaskedStream

OnToken = Callable[[str, str], None]
"""Receives a node's path and the next chunk of its reply."""

_TOKENS_PER_PRICE_UNIT = 1e6


@dataclass(frozen=True)
class ModelCall:
    """A node's request for one reply."""

    context: CallContext
    step: int
    """Which of the node's replies this is, counted from 1."""
    request: Request
    droppable_turns: Sequence[range] = ()
    """The positions of the messages that may be left out if the request is too long, oldest turn first."""

    @cached_property
    def fingerprint(self) -> str:
        """It leaves out the model, so that a run that is resumed on another model keeps the replies it has paid for."""
        request = self.request
        messages = "".join(message.content_digest for message in request.messages)
        tools = [[tool.name, tool.description, tool.parameters] for tool in request.tools]
        return digest(messages, tools, request.may_call, request.schema)

    @property
    def key(self) -> tuple[str, int, str]:
        """Its key in `RunState.replies`."""
        return self.context.path, self.step, self.fingerprint

    def request_without_turns(self, count: int) -> Request:
        if count == 0:
            return self.request
        start = self.droppable_turns[0].start
        stop = self.droppable_turns[count - 1].stop
        messages = self.request.messages
        return replace(self.request, messages=messages[:start] + messages[stop:])


class ModelGateway:
    def __init__(
        self, journal: Journal, backends: Backends, on_token: OnToken | None = None, reusable: RunState | None = None
    ) -> None:
        """`reusable` is the state of the run that `--reuse` names."""
        self.journal = journal
        self.backends = backends
        self.on_token = on_token
        self._reusable = reusable

    async def reply(self, call: ModelCall, endpoints: Sequence[Endpoint], *, skip_recorded: bool = False) -> Message:
        """Return the recorded reply, or else that of the first endpoint that gives one."""
        event = None
        if not skip_recorded:
            event = self._find_recorded(call) or await self._reuse(call, endpoints[0])
        if event is None:
            async with time_limit(call.context.budgets):
                event = await self._request_with_fallbacks(call, endpoints)
        if event.cut_off:
            raise NodeError(
                f"the reply of {event.model} was cut off after {event.output_tokens} tokens; "
                f"raise `max_tokens` of the model `{event.alias}`, or ask for a shorter answer"
            )
        return Message.from_json(reply_message(event), self.journal.store.file_content)

    def _find_recorded(self, call: ModelCall) -> ModelReplied | None:
        state = self.journal.state
        event = state.replies.get(call.key)
        if event is None:
            return None
        # The budget or `max_tokens` may have been raised since.
        if event.cut_off == "budget" or (event.cut_off and call.context.path in state.paths_to_retry):
            return None
        log.debug("model reply replayed", step=call.step)
        return event

    async def _reuse(self, call: ModelCall, endpoint: Endpoint) -> ModelReplied | None:
        original = self._reusable.replies.get(call.key) if self._reusable else None
        if original is None or original.cut_off or original.settings != endpoint.settings:
            return None
        event = replace(
            original,
            time=now(),
            run=self.journal.run,
            input_tokens=0,
            output_tokens=0,
            cached_tokens=0,
            usd=0.0,
            seconds=0,
            reused=original.run,
        )
        log.debug("model reply reused", step=call.step, original_run=original.run)
        await self.journal.write(event)
        return event

    async def _request_with_fallbacks(self, call: ModelCall, endpoints: Sequence[Endpoint]) -> ModelReplied:
        failures: list[str] = []
        last_error = None
        for endpoint in endpoints:
            if failures:
                log.debug("model fallback", model=endpoint.model.name, reason=failures[-1])
            attempts = _EndpointAttempts(self, call, endpoint, settings=endpoints[0].settings)
            try:
                return await attempts.run()
            except ModelError as error:
                count = f" after {attempts.count} attempts" if attempts.count > 1 else ""
                failures.append(f"{endpoint.model.name} failed{count}: {error}")
                last_error = error
        raise NodeError("\nand then ".join(failures)) from last_error


class _ModelFields(NodeFields):
    step: int
    fingerprint: str
    model: str
    alias: str
    attempt: int


class _BillingFields(TypedDict):
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    usd: float | None
    estimated: bool


class _EndpointAttempts:
    """Sends one call to one model, until it replies or the attempts are used up."""

    def __init__(self, gateway: ModelGateway, call: ModelCall, endpoint: Endpoint, settings: str) -> None:
        self.count = 0
        self._gateway = gateway
        self._journal = gateway.journal
        self._call = call
        self._endpoint = endpoint
        self._settings = settings
        self._turns_left_out = 0

    async def run(self) -> ModelReplied:
        try:
            backend = await self._gateway.backends.prepare(self._endpoint)
        except ModelError as error:
            await self._journal.write(ModelFailed(**self._event_fields(), error=str(error)))
            raise
        droppable = len(self._call.droppable_turns)
        while True:
            try:
                return await self._endpoint.retry.run(partial(self._attempt, backend))
            except ModelError as error:
                if not error.too_long or self._turns_left_out == droppable:
                    raise
            # Drop more turns each time, so that a long history needs few requests.
            self._turns_left_out = min(self._turns_left_out + 1 + self._turns_left_out // 4, droppable)
            log.debug("request too long, dropping turns", turns_left_out=self._turns_left_out)

    async def _attempt(self, backend: Backend, number: int) -> ModelReplied:
        context = self._call.context
        request = self._call.request_without_turns(self._turns_left_out)
        estimate = self._estimate(request)
        rate_limiter = self._gateway.backends.rate_limiter(self._endpoint)
        async with rate_limiter.acquire(), reserve(context.budgets, estimate) as reservation:
            context.cancel_flag.raise_if_set()
            max_tokens = reservation.output_tokens or None
            request = replace(request, max_tokens=max_tokens, path=context.path, step=self._call.step)
            self.count += 1
            with log.bind(model=self._endpoint.model.name, attempt=self.count):
                await self._record_request(request)
                started_at = time.monotonic()
                try:
                    reply = await self._send(backend, request)
                except ModelError as error:
                    await self._record_failure(error, request, _seconds_since(started_at))
                    if self._should_retry(error, number):
                        raise TryAgain(error.retry_after) from error
                    raise
                event = await self._record_reply(reply, request, reservation, _seconds_since(started_at))
            if reply.cut_off and reservation.lowered_by:
                raise reservation.lowered_by
            return event

    def _should_retry(self, error: ModelError, attempt: int) -> bool:
        return error.transient and not error.too_long and self._endpoint.retry.allows_retry(attempt, error.retry_after)

    def _estimate(self, request: Request) -> CallEstimate:
        """Return the most that the request can use. An `output_tokens` of 0 means that no limit is sent."""
        budgets = self._call.context.budgets
        endpoint = self._endpoint
        if not any(budget.counts_tokens for budget in budgets):
            return CallEstimate(output_tokens=endpoint.spec.max_tokens or 0)
        price = endpoint.price
        if price is None and any("usd" in budget.limits for budget in budgets):
            raise NodeError(missing_price_message(endpoint))
        if key := endpoint.model.unbounded_param:
            raise NodeError(
                f"a `usd` or `tokens` budget cannot be enforced with this `{key}` in the `params` of the model "
                f"`{endpoint.alias}`; delete it, or budget `model_calls` instead"
            )
        input_tokens = estimate_request_tokens(request)
        limit_in_params = max(endpoint.model.length_limits.values(), default=0)
        return CallEstimate(
            input_tokens=input_tokens,
            output_tokens=endpoint.spec.max_tokens or limit_in_params or endpoint.default_max_tokens,
            input_usd=input_tokens * price.max_input_rate / _TOKENS_PER_PRICE_UNIT if price else 0,
            usd_per_output_token=price.output / _TOKENS_PER_PRICE_UNIT if price else 0,
            thinking_tokens=endpoint.model.thinking_budget,
        )

    async def _send(self, backend: Backend, request: Request) -> Reply:
        on_token = self._gateway.on_token
        stream = MaskedStream(partial(on_token, self._call.context.path)) if on_token else None
        timeout = self._endpoint.spec.timeout
        try:
            async with asyncio.timeout(timeout):
                reply = await backend.send(self._endpoint.model, request, stream.feed if stream else None)
        except TimeoutError as error:
            message = f"no reply came within {timeout:g}s; raise the model's `timeout`"
            raise ModelError(message, transient=True) from error
        if stream:
            stream.finish()
        if not (reply.message.content.strip() or reply.message.calls or reply.cut_off):
            empty = ModelError("its reply was empty; try again, or reword the prompt", transient=True)
            empty.billed = reply
            raise empty
        return reply

    async def _record_request(self, request: Request) -> None:
        """Record all of the call's messages, including those left out, so that their numbers do not depend on it."""
        messages = self._call.request.messages
        numbers = self._journal.state.message_numbers
        new_files = [
            file for message in messages if message.files and message.digest not in numbers for file in message.files
        ]
        event = ModelCalled(
            **self._event_fields(),
            messages=compact_messages(messages, numbers),
            turns_left_out=self._turns_left_out,
            max_tokens=request.max_tokens,
        )
        await self._journal.write(event, files=new_files)
        log.debug("model request", step=event.step, messages=len(request.messages), max_tokens=event.max_tokens)

    async def _record_failure(self, error: ModelError, request: Request, seconds: float) -> None:
        log.debug("model request failed", error=str(error), seconds=seconds, exception=error)
        event = ModelFailed(**self._event_fields(), error=str(error), seconds=seconds)
        if error.billed:
            event = replace(event, **self._bill(request, error.billed))
        await self._journal.write(event)

    async def _record_reply(
        self, reply: Reply, request: Request, reservation: Reservation, seconds: float
    ) -> ModelReplied:
        cut_off: Literal["budget", "max_tokens"] | None = None
        if reply.cut_off:
            cut_off = "budget" if reservation.lowered_by else "max_tokens"
        calls = _with_unique_ids(reply.message.calls, self._call)
        event = ModelReplied(
            **self._event_fields(),
            **self._bill(request, reply),
            settings=self._settings,
            reply=replace_surrogates(reply.message.content),
            calls=[asdict(call) for call in calls] or None,
            native=reply.message.native or None,
            cut_off=cut_off,
            seconds=seconds,
        )
        log.debug("model reply", input_tokens=event.input_tokens, output_tokens=event.output_tokens, seconds=seconds)
        await self._journal.write(event)
        return event

    def _bill(self, request: Request, reply: Reply) -> _BillingFields:
        tokens = reply.tokens or Tokens(estimate_request_tokens(request), estimate_message_tokens(reply.message))
        price = self._endpoint.price
        return {
            "input_tokens": tokens.input,
            "output_tokens": tokens.output,
            "cached_tokens": tokens.cached,
            "usd": price.cost(tokens) if price else None,
            "estimated": reply.tokens is None,
        }

    def _event_fields(self) -> _ModelFields:
        return {
            **self._call.context.event_fields(),
            "step": self._call.step,
            "fingerprint": self._call.fingerprint,
            "model": self._endpoint.model.name,
            "alias": self._endpoint.alias,
            "attempt": self.count,
        }


def _seconds_since(started_at: float) -> float:
    return round(time.monotonic() - started_at, 3)


def _with_unique_ids(tool_calls: Sequence[ToolCall], call: ModelCall) -> list[ToolCall]:
    """Replace the ids that are empty, or already used in the conversation."""
    if not tool_calls:
        return []
    used_ids = {earlier.id for message in call.request.messages for earlier in message.calls}
    unique = []
    for index, tool_call in enumerate(tool_calls):
        if not tool_call.id or tool_call.id in used_ids:
            tool_call = replace(tool_call, id="c" + digest(call.fingerprint, index)[:8])
        used_ids.add(tool_call.id)
        unique.append(tool_call)
    return unique


def missing_price_message(endpoint: Endpoint) -> str:
    return (
        f"a `usd` budget needs the price of {endpoint.model.name}, which is unknown; give the model `{endpoint.alias}` "
        "a `price: {input: ..., output: ...}` in USD per million tokens, or budget `tokens` instead"
    )
