"""A loopback server with scripted answers, and one reply in the wire formats of OpenAI, Anthropic and Gemini."""

import asyncio
import json
import os
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from runner.messages import Message
from runner.models.protocol import ModelError, Request, ToolDefinition

QUESTION = Message("user", "How much?")
ASK = Request((QUESTION,))
PRODUCT = {
    "type": "object",
    "properties": {"product": {"type": "string"}},
    "required": ["product"],
    "additionalProperties": False,
}
PRICE = ToolDefinition("price", "Look up a price.", PRODUCT)
CALLS = [("price", {"product": "pen"}), ("price", {"product": "잉크"})]

plain_and_streamed = pytest.mark.parametrize("streamed", [False, True], ids=["plain", "streamed"])


@dataclass
class Answer:
    blocks: list
    """Bytes, each sent as a chunk of its own. A number is a pause in seconds, and None drops the connection."""
    status: int = 200
    headers: dict = field(default_factory=lambda: {"Content-Type": "application/json"})


HANG_UP = Answer([], status=0)


@dataclass
class Seen:
    path: str
    headers: dict
    body: dict


class Provider(ThreadingHTTPServer):
    """Gives its answers in order, and then repeats the last. An answer may be a function of the request."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen, self.answers = [], []

    def script(self, *answers):
        self.answers = list(answers)

    @property
    def body(self):
        return self.seen[-1].body

    def handle_error(self, request, client_address):
        """Clients that leave early are part of several tests."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        seen = Seen(self.path, self.headers, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        answers = self.server.answers
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        self.server.seen.append(seen)
        answer = answer(seen) if callable(answer) else answer
        self.close_connection = answer is HANG_UP or None in answer.blocks
        if answer is not HANG_UP:
            self._send(answer)

    def _send(self, answer):
        self.send_response(answer.status)
        for name, value in {"Transfer-Encoding": "chunked", **answer.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        for block in [*answer.blocks, b""]:
            if block is None:
                return
            if isinstance(block, bytes):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(block), block))
            else:
                time.sleep(block)


@contextmanager
def serving(tls=None):
    with Provider() as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.url = server.url.replace("http:", "https:")
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def closed_url():
    """The address of a server that has stopped."""
    with Provider() as server:
        return server.url


def exchange(backend, model, request=ASK, on_text=None):
    async def once():
        try:
            await backend.prepare(model)
            return await backend.send(model, request, on_text)
        finally:
            await backend.close()

    return asyncio.run(once())


def plain(body, status=200, **headers):
    text = body if isinstance(body, str) else json.dumps(body)
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Answer([text.encode()] if text else [], status, {"Content-Type": "application/json", **headers})


def raw_stream(*blocks):
    return Answer(list(blocks), headers={"Content-Type": "text/event-stream"})


def event(data):
    name = f"event: {data['type']}\n" if isinstance(data, dict) and "type" in data else ""
    return f"{name}data: {data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)}\n\n".encode()


def stream(*events):
    return raw_stream(*(data and event(data) for data in events))


def _halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


_HEAD = {"id": "chatcmpl-1", "created": 1, "model": "fake"}
_USAGE = {
    "prompt_tokens": 30,
    "completion_tokens": 7,
    "total_tokens": 37,
    "prompt_tokens_details": {"cached_tokens": 20},
}


def completion(message, finish="stop", usage=_USAGE):
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
    return {**_HEAD, "object": "chat.completion", "choices": [choice], **({"usage": usage} if usage else {})}


