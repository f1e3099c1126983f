"""The way from finished spans to a collector. All runs of a process share it, and its queue is bounded."""

import asyncio
import logging
import sys
from collections.abc import Iterator, Sequence
from functools import cache

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

from runner.blocking import run_in_thread
from runner.errors import InvalidError
from runner.report.formatting import one_line
from runner.report.traces.settings import Settings
from runner.secrets import SECRETS

_PATIENCE = 2.0
"""Seconds to wait for a collector at the end."""
_PATIENCE_AFTER_FAILURE = 0.1
_REQUEST_CHARACTERS = 1_000_000
"""Keeps a request under the 4 MB that a gRPC server takes by default."""


class _Complaints(logging.Handler):
    """Keeps the SDK's last warning, in place of a line or a traceback for each retry."""

    last = ""
    dropped = False

    def emit(self, record: logging.LogRecord) -> None:
        self.dropped |= str(record.msg).startswith("Queue full")
        if record.name == "opentelemetry.util.re":  # which would quote a key
            self.last = "the headers have to be written as `name=value,name=value`"
        else:
            self.last = one_line(SECRETS.redact(record.getMessage()), 300)


class _Watched(SpanExporter):
    def __init__(self, inner: SpanExporter) -> None:
        self.inner = inner
        self.works = True
        self.lost = False

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        self.works = all(self.inner.export(part) is SpanExportResult.SUCCESS for part in _parts(spans))
        self.lost |= not self.works
        return SpanExportResult.SUCCESS if self.works else SpanExportResult.FAILURE


def _parts(spans: Sequence[ReadableSpan]) -> Iterator[Sequence[ReadableSpan]]:
    start = total = 0
    for index, span in enumerate(spans):
        size = sum(len(value) for value in (span.attributes or {}).values() if isinstance(value, str))
        if total and total + size > _REQUEST_CHARACTERS:
            yield spans[start:index]
            start, total = index, 0
        total += size
    yield spans[start:]


class Pipeline:
    """Has a provider of its own, and leaves the global one to the program that may be calling the runner."""

    def __init__(self, settings: Settings) -> None:
        self._complaints = _Complaints(logging.WARNING)
        logging.getLogger("opentelemetry").addHandler(self._complaints)
        try:
            self._provider = TracerProvider(resource=_resource(), shutdown_on_exit=False)
            self._exporters = [_Watched(_exporter(name)) for name in settings.exporters]
            for exporter in self._exporters:
                self._provider.add_span_processor(BatchSpanProcessor(exporter))
        except Exception as error:  # the SDK has no one class for a faulty variable
            logging.getLogger("opentelemetry").removeHandler(self._complaints)
            if isinstance(error, ImportError):
                raise
            raise InvalidError(f"the OTEL_* variables cannot be used: {error}") from None
        self.tracer = self._provider.get_tracer("runner")
        self.warning, self._complaints.last = self._complaints.last, ""
        """About a variable that the SDK passed over."""

    async def flush(self) -> str | None:
        """Sends what is queued, and says why spans may be lost. What takes too long goes on in the background."""
        works = all(exporter.works for exporter in self._exporters)
        try:
            async with asyncio.timeout(_PATIENCE if works else _PATIENCE_AFTER_FAILURE):
                await run_in_thread(self._provider.force_flush)
        except TimeoutError:
            for exporter in self._exporters:
                exporter.works, exporter.lost = False, True
        lost, dropped = any(exporter.lost for exporter in self._exporters), self._complaints.dropped
        self._complaints.dropped = False
        for exporter in self._exporters:
            exporter.lost = False
        if lost:
            cause = self._complaints.last or "it does not answer in time"
            return (
                f"traces may not have reached the collector; check OTEL_EXPORTER_OTLP_ENDPOINT and _PROTOCOL ({cause})"
            )
        return "spans came faster than the collector took them; raise OTEL_BSP_MAX_QUEUE_SIZE" if dropped else None


pipeline_for = cache(Pipeline)


def _resource() -> Resource:
    resource = Resource.create()
    named = not str(resource.attributes["service.name"]).startswith("unknown_service")
    return resource if named else resource.merge(Resource({"service.name": "runner"}))


def _exporter(name: str) -> SpanExporter:
    if name == "console":
        from opentelemetry.sdk.trace.export import ConsoleSpanExporter

        return ConsoleSpanExporter(out=sys.stderr)
    if name == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as OverGrpc

        return OverGrpc()
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    return OTLPSpanExporter()
