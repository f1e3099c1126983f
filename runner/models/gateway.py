"""Every model call goes through here. It is replayed, reused from another run, or sent to a model or its fallbacks."""

from collections.abc import Sequence
from dataclasses import replace

from runner import log
from runner.control.budget import time_limit
from runner.errors import NodeError
from runner.journal.events import ModelReplied
from runner.journal.run_state import RunState
from runner.journal.stored_messages import reply_message
from runner.journal.timestamps import now
from runner.journal.writer import Journal
from runner.messages import Message
from runner.models.attempts import EndpointAttempts
from runner.models.backends import Backends
from runner.models.calls import ModelCall
from runner.models.endpoints import Endpoint
from runner.models.protocol import ModelError, OnToken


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
        settings = endpoints[0].settings
        for endpoint in endpoints:
            if failures:
                log.debug("model fallback", model=endpoint.model.name, reason=failures[-1])
            attempts = EndpointAttempts(self.journal, self.backends, self.on_token, call, endpoint, settings)
            try:
                return await attempts.run()
            except ModelError as error:
                count = f" after {attempts.count} attempts" if attempts.count > 1 else ""
                failures.append(f"{endpoint.model.name} failed{count}: {error}")
                last_error = error
        raise NodeError("\nand then ".join(failures)) from last_error
