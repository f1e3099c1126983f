"""Measure how time and the journal grow with the size of a run. Each row compares a usual size with a larger one.

Runs use the Python API, against a server in this process. Times are medians of three.
"""

import argparse
import asyncio
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import median
from typing import Any

import aiohttp
from aiohttp import web

import runner

_REPEATS = 3
_TOOLS = """
def look(item: str) -> str:
    return item + " is in stock. " * 20

def echo(value: str) -> str:
    return value

def shout(pieces: int) -> None:
    for _ in range(pieces):
        print("x" * 99, end="")
"""
_AGENT = """
tools: {{look: {{python: ./tools.py:look, risk: {risk}}}}}
nodes: {{agent: {{prompt: "steps {steps}", tools: [look], max_steps: 5000}}}}
"""
Row = tuple[str, str, str, float, float]
"""The work, its two figures, their ratio, and the highest ratio that meets the target."""


class Model:
    """Calls `look` as often as the prompt says, streams as many pieces as it says, or else replies with 1 KB."""

    def __init__(self) -> None:
        self.steps = 0

    async def reply(self, request: web.Request) -> web.StreamResponse:
        body = await request.read()  # It is not parsed, so that the server's time does not hide the client's.
        command, _, number = body[:200].partition(b'"content": "')[2].partition(b'"')[0].partition(b" ")
        if command == b"stream":
            piece = {"choices": [{"delta": {"content": "word ", "reasoning_content": "think "}}]}
            end = {"choices": [{"delta": {}, "finish_reason": "stop"}]}
            return web.Response(text=f"data: {json.dumps(piece)}\n\n" * int(number) + f"data: {json.dumps(end)}\n\n")
        message: dict[str, Any] = {"role": "assistant", "content": random.randbytes(512).hex()}
        if command == b"steps" and self.steps < int(number):
            self.steps += 1
            function = {"name": "look", "arguments": json.dumps({"item": str(self.steps)})}
            message = {"role": "assistant", "tool_calls": [{"id": f"c{self.steps}", "function": function}]}
        else:
            self.steps = 0
        usage = {"prompt_tokens": 10, "completion_tokens": 10}
        return web.json_response({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage})


@asynccontextmanager
async def serve_model() -> AsyncIterator[None]:
    app = web.Application(client_max_size=2**30)
    app.router.add_post("/chat/completions", Model().reply)
    server = web.AppRunner(app)
    await server.setup()
    await web.TCPSite(server, "127.0.0.1", 0).start()
    os.environ.update(RUNNER_MODEL="openai/growth", OPENAI_BASE_URL=f"http://127.0.0.1:{server.addresses[0][1]}")
    try:
        yield
    finally:
        await server.cleanup()


async def start(workflow: str, status: str = "done", **inputs: object) -> runner.Result:
    """Run a workflow with a new journal."""
    os.environ["RUNNER_HOME"] = tempfile.mkdtemp(dir=".")
    Path("flow.yaml").write_text(workflow)
    result = await runner.arun("flow.yaml", inputs)
    if result.status != status:
        raise SystemExit(f"The benchmark is invalid: a run ended as {result.status}: {result.error}")
    return result


def journal_megabytes() -> float:
    return sum(file.stat().st_size for file in Path(os.environ["RUNNER_HOME"]).glob("journal.db*")) / 1e6


async def time_median(work: Callable[[], Awaitable[object]]) -> float:
    times = []
    for _ in range(_REPEATS):
        started_at = time.perf_counter()
        await work()
        times.append(time.perf_counter() - started_at)
    return median(times)


async def run_bare_agent(steps: int) -> None:
    messages: list[Any] = [{"role": "user", "content": f"steps {steps}"}]
    async with aiohttp.ClientSession() as session:
        while True:
            url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
            async with session.post(url, json={"model": "growth", "messages": messages}) as response:
                message = (await response.json())["choices"][0]["message"]
            if "tool_calls" not in message:
                return
            call = message["tool_calls"][0]
            result = json.loads(call["function"]["arguments"])["item"] + " is in stock. " * 20
            messages += [message, {"role": "tool", "content": result, "tool_call_id": call["id"]}]


async def measure_agent() -> Row:
    ours = await time_median(lambda: start(_AGENT.format(risk="read", steps=1000)))
    bare = await time_median(lambda: run_bare_agent(1000))
    return "an agent of 1,000 steps, against a bare client", f"{bare:.2f} s", f"{ours:.2f} s", ours / bare, 2


