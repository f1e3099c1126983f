"""Runs as OpenTelemetry traces. Nothing of that library is imported unless the `OTEL_*` variables ask for traces."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from runner.errors import InvalidError
from runner.report.traces.settings import read_settings

if TYPE_CHECKING:
    from runner.report.traces.listener import EventsOf, Tracing, TurnsOf


def tracing(events_of: "EventsOf", turns_of: "TurnsOf", notify: Callable[[str], None]) -> "Tracing | None":
    """The variables may be meant for another program, so a fault in them is told, and stops no run."""
    try:
        if settings := read_settings():
            from runner.report.traces.listener import Tracing

            return Tracing(settings, events_of, turns_of, notify)
    except ImportError:
        notify('no traces are sent: the OTEL_* variables ask for them, and that needs `pip install ".[otel]"`')
    except InvalidError as error:
        notify(f"no traces are sent: {error}")
    return None
