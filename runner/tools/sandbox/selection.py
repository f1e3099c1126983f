"""Which sandbox a tool gets. There is no way to run code outside one."""

import os
import sys
import time
from importlib.util import find_spec
from pathlib import Path

from runner.errors import InvalidError
from runner.language.builtins import SandboxSettings
from runner.tools.protocol import ToolContext, ToolError
from runner.tools.sandbox import bubblewrap
from runner.tools.sandbox.execution import Guest, Sandbox
from runner.tools.subprocesses import Launcher

_PROBE_SECONDS = 20
_TO_FIND_PACKAGES = ("APPDATA", "HOME", "LD_LIBRARY_PATH", "PATH", "PYTHONPATH", "PYTHONUSERBASE", "SYSTEMROOT")
_PROVEN: set[tuple[str, ...]] = set()
"""Commands that passed the probe, so that a batch does not repeat it for each row."""


async def open_sandbox(settings: SandboxSettings, host: ToolContext) -> Sandbox:
    launcher = Launcher(host)
    if settings.sandbox != "portable":
        try:
            return await _proven(Sandbox(launcher, bubblewrap.guest(), settings))
        except ToolError as error:
            if settings.sandbox == "bubblewrap":
                mend = "install bubblewrap 0.7 or later and allow user namespaces, or set `sandbox: portable`"
                raise InvalidError(f"bubblewrap cannot work here, since {error}; {mend}") from None
            why = str(error)
    try:
        sandbox = await _proven(Sandbox(launcher, _portable(), settings))
    except ToolError as error:
        mend = "run `pip install --force-reinstall pydantic-monty`"
        raise InvalidError(f"the portable sandbox cannot work here, since {error}; {mend}") from None
    if settings.sandbox == "auto":
        host.notify(f"Code runs in the portable sandbox, which knows only a subset of Python. No bubblewrap: {why}.")
    return sandbox


def _portable() -> Guest:
    if not find_spec("pydantic_monty"):
        raise ToolError("`pydantic-monty` is not installed")
    env = {name: os.environ[name] for name in _TO_FIND_PACKAGES if name in os.environ}
    return Guest((sys.executable, "-P", str(Path(__file__).with_name("monty_guest.py"))), env)


async def _proven(sandbox: Sandbox) -> Sandbox:
    """Being installed says little: containers and AppArmor often forbid what bubblewrap needs."""
    if sandbox.guest.words not in _PROVEN:
        probe = Sandbox(sandbox.launcher, sandbox.guest, SandboxSettings.model_construct())
        deadline = time.monotonic() + _PROBE_SECONDS
        ran = await probe.run([("probe", "import math")], ask="math.isqrt(49)", deadline=deadline, max_output=1000)
        if ran.answer != 7:
            raise ToolError(f"a trial program failed ({ran.error})")
        _PROVEN.add(sandbox.guest.words)
    return sandbox
