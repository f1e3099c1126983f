"""Opens one tool from a real file, as the gateway does."""

import asyncio
import importlib
import json
import socket
import subprocess
import sys
import time
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path

import pytest

from runner.language.loader import load
from runner.tools.protocol import ToolContext, ToolError, ToolResult

REFUSED = {"started": False, "in_doubt": False, "transient": False}
NOT_STARTED = {"started": False, "in_doubt": False, "transient": True}
IN_DOUBT = {"started": True, "in_doubt": True, "transient": True}


class Opened:
    def __init__(self, actions, scope, notices):
        self.actions = {action.name: action for action in actions}
        self.scope = scope
        self.notices = notices

    async def __call__(self, part=None, /, **args):
        result = await self.actions[f"it.{part}" if part else "it"].call({**self.scope, "args": args})
        return result.value if isinstance(result, ToolResult) else result

    async def failure(self, part=None, /, **args):
        with pytest.raises(ToolError) as caught:
            await self(part, **args)
        return caught.value


@asynccontextmanager
async def opened(folder, tool, *, params=(), inputs=None, env=None):
    tool = {"params": dict.fromkeys(params, "any"), **tool} if params else tool
    workflow = {"tools": {"it": tool}, "nodes": {"nothing": {"value": 1}}}
    workflow |= {"inputs": dict.fromkeys(inputs, "string")} if inputs else {}
    (folder / "flow.yaml").write_text(json.dumps(workflow, ensure_ascii=False), encoding="utf-8")
    spec = load(folder / "flow.yaml").workflow.tools["it"]
    scope, notices = {"inputs": inputs or {}, "env": env or {}}, []
    async with AsyncExitStack() as exits:
        kind = importlib.import_module(f"runner.tools.kinds.{spec.kind}")
        actions = await kind.open_tools("it", spec, ToolContext(folder, folder, exits, notices.append), scope)
        yield Opened(actions, scope, notices)


def call(folder, tool, *, inputs=None, env=None, **args):
    async def once():
        async with opened(folder, tool, params=args, inputs=inputs, env=env) as it:
            return await it(**args)

    return asyncio.run(once())


def failure(folder, tool, **more):
    with pytest.raises(ToolError) as caught:
        call(folder, tool, **more)
    return caught.value


def flags(error):
    return {"started": error.started, "in_doubt": error.in_doubt, "transient": error.transient}


@contextmanager
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return found


async def until(condition):
    return await asyncio.to_thread(wait_until, condition)


def pids_in(file):
    return [int(word) for word in file.read_text().split()] if file.exists() else []


def is_running(pid):
    if Path("/proc/self").exists():
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
        except OSError:
            return False
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return state[:1] not in ("", "Z")


def wait_for_end_of(pids):
    assert pids
    wait_until(lambda: not any(map(is_running, pids)), seconds=5)


def start_runner(folder, tool, part="", **options):
    """Makes the call in a process of its own, which a test can kill."""
    words = [sys.executable, "-m", "tests.tools.kinds", folder, json.dumps(tool), part]
    return subprocess.Popen(words, cwd=Path(__file__).parents[2], **options)


async def main(folder, tool, part):
    async with opened(Path(folder), json.loads(tool)) as it:
        try:
            print(await it(part))
        except ToolError as error:
            print(error)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
