"""Write a run's events: each is masked, stored, applied to the run's state, and passed to the listeners."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress

from runner.errors import JournalError
from runner.journal.events import (
    ApprovalDecided,
    Event,
    EventJson,
    FinalStatus,
    NodeEvent,
    NodeFinished,
    NodeStarted,
    RoundFinished,
    RunFinished,
    parse_event,
)
from runner.journal.masking import mask_event, unmask_events
from runner.journal.paths import enclosing_paths
from runner.journal.run_state import RunState
from runner.journal.store import Store
from runner.messages import Attachment

Listener = Callable[[Event], None]
"""Receives each event, in the journal's order and with secrets masked."""

_BUFFERED_EVENTS = (NodeStarted, NodeFinished, RoundFinished)
"""A resume can derive these from the other events. They are stored with the next event, which saves most commits."""
_MAX_BUFFERED = 100
_FLUSH_DELAY = 0.02


class Journal:
    def __init__(self, store: Store, run: str, state: RunState, listeners: Sequence[Listener] = ()) -> None:
        self.store = store
        self.run = run
        self.state = state
        self._listeners = listeners
        self._buffer: list[EventJson] = []
        self._deferred: dict[str, NodeStarted] = {}
        self._flush_timer: asyncio.TimerHandle | None = None
        self._unpublished: deque[tuple[EventJson, Future[None] | None]] = deque()
        """The events that the listeners have not seen yet, each with the commit that it waits for."""

    async def write(self, event: Event, *, sync: bool = False, files: Sequence[Attachment] = ()) -> None:
        """Store an event, after the `files` that it refers to. With `sync`, it also survives a power cut.

        The event is queued and applied before the first `await`, because the ids of approvals and the numbers of
        messages depend on the order of events. If the caller is cancelled, the event is still stored.
        """
        if self._deferred and isinstance(event, NodeEvent):
            for path in enclosing_paths(event.path):
                if start := self._deferred.pop(path, None):
                    self._enqueue(start)  # Its commit, if it has one, comes before the event's.
        commit = self._enqueue(event, sync=sync, files=files)
        if commit:
            await self.store.wait_for(commit)
        self._publish()

    def defer(self, start: NodeStarted) -> None:
        """Write a node's start only before the next event at or inside its path."""
        self._deferred[start.path] = start

    def discard_deferred(self, path: str) -> bool:
        """Return whether the start at this path was still deferred, which means that nothing has happened there."""
        return self._deferred.pop(path, None) is not None

    def _enqueue(self, event: Event, *, sync: bool = False, files: Sequence[Attachment] = ()) -> Future[None] | None:
        """Return the event's commit, or None if it is buffered."""
        stored = mask_event(event)
        commit = None
        if isinstance(event, _BUFFERED_EVENTS) and len(self._buffer) < _MAX_BUFFERED:
            self._buffer.append(stored)
            self._schedule_flush()
        else:
            commit = self._submit([*self._buffer, stored], sync=sync, files=files)
        self.state.apply(event)
        if self._listeners:
            self._unpublished.append((stored, commit))
        return commit

    async def write_decision(self, decision: ApprovalDecided) -> None:
        """Store a decision. If another process decided the same request first, apply that decision instead."""
        self._flush()
        stored = mask_event(decision)
        if await self.store.call(self.store.append_once, stored, decision.id):
            self._apply_decision(decision, stored)
        else:
            await self.fetch_decisions()

    async def fetch_decisions(self) -> None:
        """Apply the decisions that other processes have stored."""
        found = await self.store.call(lambda: list(self.store.events(self.run, [ApprovalDecided.name])))
        for stored, decision in zip(found, unmask_events(found, strict=False), strict=True):
            if isinstance(decision, ApprovalDecided) and decision.id not in self.state.decisions:
                self._apply_decision(decision, stored)

    def close(self) -> None:
        """Stop writing in the background. Call this before the run's lock is released."""
        if self._flush_timer:
            self._flush_timer.cancel()

    def _submit(self, events: list[EventJson], *, sync: bool = False, files: Sequence[Attachment] = ()) -> Future[None]:
        def commit() -> None:
            for file in files:
                self.store.put_file(self.run, file.digest, file.content)
            self.store.append(events, sync=sync)

        future = self.store.submit(commit)
        self._buffer = []
        return future

    def _flush(self) -> None:
        if self._buffer:
            self._submit(self._buffer)

    def _schedule_flush(self) -> None:
        if self._flush_timer is None:
            self._flush_timer = asyncio.get_running_loop().call_later(_FLUSH_DELAY, self._on_flush_timer)

    def _on_flush_timer(self) -> None:
        self._flush_timer = None
        with suppress(JournalError):  # The next write fails in the same way, and reports it.
            self._flush()

    def _apply_decision(self, decision: ApprovalDecided, stored: EventJson) -> None:
        self.state.apply(decision)
        if self._listeners:
            self._unpublished.append((stored, None))
        self._publish()

    def _publish(self) -> None:
        """Pass events to the listeners, up to the first one that is still being committed."""
        while self._unpublished:
            stored, commit = self._unpublished[0]
            if commit and not commit.done():
                return
            self._unpublished.popleft()
            if commit and commit.exception():
                continue
            event = parse_event(stored)
            for listener in self._listeners:
                listener(event)


def finish_event(state: RunState, status: FinalStatus, error: str | None = None) -> RunFinished:
    """Build the event that stops a run now, with no output and nothing pending."""
    return RunFinished(
        run=state.start.run,
        status=status,
        output=None,
        error=error,
        pending=[],
        usage=state.usage(),
        mock=state.is_mock,
    )
