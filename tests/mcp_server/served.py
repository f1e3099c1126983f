"""`runner mcp` in a process of its own, connected to the official client."""

import asyncio
import os
import sys
import tempfile
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from runner.cli import main
from runner.secrets import SECRETS
from tests.fork_server import FORK_SERVER


@asynccontextmanager
async def served(project, *words, fork=True, **options):
    """Yield a client. With `fork=False`, the client starts the command itself, which is slower."""
    stderr_path = project.folder / "stderr"
    start = _forked_command if fork else _new_command
    with stderr_path.open("w") as stderr, start(project.folder, words) as server:
        async with asyncio.timeout(90), Client(stdio_client(server, stderr), **options) as client:
            yield client
    assert "Traceback" not in stderr_path.read_text()


@contextmanager
def _new_command(folder, words):
    args = ["-P", "-m", "runner", "mcp", *words]
    yield StdioServerParameters(command=sys.executable, args=args, env=dict(os.environ), cwd=folder)


@contextmanager
def _forked_command(folder, words):
    """Fork the server. The client starts only a shell, which relays its messages through named pipes."""
    with tempfile.TemporaryDirectory() as pipes:
        for name in ("stdin", "stdout"):
            os.mkfifo(Path(pipes, name))
        process = FORK_SERVER.Process(target=_run_command, args=(folder, words, dict(os.environ), Path(pipes)))
        process.start()
        try:
            yield StdioServerParameters(command="sh", args=["-c", "cat stdout & cat > stdin; wait"], cwd=pipes)
            process.join(30)
        finally:
            process.kill()
            process.join()


def _run_command(folder, words, environment, pipes):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    SECRETS.refresh()
    os.dup2(os.open(folder / "stderr", os.O_WRONLY | os.O_APPEND), 2)
    os.dup2(os.open(pipes / "stdin", os.O_RDONLY), 0)
    os.dup2(os.open(pipes / "stdout", os.O_WRONLY), 1)
    sys.argv = ["runner", "mcp", *words]
    # New streams, because the inherited ones remember whether their old files were seekable.
    with (
        open(0, closefd=False) as sys.stdin,
        open(1, "w", closefd=False) as sys.stdout,
        open(2, "w", closefd=False) as sys.stderr,
    ):
        main()