async def measure_asks() -> Row:
    async def time_decision(count: int) -> float:
        over = f'over: "range({count}) | list", max: {count}'
        paused = await start(f'nodes: {{all: {{for_each: {{{over}, nodes: {{q: {{ask: "Go?"}}}}}}}}}}', "paused")
        waiting = iter(paused.pending)
        return await time_median(lambda: runner.aresume(runner.approve(next(waiting).id)))

    small = await time_decision(200)
    large = await time_decision(2000)
    return "one decision among 200 and 2,000 `ask`s", f"{small:.2f} s", f"{large:.2f} s", large / small, 11


async def measure_approvals() -> Row:
    async def measure(steps: int) -> float:
        result = await start(_AGENT.format(risk="write", steps=steps), "paused")
        while result.status == "paused":
            result = await runner.aresume(runner.approve(result.pending[0].id))
        return journal_megabytes()

    small = await measure(20)
    large = await measure(200)
    return "an agent with 20 and 200 approvals", f"{small:.2f} MB", f"{large:.2f} MB", large / small, 11


async def measure_chat() -> Row:
    async def measure(turns: int) -> float:
        await start(f"nodes: {{chat: {{loop: {{max: {turns}, nodes: {{turn: {{prompt: continue, history: h}}}}}}}}}}")
        return journal_megabytes()

    small = await measure(100)
    large = await measure(400)
    return "a chat that repeats a message, 100 and 400 turns", f"{small:.2f} MB", f"{large:.2f} MB", large / small, 4.4


async def measure_value() -> Row:
    workflow = """
    inputs: {value: string}
    tools: {echo: {python: ./tools.py:echo, risk: read}}
    nodes: {a: {tool: echo, args: {value: "{{ inputs.value }}"}}, b: {value: "{{ a }}"}}
    """
    await start(workflow, value=random.randbytes(5_000_000).hex())
    size = journal_megabytes()
    return "a 10 MB value through a tool, and the journal", "10 MB", f"{size:.2f} MB", size / 10, 1.1


async def measure_document() -> Row:
    workflow = """
    inputs: {text: string}
    nodes:
      all: {for_each: {over: range(200) | list, nodes: {a: {prompt: "{{ item }}: {{ inputs.text }} {{ item }}"}}}}
    """
    await start(workflow, text=random.randbytes(250_000).hex())
    size = journal_megabytes()
    return "a 500 KB document in 200 prompts, and the journal", "0.5 MB", f"{size:.2f} MB", size / 0.5, 6


async def measure_printing() -> Row:
    async def time_command(pieces: int) -> float:
        tool = "{python: ./tools.py:shout, risk: read}"
        Path("flow.yaml").write_text(f"tools: {{t: {tool}}}\nnodes: {{a: {{tool: t, args: {{pieces: {pieces}}}}}}}")

        async def run() -> None:
            command = [sys.executable, "-m", "runner", "run", "flow.yaml"]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

        return await time_median(run)

    os.environ["RUNNER_HOME"] = tempfile.mkdtemp(dir=".")
    small = await time_command(10_000)
    large = await time_command(100_000)
    return "a tool that prints 1 MB and 10 MB, with start-up", f"{small:.2f} s", f"{large:.2f} s", large / small, 11


async def measure_stream() -> Row:
    small = await time_median(lambda: start("nodes: {a: {prompt: stream 10000}}"))
    large = await time_median(lambda: start("nodes: {a: {prompt: stream 100000}}"))
    return "a streamed reply of 10,000 and 100,000 pieces", f"{small:.2f} s", f"{large:.2f} s", large / small, 11


MEASUREMENTS = {
    "agent": measure_agent,
    "asks": measure_asks,
    "approvals": measure_approvals,
    "chat": measure_chat,
    "value": measure_value,
    "document": measure_document,
    "printing": measure_printing,
    "stream": measure_stream,
}


async def measure_all(names: list[str]) -> None:
    Path("tools.py").write_text(_TOOLS)
    print("| Work | From | To | Ratio | At most | Result |\n|---|---|---|---|---|---|")
    async with serve_model():
        for name in names:
            work, first, second, ratio, limit = await MEASUREMENTS[name]()
            result = "met" if ratio <= limit else "**missed**"
            print(f"| {work} | {first} | {second} | {ratio:.2f} | {limit:g} | {result} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MEASUREMENTS, default=list(MEASUREMENTS), metavar="NAME")
    names = parser.parse_args().only
    os.environ.pop("RUNNER_JOURNAL", None)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        asyncio.run(measure_all(names))


if __name__ == "__main__":
    main()
