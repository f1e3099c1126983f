"""The model: a loopback server in the formats of OpenAI and Anthropic, which notes when each request came and left.

It reads HTTP by hand, since a framework's own time would count towards each step.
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

_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
_PLAN = json.dumps({"queries": ["Brightwell business", "Brightwell news", "Brightwell revenue", "lithium"]})


@dataclass(slots=True)
class Call:
    body: dict[str, Any]
    came: float
    left: float = 0


def reply_to(prompt: str) -> str:
    """It follows from the prompt, so a program cannot make its next request without having read it."""
    return f"reply-{zlib.crc32(prompt.encode()):08x}"


def text_of(message: dict[str, Any]) -> str:
    content = message["content"]
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


class Server:
    def __init__(self) -> None:
        self.url = ""
        self.delay = 0.0
        self.calls: list[Call] = []

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
            while length := _LENGTH.search(head := await reader.readuntil(b"\r\n\r\n")):
                content = await reader.readexactly(int(length[1]))
                came = time.monotonic()
                self.calls.append(call := Call(json.loads(content), came))
                answer = json.dumps(_answer(call.body, anthropic=b"/messages" in head.split(b" ")[1])).encode()
                if self.delay:
                    await asyncio.sleep(came + self.delay - time.monotonic())
                call.left = time.monotonic()
                writer.write(_HEAD % len(answer) + answer)


def _answer(body: dict[str, Any], *, anthropic: bool) -> dict[str, Any]:
    text = _PLAN if "response_format" in body else reply_to(text_of(body["messages"][-1]))
    head = {"id": f"reply-{time.monotonic_ns()}", "model": body["model"]}
    if anthropic:
        message = {"type": "message", "role": "assistant", "content": [{"type": "text", "text": text}]}
        return head | message | {"stop_reason": "end_turn", "usage": {"input_tokens": 12, "output_tokens": 5}}
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 12, "completion_tokens": 5, "total_tokens": 17}
    return head | {"object": "chat.completion", "created": 1, "choices": [choice], "usage": usage}


@asynccontextmanager
async def serving() -> AsyncIterator[Server]:
    server = Server()
    async with await asyncio.start_server(server.serve, "127.0.0.1", 0, backlog=1024) as listener:
        server.url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        yield server
