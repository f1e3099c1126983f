"""`command` tools: a program, run without a shell."""

import os
import re
import shutil
from functools import partial
from pathlib import Path
from typing import IO

from runner.language.templates import Template
from runner.language.tools import CommandTool
from runner.tools.output_limits import MAX_BYTES, READ_SIZE, SIZE_LIMIT_TEXT, quote_end
from runner.tools.protocol import Action, Scope, ToolContext, ToolError
from runner.tools.subprocesses import Launcher
from runner.tools.templating import Fragment, join_fragments, reject_template_errors, rejection_error, render_fragments

_MAX_SHEBANG_BYTES = 256
_SHEBANG = re.compile(
    rb"#![ \t]*"
    rb"(?P<interpreter>\S+/env(?=[ \t])|\S+)"
    rb"(?:(?<=/env)[ \t]+\S+)?"  # The program that `env` runs.
    rb"(?P<crlf>\r)?"
)


async def open_tools(name: str, spec: CommandTool, context: ToolContext, scope: Scope) -> list[Action]:
    launcher = Launcher(context)
    return [Action(name, partial(_run_command, spec, launcher, context.folder))]


async def _run_command(spec: CommandTool, launcher: Launcher, folder: Path, scope: Scope) -> str:
    with reject_template_errors():
        argv = _render_argv(spec.command, scope)
        stdin = spec.stdin.render(scope) if spec.stdin else None
        cwd = spec.cwd.render(scope) if spec.cwd else "."
    program = argv[0]
    check_shebang(program, folder)

    output = bytearray()
    child = launcher.start(argv, partial(_read_into, output), cwd=cwd, takes_input=stdin is not None)
    try:
        child.send((stdin or "").encode())
        child.close_input()
        code = await child.wait()
    finally:
        await child.terminate()

    if child.overflowed:
        message = f"`{program}` printed more than {SIZE_LIMIT_TEXT} and was killed; make it print less"
        raise ToolError(message, in_doubt=True, transient=False)
    stdout = output.decode(errors="replace")
    if code in spec.ok_codes:
        return stdout

    message = f"`{program}` {child.exit_description}"
    if stdout.strip() and not child.stderr_note:
        message += f" ({quote_end(stdout)})"
    if code < 0:  # Killed by a signal.
        raise ToolError(f"{message}; check what it had done by then", in_doubt=True)
    raise ToolError(f"{message}; fix the call, or list the code in `ok_codes`")


def _render_argv(templates: list[Template], scope: Scope) -> list[str]:
    """Render each word of the command. Before `--`, a tool argument cannot turn a word into an option."""
    argv: list[str] = []
    options_ended = False
    for position, template in enumerate(templates, start=1):
        fragments = render_fragments(template, scope)
        word = join_fragments(fragments)
        if word.startswith("-") and not options_ended and _starts_with_argument(fragments):
            raise rejection_error(
                f"an argument makes word {position} of the command start with `-`, like an option; "
                "give another value, or put `--` before that word in `command`"
            )
        if template.text == "--":
            options_ended = True
        argv.append(word)
    return argv


def _starts_with_argument(fragments: list[Fragment]) -> bool:
    for fragment in fragments:
        # An empty argument counts too: it would turn `{{ args.name }}-{{ args.version }}` into an option.
        if fragment.origin == "args":
            return True
        if fragment.text:
            return False
    return False


def _read_into(output: bytearray, pipe: IO[bytes]) -> None:
    while block := os.read(pipe.fileno(), READ_SIZE):
        output += block
        if len(output) > MAX_BYTES:
            raise OverflowError


def check_shebang(program: str, folder: Path) -> None:
    """Reject a script with a broken `#!` line, for which the system would only say that a file was not found.

    Any other problem is reported when the program is started.
    """
    shebang = _read_shebang(program, folder)
    if shebang is None:
        return
    if shebang["crlf"]:
        raise rejection_error(
            f"the script `{program}` has Windows line endings (CRLF), which break its `#!` line; save it with LF"
        )
    interpreter = Path(os.fsdecode(shebang["interpreter"]))
    if interpreter.is_absolute() and not shutil.which(interpreter):
        raise rejection_error(
            f"the script `{program}` needs `{interpreter}`, which is missing; install it, or fix the `#!` line"
        )


def _read_shebang(program: str, folder: Path) -> re.Match[bytes] | None:
    try:
        path = shutil.which(folder.absolute() / program if "/" in program else program)
        if path is None:
            return None
        with Path(path).open("rb") as file:
            return _SHEBANG.match(file.read(_MAX_SHEBANG_BYTES))
    except (OSError, ValueError):
        return None
