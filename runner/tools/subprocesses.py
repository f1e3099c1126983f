"""Child processes that do not outlive their run, even where the runner is killed."""

import os
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from weakref import WeakKeyDictionary

from runner.blocking import run_in_thread
from runner.tools.child import Child, Reader
from runner.tools.protocol import ToolContext, ToolError
from runner.tools.templating import rejection


class _Watchdog:
    """The handle on `watchdog.py`. Windows has no process groups, so there it does nothing."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def start(self) -> None:
        if self._process is None and sys.platform != "win32":
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", Path(__file__).with_name("watchdog.py")],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # out of reach of a signal to the runner's group
            )

    def tell(self, line: str) -> None:
        with self._lock, suppress(OSError):
            if self._process and self._process.stdin:
                self._process.stdin.write(f"{line}\n".encode())

    async def close(self) -> None:
        with self._lock:
            process, self._process = self._process, None
        if process and process.stdin:
            process.stdin.close()
            await run_in_thread(process.wait)


_WATCHDOGS: WeakKeyDictionary[AsyncExitStack, _Watchdog] = WeakKeyDictionary()


class Launcher:
    """Starts a run's children. Make it before adding their gentler end to `host.exits`, which unwinds in reverse."""

    def __init__(self, host: ToolContext) -> None:
        if host.exits not in _WATCHDOGS:
            _WATCHDOGS[host.exits] = _Watchdog()
            host.exits.push_async_callback(_WATCHDOGS[host.exits].close)
        self._watchdog = _WATCHDOGS[host.exits]
        self._folder = host.folder.absolute()

    def start(
        self,
        words: Sequence[str],
        read: Reader,
        *,
        cwd: str = ".",
        env: Mapping[str, str] | None = None,
        takes_input: bool = False,
    ) -> Child:
        """Paths are relative to the file's folder. Raises a `ToolError` that says that nothing was started."""
        program = words[0]
        if any("\0" in text for text in (*words, cwd)):
            raise rejection("a command cannot hold a NUL character; leave it out")
        if not os.path.isdir(self._folder / cwd):  # noqa: PTH112 (a name that is too long raises nothing)
            raise rejection(f"there is no folder `{cwd}` to run `{program}` in; mend `cwd`")
        try:
            self._watchdog.start()
            process = subprocess.Popen(
                [self._folder / program if "/" in program or os.sep in program else program, *words[1:]],
                stdin=subprocess.PIPE if takes_input else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=self._folder / cwd,
                env=env,
                start_new_session=True,
            )
        except FileNotFoundError:
            raise rejection(f"the program `{program}` was not found; install it, or mend its path") from None
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or "a word or a variable is malformed"
            message = f"`{program}` cannot be started ({reason}); check that it is executable, and its arguments"
            raise ToolError(message, started=False, transient=isinstance(error, BlockingIOError)) from None
        self._watchdog.tell(f"+{process.pid}")
        return Child(process, read, lambda: self._watchdog.tell(f"-{process.pid}"))
