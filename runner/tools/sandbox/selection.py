"""Selects the sandbox for a tool: bubblewrap or the portable one. Code never runs outside a sandbox."""

import os
import sys
import time
from importlib.util import find_spec
from pathlib import Path

from runner.errors import InvalidError
from runner.language.builtins import SandboxSettings
from runner.tools.protocol import ToolContext, ToolError
from runner.tools.sandbox import bubblewrap
from runner.tools.sandbox.execution import GuestCommand, Sandbox
from runner.tools.subprocesses import Launcher

_PROBE_TIMEOUT = 20
_MAX_PROBE_OUTPUT_BYTES = 1000
_INHERITED_VARIABLES = ("APPDATA", "HOME", "LD_LIBRARY_PATH", "PATH", "PYTHONPATH", "PYTHONUSERBASE", "SYSTEMROOT")
"""The environment variables that the portable sandbox's guest program needs to find its packages."""
_VERIFIED_COMMANDS: set[tuple[str, ...]] = set()
"""Commands that passed the probe, so that a batch does not repeat it for each row."""


async def open_sandbox(settings: SandboxSettings, context: ToolContext) -> Sandbox:
    """Return the sandbox that the settings ask for. `auto` prefers bubblewrap, and falls back to the portable one."""
    launcher = Launcher(context)
    if settings.sandbox == "portable":
        return await _open_portable(launcher, settings)

    try:
        return await _open_bubblewrap(launcher, settings)
    except ToolError as error:
        if settings.sandbox == "bubblewrap":
            hint = "install bubblewrap 0.7 or later and allow user namespaces, or set `sandbox: portable`"
            raise InvalidError(f"bubblewrap cannot work here, since {error}; {hint}") from error
        reason = str(error)

    sandbox = await _open_portable(launcher, settings)
    context.notify(
        "Code runs in the portable sandbox, which supports only a subset of Python. "
        f"Bubblewrap is not available: {reason}."
    )
    return sandbox


async def _open_bubblewrap(launcher: Launcher, settings: SandboxSettings) -> Sandbox:
    command = bubblewrap.build_command()
    await _probe(launcher, command)
    return Sandbox(launcher, command, settings)


async def _open_portable(launcher: Launcher, settings: SandboxSettings) -> Sandbox:
    try:
        command = _build_portable_command()
        await _probe(launcher, command)
    except ToolError as error:
        hint = "run `pip install --force-reinstall pydantic-monty`"
        raise InvalidError(f"the portable sandbox cannot work here, since {error}; {hint}") from error
    return Sandbox(launcher, command, settings)


def _build_portable_command() -> GuestCommand:
    if not find_spec("pydantic_monty"):
        raise ToolError("`pydantic-monty` is not installed")
    guest_program = Path(__file__).with_name("monty_guest.py")
    env = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
    return GuestCommand((sys.executable, "-P", str(guest_program)), env)


async def _probe(launcher: Launcher, command: GuestCommand) -> None:
    """Run a small program in the sandbox, and raise `ToolError` if that fails.

    An installed sandbox may still not work: containers and AppArmor often forbid what bubblewrap needs.
    """
    if command.argv in _VERIFIED_COMMANDS:
        return
    default_limits = SandboxSettings.model_construct()
    result = await Sandbox(launcher, command, default_limits).run(
        [("probe", "import math")],
        expression="math.isqrt(49)",
        deadline=time.monotonic() + _PROBE_TIMEOUT,
        max_output_bytes=_MAX_PROBE_OUTPUT_BYTES,
    )
    if result.value != 7:
        raise ToolError(f"a test program failed ({result.error})")
    _VERIFIED_COMMANDS.add(command.argv)
