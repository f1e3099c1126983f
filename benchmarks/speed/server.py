"""A mock model on a loopback server. It speaks each API that the runner calls directly, and times each request.

It parses HTTP by hand, because a framework's own time would count towards each step.
"""

import asyncio
import json
import re
import time
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass
from typing import Any

_CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
_RESPONSE_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
_TEAM_PLAN = json.dumps({"queries": ["Brightwell business", "Brightwell news", "Brightwell revenue", "lithium"]})


@dataclass(slots=True)
class Call:
    path: str
    body: dict[str, Any]
    received_at: float
    answered_at: float = 0

    @property
    def messages(self) -> list[dict[str, Any]]:
        messages: list[dict[str, Any]] = self.body.get("messages") or self.body.get("input") or self.body["contents"]
        return messages


def compute_reply(prompt: str) -> str:
    """Derive the reply from the prompt, so that a program cannot make its next request without reading it."""
    return f"reply-{zlib.crc32(prompt.encode()):08x}"


def get_message_text(message: dict[str, Any]) -> str:
    content = message.get("content") or message["parts"]
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


class Server:
    def __init__(self) -> None:
        self.url = ""
        self.delay = 0.0
        self.calls: list[Call] = []

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                length = _CONTENT_LENGTH.search(head)
                if length is None:
                    return
                content = await reader.readexactly(int(length[1]))
                received_at = time.monotonic()
                path = head.split(b" ")[1].decode()
                call = Call(path, json.loads(content), received_at)
                self.calls.append(call)
                response = json.dumps(_build_response(call)).encode()
                if self.delay:
                    await asyncio.sleep(received_at + self.delay - time.monotonic())
                call.answered_at = time.monotonic()
                writer.write(_RESPONSE_HEAD % len(response) + response)


def _build_response(call: Call) -> dict[str, Any]:
    text = _TEAM_PLAN if "response_format" in call.body else compute_reply(get_message_text(call.messages[-1]))
    if call.path.endswith(":generateContent"):
        candidate = {"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP"}
        return {"candidates": [candidate], "usageMetadata": {"promptTokenCount": 12, "candidatesTokenCount": 5}}
    head = {"id": f"reply-{time.monotonic_ns()}", "model": call.body["model"]}
    if call.path.endswith("/responses"):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        return head | {"status": "completed", "output": [item], "usage": {"input_tokens": 12, "output_tokens": 5}}
    if call.path.endswith("/messages"):
        message = {"type": "message", "role": "assistant", "content": [{"type": "text", "text": text}]}
        return head | message | {"stop_reason": "end_turn", "usage": {"input_tokens": 12, "output_tokens": 5}}
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 12, "completion_tokens": 5, "total_tokens": 17}
    return head | {"object": "chat.completion", "created": 1, "choices": [choice], "usage": usage}


@asynccontextmanager
async def start_server() -> AsyncIterator[Server]:
    server = Server()
    async with await asyncio.start_server(server.serve, "127.0.0.1", 0, backlog=1024) as listener:
        server.url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        yield server
