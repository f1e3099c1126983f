"""Listens to all runs of a workshop, and keeps nothing of one that has stopped."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from runner.journal.events import EventJson as Event
from runner.journal.events import parse_event
from runner.journal.stored_messages import messages_stored_by
from runner.journal.timestamps import now
from runner.json_data import Json
from runner.report.traces.export import pipeline_for
from runner.report.traces.settings import Settings
from runner.report.traces.spans import RunSpans

EventsOf = Callable[[str, Sequence[str]], Iterator[Event]]
"""A run's stored events of the given kinds."""
TurnsOf = Callable[[str | None], Mapping[str, list[Json]]]
"""A thread's stored turns after the given run, by history."""


class Tracing:
    def __init__(
        self, settings: Settings, events_of: EventsOf, turns_of: TurnsOf, notify: Callable[[str], None]
    ) -> None:
        self._with_content, self._events_of, self._turns_of = settings.with_content, events_of, turns_of
        self._notify, self._pipeline = notify, pipeline_for(settings)
        self._runs: dict[str, RunSpans] = {}
        if self._pipeline.warning:
            notify(f"one of the OTEL_* variables is passed over: {self._pipeline.warning}")

    def on_event(self, event: Event) -> None:
        run, kind = event["run"], event["event"]
        try:
            if kind in ("run.started", "run.resumed"):
                self._runs[run] = self._opened(event)
            elif spans := self._runs.pop(run, None) if kind == "run.finished" else self._runs.get(run):
                spans.add(event)
        except Exception as error:  # a listener stands between a write's intent and its outcome
            self._notify(f"a trace is incomplete: {error!r} at `{kind}`")

    def _opened(self, opening: Event) -> RunSpans:
        run, resumed = opening["run"], opening["event"] == "run.resumed"
        (start,) = self._events_of(run, ["run.started"]) if resumed else [opening]
        messages = None
        if self._with_content:
            turns = (turn for history in self._turns_of(start["continues"]).values() for turn in history)
            messages = [message for turn in turns for message in turn]
            for event in self._events_of(run, ["model.called", "model.replied"]) if resumed else ():
                messages += messages_stored_by(parse_event(event))
        return RunSpans(self._pipeline.tracer, start, opening, messages)

    async def close(self) -> None:
        while self._runs:
            self._runs.popitem()[1].abandon(now())
        if fault := await self._pipeline.flush():
            self._notify(fault)
