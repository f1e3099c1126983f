"""Send finished spans to a collector. All runs of a process share one pipeline, whose queue is bounded."""

import asyncio
import logging
import sys
from collections.abc import Iterator, Sequence
from functools import cache

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter, SpanExporter, SpanExportResult

from runner.blocking import run_in_thread
from runner.errors import InvalidError
from runner.report.formatting import one_line
from runner.report.traces.settings import TraceSettings
from runner.secrets import SECRETS

_FLUSH_TIMEOUT = 2.0
_FLUSH_TIMEOUT_AFTER_FAILURE = 0.1
_MAX_REQUEST_CHARACTERS = 1_000_000
"""Keeps a request under the 4 MB that a gRPC server accepts by default."""
_MAX_WARNING_LENGTH = 300
_SDK_LOGGER = logging.getLogger("opentelemetry")


class _SdkLogHandler(logging.Handler):
    """Keeps the SDK's last warning. Without a handler, the SDK prints a line or a traceback for every retry."""

    last_warning = ""
    has_dropped_spans = False

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith("Queue full"):
            self.has_dropped_spans = True
        if record.name == "opentelemetry.util.re":  # Its message quotes the header, which may contain an API key.
            self.last_warning = "the headers must be written as `name=value,name=value`"
        else:
            self.last_warning = one_line(SECRETS.redact(record.getMessage()), _MAX_WARNING_LENGTH)


class _MonitoredExporter(SpanExporter):
    """Wraps an exporter to split large batches and to record failures."""

    def __init__(self, exporter: SpanExporter) -> None:
        self._exporter = exporter
        self.is_healthy = True
        """Whether the last export succeeded."""
        self.has_lost_spans = False
        """Whether any export has failed since the last flush."""

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        for batch in _split_by_size(spans):
            if self._exporter.export(batch) is not SpanExportResult.SUCCESS:
                self.record_failure()
                return SpanExportResult.FAILURE
        self.is_healthy = True
        return SpanExportResult.SUCCESS

    def record_failure(self) -> None:
        self.is_healthy = False
        self.has_lost_spans = True


def _split_by_size(spans: Sequence[ReadableSpan]) -> Iterator[Sequence[ReadableSpan]]:
    batch: list[ReadableSpan] = []
    batch_size = 0
    for span in spans:
        attributes = span.attributes or {}
        size = sum(len(value) for value in attributes.values() if isinstance(value, str))
        if batch_size and batch_size + size > _MAX_REQUEST_CHARACTERS:
            yield batch
            batch = []
            batch_size = 0
        batch.append(span)
        batch_size += size
    yield batch


class ExportPipeline:
    """Has its own tracer provider, because the global one belongs to the application that calls the runner."""

    def __init__(self, settings: TraceSettings) -> None:
        self._sdk_log = _SdkLogHandler(logging.WARNING)
        _SDK_LOGGER.addHandler(self._sdk_log)
        try:
            self._provider = TracerProvider(resource=_create_resource(), shutdown_on_exit=False)
            self._exporters = [_MonitoredExporter(_create_exporter(name)) for name in settings.exporters]
            for exporter in self._exporters:
                self._provider.add_span_processor(BatchSpanProcessor(exporter))
        except Exception as error:  # The SDK has no single exception class for an invalid variable.
            _SDK_LOGGER.removeHandler(self._sdk_log)
            if isinstance(error, ImportError):
                raise
            raise InvalidError(f"the OTEL_* variables cannot be used: {error}") from error
        self.tracer = self._provider.get_tracer("runner")
        self.setup_warning = self._sdk_log.last_warning
        """The SDK's warning about a variable that it ignored, or an empty string."""
        self._sdk_log.last_warning = ""

    async def flush(self) -> str | None:
        """Send the queued spans, and return a warning if some may be lost.

        After a timeout, sending continues in the background.
        """
        is_healthy = all(exporter.is_healthy for exporter in self._exporters)
        try:
            async with asyncio.timeout(_FLUSH_TIMEOUT if is_healthy else _FLUSH_TIMEOUT_AFTER_FAILURE):
                await run_in_thread(self._provider.force_flush)
        except TimeoutError:
            for exporter in self._exporters:
                exporter.record_failure()

        warning = self._describe_losses()
        self._sdk_log.has_dropped_spans = False
        for exporter in self._exporters:
            exporter.has_lost_spans = False
        return warning

    def _describe_losses(self) -> str | None:
        if any(exporter.has_lost_spans for exporter in self._exporters):
            cause = self._sdk_log.last_warning or "it did not respond in time"
            return (
                f"traces may not have reached the collector; check OTEL_EXPORTER_OTLP_ENDPOINT and _PROTOCOL ({cause})"
            )
        if self._sdk_log.has_dropped_spans:
            return "spans were created faster than the collector accepted them; increase OTEL_BSP_MAX_QUEUE_SIZE"
        return None


@cache
def get_pipeline(settings: TraceSettings) -> ExportPipeline:
    return ExportPipeline(settings)


def _create_resource() -> Resource:
    resource = Resource.create()
    if str(resource.attributes["service.name"]).startswith("unknown_service"):
        return resource.merge(Resource({"service.name": "runner"}))
    return resource


def _create_exporter(name: str) -> SpanExporter:
    if name == "console":
        return ConsoleSpanExporter(out=sys.stderr)
    if name == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc_exporter

        return grpc_exporter.OTLPSpanExporter()
    from opentelemetry.exporter.otlp.proto.http import trace_exporter as http_exporter

    return http_exporter.OTLPSpanExporter()
