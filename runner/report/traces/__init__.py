"""Export runs as OpenTelemetry traces. The library is imported only if the `OTEL_*` variables enable tracing."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from runner import log
from runner.errors import InvalidError
from runner.journal.store import Store
from runner.report.traces.settings import read_settings

if TYPE_CHECKING:
    from runner.report.traces.listener import TraceListener


def create_trace_listener(store: Store, notify: Callable[[str], None]) -> "TraceListener | None":
    """Return a listener that traces runs, or None if tracing is off or cannot be set up.

    The variables may be meant for another program, so an error in them is reported and does not stop the run.
    """
    try:
        settings = read_settings()
        if settings is None:
            return None
        from runner.report.traces.listener import TraceListener

        return TraceListener(settings, store, notify)
    except ImportError as error:
        log.debug("cannot import OpenTelemetry", exception=error)
        notify('no traces are sent: the OTEL_* variables enable tracing, which needs `pip install ".[otel]"`')
    except InvalidError as error:
        notify(f"no traces are sent: {error}")
    return None
