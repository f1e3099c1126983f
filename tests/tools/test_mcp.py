import asyncio
import socket
import subprocess
import sys
import time
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

import pytest

from tests.fork_server import FORK_SERVER
from tests.tools.kinds import (
    IN_DOUBT,
    NOT_STARTED,
    REFUSED,
    closed_port,
    failure,
    flags,
    opened,
    pids_in,
    start_runner,
    until,
    wait_for_end_of,
    wait_until,
)

SERVER = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]
STDIO = {"mcp": {"command": SERVER, "env": {"GIVEN": 1}}}


def remote(port, key="sesame"):
    return {"mcp": {"url": f"http://127.0.0.1:{port}/mcp?token=secret", "headers": {"X-Key": key}}}


def serve_http(listener, folder):
    from tests.tools import mcp_server  # Only in the child, because it configures the root logger.

    mcp_server.serve_http(listener, folder)


@contextmanager
def serving(folder, port=0):
    with socket.create_server(("127.0.0.1", port)) as listener:
        port = listener.getsockname()[1]
        process = FORK_SERVER.Process(target=serve_http, args=(listener, folder))
        process.start()
    try:
        yield port
    finally:
        process.kill()
        process.join()


@pytest.fixture(params=["stdio", "http", "legacy"])
def tool(request, tmp_path):
    if request.param == "stdio":
        yield STDIO
        return
    (tmp_path / request.param).touch()
    with serving(tmp_path) as port:
        yield remote(port)


def test_tools_and_their_results(tmp_path, tool):
    async def scenario():
        async with opened(tmp_path, tool) as it:
            add = it.actions["it.add"]
            assert (add.description, add.params["required"]) == ("Adds two numbers.", ["a", "b"])
            assert (add.returns["type"], "Item" in it.actions["it.items"].returns["$defs"]) == ("integer", True)
            assert add.instructions == "Prices are in won."
            risks = [action.least_risk for action in it.actions.values()]
            assert risks == ["safe", "write", "destructive", *["safe"] * 6]
            assert await asyncio.gather(*(it("add", a=n, b=1) for n in range(5))) == [1, 2, 3, 4, 5]
            assert await it("items") == [{"name": "펜"}]
            assert await it("verdict") == {"result": "fine"}
            assert await it("letters", count=2_000_000) == "x" * 2_000_000
            error = await it.failure("refuse")
            assert ("out of stock" in str(error), error.started, error.in_doubt) == (True, True, False)
            error = await it.failure("letters", count=21_000_000)
            assert ("20 MB" in str(error), error.in_doubt, error.transient) == (True, True, False)
            assert await it("add", a=1, b=1) == 2
            assert flags(await it.failure("die")) == IN_DOUBT

    asyncio.run(scenario())


def test_server_gets_only_its_own_variables_and_is_closed_from_any_task(tmp_path, monkeypatch):
    async def scenario():
        exits, tool = AsyncExitStack(), STDIO | {"only": ["process_info"], "risks": {"ad": "read"}}
        it = await asyncio.create_task(exits.enter_async_context(opened(tmp_path, tool)))
        found = await asyncio.create_task(it("process_info"))
        await asyncio.create_task(exits.aclose())
        wait_for_end_of([found.pop("pid")])
        assert found == {"cwd": str(tmp_path), "GIVEN": "1", "PRIVATE": None}
        assert (list(it.actions), "no tool `ad`" in it.notices[0]) == (["it.process_info"], True)

    monkeypatch.setenv("PRIVATE", "mine")
    asyncio.run(scenario())


def test_unknown_name_in_only(tmp_path):
    error = failure(tmp_path, STDIO | {"only": ["ad"]})
    assert flags(error) == REFUSED
    assert "no tool `ad`" in str(error) and "`await_file`" in str(error)