def chunk(finish=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {**_HEAD, "object": "chat.completion.chunk", "choices": [choice]}


def openai(text="", calls=(), finish=None, **fields):
    """Like the other two, it reports 30 tokens in, 20 of them cached, and 7 out. A call is a name and arguments."""
    finish = finish or ("tool_calls" if calls else "stop")

    def call(number, name, arguments):
        return {"id": f"call_{number}", "type": "function", "function": {"name": name, "arguments": arguments}}

    def answer(seen):
        if not seen.body.get("stream"):
            made = [call(i, name, json.dumps(arguments)) for i, (name, arguments) in enumerate(calls)]
            return plain(completion({"content": text or None, "tool_calls": made or None, **fields}, finish))
        chunks = [chunk(role="assistant", content="")]
        chunks += [
            chunk(**{key: half}) for key, value in {**fields, "content": text}.items() for half in _halves(value)
        ]
        for i, (name, arguments) in enumerate(calls):
            pieces = [call(i, name, ""), *({"function": {"arguments": h}} for h in _halves(json.dumps(arguments)))]
            chunks += [chunk(tool_calls=[{"index": i, **piece}]) for piece in pieces]
        chunks.append(chunk(finish))
        if seen.body.get("stream_options") == {"include_usage": True}:
            chunks.append({**chunk(), "choices": [], "usage": _USAGE})
        return stream(*chunks, "[DONE]")

    return answer


def responses(text="", calls=(), reasoning=(), **fields):
    """OpenAI's Responses API. `fields` replace those of the response, such as its `status`."""
    items = [*reasoning, *([output_message(text)] if text else [])]
    for i, (name, arguments) in enumerate(calls):
        call = {"id": f"fc_{i}", "call_id": f"call_{i}", "name": name, "arguments": json.dumps(arguments)}
        items.append({"type": "function_call", **call})
    usage = {"input_tokens": 30, "output_tokens": 7, "total_tokens": 37}
    usage |= {"input_tokens_details": {"cached_tokens": 20}, "output_tokens_details": {"reasoning_tokens": 3}}
    response = {"id": "resp_1", "object": "response", "model": "fake", "status": "completed", "error": None}
    response |= {"output": items, "usage": usage, **fields}
    return lambda seen: stream(*responses_events(response)) if seen.body.get("stream") else plain(response)


def output_message(text, **fields):
    head = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
    return {**head, "content": [{"type": "output_text", "text": text, "annotations": []}], **fields}


def responses_events(response):
    started = response | {"status": "in_progress", "output": [], "usage": None, "error": None}
    events = [{"type": "response.created", "response": started}]
    for index, item in enumerate(response["output"]):
        empty = {key: type(item[key])() for key in item.keys() & {"content", "arguments"}}
        events.append({"type": "response.output_item.added", "output_index": index, "item": item | empty})
        place = {"output_index": index, "item_id": item.get("id")}
        for half in _halves(item.get("arguments", "")):
            events.append({"type": "response.function_call_arguments.delta", **place, "delta": half})
        for number, part in enumerate(item.get("content", ())):
            if part["type"] == "output_text":
                place |= {"content_index": number, "logprobs": []}
                events.append({"type": "response.content_part.added", **place, "part": part | {"text": ""}})
                events += [{"type": "response.output_text.delta", **place, "delta": h} for h in _halves(part["text"])]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": f"response.{response['status']}", "response": response})
    return [{**event, "sequence_number": number} for number, event in enumerate(events)]


def anthropic(text="", calls=(), finish=None, thinking=()):
    blocks = [*thinking, *([{"type": "text", "text": text}] if text else [])]
    blocks += [{"type": "tool_use", "id": f"toolu_{i}", "name": n, "input": a} for i, (n, a) in enumerate(calls)]
    finish = finish or ("tool_use" if calls else "end_turn")

    def answer(seen):
        if seen.body.get("stream"):
            return stream(*anthropic_events(blocks, finish))
        return plain(_anthropic_message(blocks, finish, 7))

    return answer


def _anthropic_message(blocks, finish, made):
    usage = {"input_tokens": 10, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 0, "output_tokens": made}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-haiku-4-5"}
    return {**head, "content": blocks, "stop_reason": finish, "stop_sequence": None, "usage": usage}


def anthropic_events(blocks, finish):
    events = [{"type": "message_start", "message": _anthropic_message([], None, 1)}, {"type": "ping"}]
    for index, block in enumerate(blocks):
        empty = {key: {} if key == "input" else "" for key in block.keys() & {"text", "thinking", "signature", "input"}}
        deltas = [{"type": f"{k}_delta", k: half} for k in ("text", "thinking") for half in _halves(block.get(k, ""))]
        if "signature" in block:
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        if "input" in block:
            deltas += [{"type": "input_json_delta", "partial_json": h} for h in _halves(json.dumps(block["input"]))]
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    end = {"type": "message_delta", "delta": {"stop_reason": finish}, "usage": {"output_tokens": 7}}
    return [*events, end, {"type": "message_stop"}]


def gemini(text="", calls=(), finish="STOP", signature=None):
    """Gemini signs the first call, or else the last part."""
    parts = [{"text": half} for half in _halves(text)]
    parts += [{"functionCall": {"name": name, "args": arguments}} for name, arguments in calls]
    if signature:
        parts[-len(calls) or -1]["thoughtSignature"] = signature

    def answer(seen):
        if "streamGenerateContent" not in seen.path:
            return plain(gemini_response(parts, finish))
        return stream(*(gemini_response([part]) for part in parts[:-1]), gemini_response(parts[-1:], finish))

    return answer


def gemini_response(parts, finish=None):
    candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
    usage = {"promptTokenCount": 30, "totalTokenCount": 30}
    if finish:
        candidate["finishReason"] = finish
        usage |= {"cachedContentTokenCount": 20, "candidatesTokenCount": 4, "thoughtsTokenCount": 3}
        usage["totalTokenCount"] = 37
    return {"candidates": [candidate], "usageMetadata": usage, "responseId": "r1"}


def heard(backend, model, request, streamed):
    pieces = []
    reply = exchange(backend, model, request, pieces.append if streamed else None)
    assert "".join(pieces) == (reply.message.content if streamed else "")
    return reply


def follow_up(reply):
    """The request after `reply`. As in the gateway, each call has an id by then."""
    calls = tuple(replace(call, id=call.id or f"own_{i}") for i, call in enumerate(reply.calls))
    results = [Message("tool", f"{i} dollars", call_id=call.id) for i, call in enumerate(calls)]
    return Request((QUESTION, replace(reply, calls=calls), *(results or [QUESTION])), (PRICE,))


def parsed_calls(reply):
    return [(call.name, json.loads(call.arguments)) for call in reply.message.calls]


def clear_provider_variables(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)


def failure(ask, *args, **settings):
    with pytest.raises(ModelError) as caught:
        ask(*args, **settings)
    assert "\n" not in str(caught.value)
    return caught.value
