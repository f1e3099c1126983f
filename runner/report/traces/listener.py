"""The journal listener that traces all runs of one `Runtime`. It keeps nothing of a run that has stopped."""

from collections.abc import Callable

from runner import log
from runner.journal.events import Event, ModelCalled, ModelReplied, RunFinished, RunResumed, RunStarted
from runner.journal.histories import inherited_messages
from runner.journal.reader import read_events, read_start
from runner.journal.store import Store
from runner.journal.stored_messages import messages_stored_by
from runner.journal.timestamps import now
from runner.json_data import Json
from runner.report.traces.export import get_pipeline
from runner.report.traces.settings import TraceSettings
from runner.report.traces.spans import RunSpans


class TraceListener:
    def __init__(self, settings: TraceSettings, store: Store, notify: Callable[[str], None]) -> None:
        self._capture_content = settings.capture_content
        self._store = store
        self._notify = notify
        self._pipeline = get_pipeline(settings)
        self._spans_by_run: dict[str, RunSpans] = {}
        if self._pipeline.setup_warning:
            notify(f"one of the OTEL_* variables is ignored: {self._pipeline.setup_warning}")

    def on_event(self, event: Event) -> None:
        """Trace an event. This never raises, because it may be called between a write's intent and its outcome."""
        try:
            self._trace(event)
        except Exception as error:
            log.debug("cannot trace an event", exception=error)
            self._notify(f"a trace is incomplete: {error!r} at `{event.name}`")

    async def close(self) -> None:
        """End the spans that are still open, and send all spans."""
        while self._spans_by_run:
            _, spans = self._spans_by_run.popitem()
            spans.interrupt(now())
        warning = await self._pipeline.flush()
        if warning:
            self._notify(warning)

    def _trace(self, event: Event) -> None:
        if isinstance(event, RunStarted | RunResumed):
            self._spans_by_run[event.run] = self._start_trace(event)
            return
        spans = self._spans_by_run.get(event.run)
        if spans is None:
            return
        if isinstance(event, RunFinished):
            del self._spans_by_run[event.run]
        spans.add(event)

    def _start_trace(self, event: RunStarted | RunResumed) -> RunSpans:
        start = event if isinstance(event, RunStarted) else read_start(self._store, event.run)
        messages = None
        if self._capture_content:
            messages = inherited_messages(self._store, start)
            if isinstance(event, RunResumed):
                messages += self._read_own_messages(event.run)
        return RunSpans(self._pipeline.tracer, start, event, messages)

    def _read_own_messages(self, run: str) -> list[Json]:
        messages = []
        for event in read_events(self._store, run, [ModelCalled, ModelReplied]):
            messages += messages_stored_by(event)
        return messages