def test_server_that_does_not_come_up(tmp_path):
    assert flags(failure(tmp_path, {"mcp": {"command": ["./absent"]}})) == REFUSED
    error = failure(tmp_path, {"mcp": {"command": ["sh", "-c", "echo no key >&2; exit 2"]}})
    assert (flags(error), "exited with code 2 (no key)" in str(error)) == (NOT_STARTED, True)
    error = failure(tmp_path, {"mcp": {"command": ["sh", "-c", "exec >&-; sleep 60"]}})
    assert (flags(error), "closed its output" in str(error)) == (NOT_STARTED, True)
    with closed_port() as port:
        error = failure(tmp_path, remote(port))
    assert (flags(error), "cannot be reached" in str(error), "secret" in str(error)) == (NOT_STARTED, True, False)


def test_server_that_never_answers(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        sleeper = {"mcp": {"command": ["sh", "-c", "sleep 60 & echo $$ $! > pids; wait"]}}
        failure(tmp_path, {"mcp": {"command": ["./absent"]}})  # imports the SDK, off the clock
        for tool in (sleeper, remote(mute.getsockname()[1])):
            start = time.monotonic()
            error = failure(tmp_path, tool | {"timeout": 0.5})
            assert (flags(error), "in time" in str(error), time.monotonic() - start < 2.5) == (NOT_STARTED, True, True)
    wait_for_end_of(pids_in(tmp_path / "pids"))


def test_dead_or_hung_server_is_replaced(tmp_path):
    async def scenario():
        async with opened(tmp_path, STDIO) as it:
            assert "exited with code 3 (the disk is on fire)" in str(await it.failure("die"))
            task = asyncio.create_task(it("hang"))
            pids = await until(lambda: pids_in(tmp_path / "pids"))
            task.cancel()
            await asyncio.wait([task])
            wait_for_end_of(pids)
            assert await it("add", a=1, b=2) == 3

    asyncio.run(scenario())


def test_cancelled_call_spares_the_others(tmp_path, tool):
    async def scenario():
        async with opened(tmp_path, tool) as it:
            kept, cancelled = (asyncio.create_task(it("await_file", name=name)) for name in "ab")
            await until(lambda: len(list(tmp_path.glob("*.awaited"))) == 2)
            cancelled.cancel()
            await asyncio.wait([cancelled])
            (tmp_path / "a").touch()
            assert (await kept, cancelled.cancelled()) == ("a", True)

    asyncio.run(scenario())


@pytest.mark.parametrize("era", ["modern", "legacy"])
def test_http_failures_say_whether_the_call_ran(tmp_path, era):
    async def scenario():
        async with AsyncExitStack() as exits:
            with serving(tmp_path) as port:
                error = await asyncio.to_thread(failure, tmp_path, remote(port, key="wrong"))
                assert (flags(error), "401" in str(error)) == (REFUSED, True)
                it = await exits.enter_async_context(opened(tmp_path, remote(port)))
                for status, in_doubt in (("429", False), ("502", True)):
                    (tmp_path / "status").write_text(status)
                    error = await it.failure("verdict")
                    assert (error.in_doubt, error.transient, error.retry_after) == (in_doubt, True, 7)
                (tmp_path / "status").unlink()
            with serving(tmp_path, port):
                assert await it("add", a=1, b=2) == 3
            assert flags(await it.failure("verdict")) == NOT_STARTED

    (tmp_path / era).touch()
    asyncio.run(scenario())


def test_nothing_reaches_the_terminal(tmp_path, tool):
    out, err = start_runner(tmp_path, tool, "die", stdout=subprocess.PIPE, stderr=subprocess.PIPE).communicate()
    assert (out.startswith(b"the MCP server `it`"), out.count(b"\n"), err) == (True, 1, b"")


def test_no_server_outlives_a_killed_runner(tmp_path):
    runner = start_runner(tmp_path, STDIO, "hang")
    try:
        pids = wait_until(lambda: pids_in(tmp_path / "pids"))
    finally:
        runner.kill()
        runner.wait()
    wait_for_end_of(pids)


def test_server_on_the_old_transport_is_named(tmp_path):
    (tmp_path / "sse").touch()
    with serving(tmp_path) as port:
        error = failure(tmp_path, {"mcp": {"url": f"http://127.0.0.1:{port}/sse", "headers": {"X-Key": "sesame"}}})
    assert (flags(error), "old SSE transport" in str(error)) == (REFUSED, True)
