"""The `run_python` tool, which runs a program in a sandbox and returns what it printed."""

import ast
from collections.abc import Awaitable, Callable

from runner.json_data import Json
from runner.language.builtins import RunPython
from runner.tools.protocol import Scope, ToolContext
from runner.tools.sandbox.execution import GuestException, compute_deadline
from runner.tools.sandbox.selection import open_sandbox
from runner.tools.sandbox.source import EditableSource, InvalidSourceError

_MAX_OUTPUT_BYTES = 50_000
"""Small, because a model reads the output."""
_ECHO_SOURCE = """
def _echo_(value, print=print, repr=repr):
    if value is not None:
        print(repr(value))
"""
"""Runs in the sandbox before the code. The default arguments keep it working if the code redefines those names."""


async def open_call(spec: RunPython, context: ToolContext, scope: Scope) -> Callable[[Scope], Awaitable[Json]]:
    sandbox = await open_sandbox(spec.with_, context)

    async def call(scope: Scope) -> Json:
        deadline = compute_deadline(spec.timeout)
        try:
            code = _echo_last_expression(scope["args"]["code"])
        except InvalidSourceError as error:
            return {"ok": False, "output": "", "error": str(error)}
        steps = [("setup", _ECHO_SOURCE), ("code", code)]
        result = await sandbox.run(steps, deadline=deadline, max_output_bytes=_MAX_OUTPUT_BYTES)
        ok = result.error is None or _is_clean_exit(result.exception)
        return {"ok": ok, "output": result.output, "error": None if ok else result.error}

    return call


def _echo_last_expression(code: str) -> str:
    """Rewrite code that ends with an expression so that it prints the value, as a REPL does."""
    source = EditableSource("code", code)
    statements = source.tree.body
    if statements and isinstance(statements[-1], ast.Expr):
        source.wrap_in_call(statements[-1].value, "_echo_")
    return source.render()


def _is_clean_exit(exception: GuestException | None) -> bool:
    """Return whether the program exited with status 0. Many correct scripts end with `sys.exit(main())`."""
    if exception is None:
        return False
    return exception.kind == "SystemExit" and exception.message in ("", "0", "None", "False")
