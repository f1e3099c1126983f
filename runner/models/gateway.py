"""The one way to a model: recorded replies, budgets, pacing, retries and fallbacks."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from runner.control.budget import CallEstimate, Reservation, reserve, time_limit
from runner.control.call_context import CallContext
from runner.control.retry import TryAgain
from runner.errors import NodeError
from runner.journal.events import Event
from runner.journal.run_state import RunState, reply_of
from runner.journal.writer import Journal
from runner.json_data import digest, replace_surrogates
from runner.messages import Message, ToolCall
from runner.models.backends import Backends
from runner.models.endpoints import Endpoint
from runner.models.protocol import Backend, ModelError, Reply, Request, Tokens
from runner.models.token_estimate import message_tokens, request_tokens
from runner.secrets import MaskedStream

OnToken = Callable[[str, str], None]
"""Gets a node's path and the next piece of its reply."""


@dataclass(frozen=True)
class ModelCall:
    spot: CallContext
    step: int
    """Which of the node's replies this is, from 1."""
    request: Request
    spare_turns: Sequence[range] = ()
    """The messages that may be left out of a request that is too long, oldest turn first."""

    @cached_property
    def fingerprint(self) -> str:
        """The model is no part of it, so that a run resumed on another model keeps what it has paid for."""
        request = self.request
        tools = [[tool.name, tool.description, tool.parameters] for tool in request.tools]
        return digest("".join(message.essence for message in request.messages), tools, request.may_call, request.schema)

    @property
    def key(self) -> tuple[str, int, str]:
        return self.spot.path, self.step, self.fingerprint

    @property
    def location(self) -> Event:
        return self.spot.location | {"step": self.step, "fingerprint": self.fingerprint}

    def shortened(self, turns: int) -> Request:
        if not turns:
            return self.request
        start, stop, messages = self.spare_turns[0].start, self.spare_turns[turns - 1].stop, self.request.messages
        return replace(self.request, messages=messages[:start] + messages[stop:])


class ModelGateway:
    def __init__(
        self, journal: Journal, backends: Backends, on_token: OnToken | None = None, reusable: RunState | None = None
    ) -> None:
        self.journal, self.backends, self.on_token, self.reusable = journal, backends, on_token, reusable

    async def reply(self, question: ModelCall, chain: Sequence[Endpoint], *, afresh: bool = False) -> Message:
        """With `afresh`, a recorded reply is not taken."""
        event = None if afresh else self._recorded(question) or self._reused(question, chain[0])
        if event is None:
            async with time_limit(question.spot.allowances):
                event = await self._from_any(question, chain)
        if event.get("cut_off"):
            raise NodeError(
                f"the reply of {event['model']} was cut off after {event['output_tokens']} tokens; "
                f"raise `max_tokens` of the model `{event['alias']}`, or ask for a shorter answer"
            )
        return Message.from_json(reply_of(event), self.journal.store.file_content)

    def _recorded(self, question: ModelCall) -> Event | None:
        record = self.journal.record
        event = record.replies.get(question.key)
        cut_off = event.get("cut_off") if event else None
        return None if cut_off == "budget" or (cut_off and question.spot.path in record.to_retry) else event

    def _reused(self, question: ModelCall, first: Endpoint) -> Event | None:
        old = self.reusable
        event = old.replies.get(question.key) if old else None
        if not old or not event or event.get("cut_off") or event["settings"] != first.settings:
            return None
        kept = {key: value for key, value in event.items() if key not in ("time", "run", "event")}
        free = {"input_tokens": 0, "output_tokens": 0, "cached_tokens": 0, "usd": 0.0, "seconds": 0}
        return self.journal.write("model.replied", kept | free | {"reused": event["run"]})

    async def _from_any(self, question: ModelCall, chain: Sequence[Endpoint]) -> Event:
        faults = []
        for endpoint in chain:
            call = _Call(self, question, endpoint, chain[0].settings)
            try:
                return await call.answered()
            except ModelError as error:
                tries = f" after {call.requests} attempts" if call.requests > 1 else ""
                faults.append(f"{endpoint.model.name} failed{tries}: {error}")
        raise NodeError("\nand then ".join(faults))


