"""Runs a program in a sandbox, and gives what it printed."""

import ast
from collections.abc import Awaitable, Callable

from runner.json_data import Json
from runner.language.builtins import RunPython
from runner.tools.protocol import Scope, ToolContext
from runner.tools.sandbox.execution import Raised, deadline_within
from runner.tools.sandbox.selection import open_sandbox
from runner.tools.sandbox.source import Source, UnreadableError

_MAX_OUTPUT = 50_000
"""A model reads it."""
_ECHO = """
def _echo_(value, print=print, repr=repr):
    if value is not None:
        print(repr(value))
"""


async def open_call(spec: RunPython, host: ToolContext, scope: Scope) -> Callable[[Scope], Awaitable[Json]]:
    sandbox = await open_sandbox(spec.with_, host)

    async def call(scope: Scope) -> Json:
        deadline = deadline_within(spec.timeout)
        try:
            code = _echoing(Source("code", scope["args"]["code"]))
        except UnreadableError as error:
            return {"ok": False, "output": "", "error": str(error)}
        ran = await sandbox.run([("setup", _ECHO), ("code", code)], deadline=deadline, max_output=_MAX_OUTPUT)
        ok = ran.error is None or _is_clean_exit(ran.raised)
        return {"ok": ok, "output": ran.output, "error": None if ok else ran.error}

    return call


def _echoing(source: Source) -> str:
    if source.tree.body and isinstance(last := source.tree.body[-1], ast.Expr):
        source.pass_through(last.value, "_echo_")
    return source.text


def _is_clean_exit(raised: Raised | None) -> bool:
    """Many a sound script ends with `sys.exit(main())`."""
    return raised is not None and raised.kind == "SystemExit" and raised.message in ("", "0", "None", "False")
