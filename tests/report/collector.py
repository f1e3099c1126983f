"""OTLP receivers on loopback, which decode what they get with the protocol's own messages."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as messages
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service


def attributes(holder):
    def plain(value):
        kind = value.WhichOneof("value")
        return [plain(item) for item in value.array_value.values] if kind == "array_value" else getattr(value, kind)

    return {pair.key: plain(pair.value) for pair in holder.attributes}


@dataclass
class Span:
    raw: object

    def __getitem__(self, key):
        return attributes(self.raw).get(key)

    @property
    def label(self):
        assert (self.raw.status.code == self.raw.status.STATUS_CODE_ERROR) == bool(self["error.type"])
        return self.raw.name + (f" ({self['runner.status']})" if self["runner.status"] not in ("ok", "done") else "")


class Collector(service.TraceServiceServicer):
    def __init__(self):
        self.url, self.requests, self.headers = "", [], {}

    def Export(self, request, context):
        self.requests.append(request)
        self.headers = dict(context.invocation_metadata())
        return messages.ExportTraceServiceResponse()

    @property
    def resource(self):
        return attributes(self.requests[-1].resource_spans[0].resource)

    @property
    def spans(self):
        scopes = (scope for request in self.requests for part in request.resource_spans for scope in part.scope_spans)
        return sorted((Span(s) for scope in scopes for s in scope.spans), key=lambda s: s.raw.start_time_unix_nano)

    def named(self, start):
        return [span for span in self.spans if span.raw.name.startswith(start)]

    def outline(self):
        """List every span, indented under its parent. Each must be in its parent's trace and time range."""
        spans = self.spans

        def lines(span, depth):
            yield "  " * depth + span.label
            for child in spans:
                if child.raw.parent_span_id == span.raw.span_id:
                    assert child.raw.trace_id == span.raw.trace_id
                    assert span.raw.start_time_unix_nano <= child.raw.start_time_unix_nano
                    assert child.raw.start_time_unix_nano <= child.raw.end_time_unix_nano <= span.raw.end_time_unix_nano
                    yield from lines(child, depth + 1)

        found = [line for span in spans if not span.raw.parent_span_id for line in lines(span, 0)]
        assert len(found) == len(spans)
        return found


@contextmanager
def over_http():
    collector = Collector()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if known := self.path == "/v1/traces":
                collector.requests.append(messages.ExportTraceServiceRequest.FromString(body))
                collector.headers = {name.lower(): value for name, value in self.headers.items()}
            self.send_response(200 if known else 404)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        collector.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield collector
        finally:
            server.shutdown()


@contextmanager
def over_grpc():
    collector, server = Collector(), grpc.server(ThreadPoolExecutor(1))
    service.add_TraceServiceServicer_to_server(collector, server)
    collector.url = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        yield collector
    finally:
        server.stop(0).wait()