class _Call:
    """One question put to one model, until it is answered or the attempts are used up."""

    def __init__(self, gateway: ModelGateway, question: ModelCall, endpoint: Endpoint, settings: str) -> None:
        self.gateway, self.question, self.endpoint, self.settings = gateway, question, endpoint, settings
        self.requests = 0
        self.left_out = 0

    async def answered(self) -> Event:
        try:
            backend = await self.gateway.backends.ready(self.endpoint)
        except ModelError as error:
            self.write("model.failed", error=str(error))
            raise
        while True:
            try:
                return await self.endpoint.retry.run(lambda attempt: self.attempt(backend, attempt))
            except ModelError as error:
                if not error.too_long or self.left_out == len(self.question.spare_turns):
                    raise
                self.left_out = min(self.left_out + 1 + self.left_out // 4, len(self.question.spare_turns))

    def write(self, kind: str, **fields: object) -> Event:
        names = {"model": self.endpoint.model.name, "alias": self.endpoint.alias, "attempt": self.requests}
        return self.gateway.journal.write(kind, self.question.location | names | fields)

    async def attempt(self, backend: Backend, attempt: int) -> Event:
        spot, request = self.question.spot, self.question.shortened(self.left_out)
        share = self.share_of(request)
        async with self.gateway.backends.pace(self.endpoint).turn(), reserve(spot.allowances, share) as grant:
            spot.halt.check()
            request = replace(request, max_tokens=grant.output_tokens or None, path=spot.path, step=self.question.step)
            self.requests += 1
            messages = self.gateway.journal.compact(self.question.request.messages)
            self.write("model.called", messages=messages, turns_left_out=self.left_out, max_tokens=request.max_tokens)
            started, billed = time.monotonic(), {}
            try:
                reply = await self.send(backend, request)
                billed = self.bill(request, reply)
                if not (reply.message.content.strip() or reply.message.calls or reply.cut_off):
                    raise ModelError("its reply was empty; try again, or reword the prompt", transient=True)
            except ModelError as error:
                billed = self.bill(request, error.billed) if error.billed else billed
                self.write("model.failed", error=str(error), seconds=round(time.monotonic() - started, 3), **billed)
                if error.transient and not error.too_long and self.endpoint.retry.allows(attempt, error.retry_after):
                    raise TryAgain(error.retry_after) from None
                raise
            return self.keep(reply, grant, billed | {"seconds": round(time.monotonic() - started, 3)})

    def share_of(self, request: Request) -> CallEstimate:
        allowances, endpoint = self.question.spot.allowances, self.endpoint
        most = endpoint.spec.max_tokens
        if not any(allowance.counts_tokens for allowance in allowances):
            return CallEstimate(0, most or 0)
        price, tokens = endpoint.price, request_tokens(request)
        if price is None and any("usd" in allowance.limits for allowance in allowances):
            raise NodeError(missing_price_message(endpoint))
        if key := endpoint.model.unbounding:
            raise NodeError(
                f"a `usd` or `tokens` budget cannot hold with this `{key}` in the `params` of the model "
                f"`{endpoint.alias}`; delete it, or budget `model_calls` instead"
            )
        most = most or max(endpoint.model.lengths.values(), default=0) or endpoint.usual_length
        costs = (tokens * price.max_input_rate / 1e6, price.output / 1e6) if price else ()
        return CallEstimate(tokens, most, *costs, thinking=endpoint.model.thinking)

    async def send(self, backend: Backend, request: Request) -> Reply:
        on_token, path, timeout = self.gateway.on_token, self.question.spot.path, self.endpoint.spec.timeout
        stream = MaskedStream(lambda text: on_token(path, text)) if on_token else None
        try:
            async with asyncio.timeout(timeout):
                reply = await backend.send(self.endpoint.model, request, stream.feed if stream else None)
        except TimeoutError:
            raise ModelError(
                f"no reply came within {timeout:g}s; raise the model's `timeout`", transient=True
            ) from None
        if stream:
            stream.finish()
        return reply

    def bill(self, request: Request, reply: Reply) -> Event:
        tokens = reply.tokens or Tokens(request_tokens(request), message_tokens(reply.message))
        price = self.endpoint.price
        counts = {"input_tokens": tokens.input, "output_tokens": tokens.output, "cached_tokens": tokens.cached}
        return counts | {"usd": price.of(tokens) if price else None} | ({} if reply.tokens else {"estimated": True})

    def keep(self, reply: Reply, grant: Reservation, measures: Event) -> Event:
        message = replace(reply.message, calls=_with_unique_ids(reply.message.calls, self.question)).to_json()
        parts: Event = {key: message[key] for key in ("calls", "native") if key in message}
        if reply.cut_off:
            parts["cut_off"] = "budget" if grant.lowered_by else "max_tokens"
        text = replace_surrogates(reply.message.content)
        event = self.write("model.replied", settings=self.settings, reply=text, **parts, **measures)
        if reply.cut_off and grant.lowered_by:
            raise grant.lowered_by
        return event


def _with_unique_ids(calls: Sequence[ToolCall], question: ModelCall) -> tuple[ToolCall, ...]:
    taken = {call.id for message in question.request.messages for call in message.calls} if calls else set()
    unique = []
    for index, call in enumerate(calls):
        fresh = call.id if call.id and call.id not in taken else "c" + digest(question.fingerprint, index)[:8]
        taken.add(fresh)
        unique.append(replace(call, id=fresh))
    return tuple(unique)


def missing_price_message(endpoint: Endpoint) -> str:
    return (
        f"a `usd` budget needs the price of {endpoint.model.name}, which is unknown; give the model `{endpoint.alias}` "
        "a `price: {input: ..., output: ...}` in USD per million tokens, or budget `tokens` instead"
    )
