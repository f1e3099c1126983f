"""`command` tools: a program, run without a shell."""

import os
from pathlib import Path
from typing import IO

from runner.language.templates import Template
from runner.language.tools import CommandTool
from runner.tools.kinds.command_script import check_script
from runner.tools.output_limits import LIMIT, MAX_BYTES, end_of
from runner.tools.protocol import Action, Scope, ToolContext, ToolError
from runner.tools.subprocesses import Launcher
from runner.tools.templating import Piece, pieces_of, preparing, rejection


async def open_tools(name: str, spec: CommandTool, host: ToolContext, scope: Scope) -> list[Action]:
    launcher = Launcher(host)
    return [Action(name, lambda scope: _run(spec, launcher, host.folder, scope))]


async def _run(spec: CommandTool, launcher: Launcher, folder: Path, scope: Scope) -> str:
    with preparing():
        words = _words(spec.command, scope)
        stdin = spec.stdin.render(scope) if spec.stdin else None
        cwd = spec.cwd.render(scope) if spec.cwd else "."
    check_script(words[0], folder)
    output = bytearray()
    child = launcher.start(words, lambda pipe: _collect(pipe, output), cwd=cwd, takes_input=stdin is not None)
    try:
        child.send((stdin or "").encode())
        child.close_input()
        code = await child.wait()
    finally:
        await child.end()
    if child.overflowed:
        message = f"`{words[0]}` printed more than {LIMIT} and was ended; make it print less"
        raise ToolError(message, in_doubt=True, transient=False)
    text = output.decode(errors="replace")
    if code in spec.ok_codes:
        return text
    said = f" ({end_of(text)})" if text.strip() and not child.last_words else ""
    mend = "check what it had done by then" if code < 0 else "mend the call, or list the code in `ok_codes`"
    raise ToolError(f"`{words[0]}` {child.ending}{said}; {mend}", in_doubt=code < 0)


def _words(templates: list[Template], scope: Scope) -> list[str]:
    words: list[str] = []
    options_ended = False
    for template in templates:
        pieces = pieces_of(template, scope)
        word = "".join(piece.text for piece in pieces)
        if word.startswith("-") and not options_ended and _argument_leads(pieces):
            raise rejection(
                f"an argument makes word {len(words) + 1} of the command start with `-`, like an option; "
                "give another value, or put `--` before that word in `command`"
            )
        options_ended |= template.text == "--"
        words.append(word)
    return words


def _argument_leads(pieces: list[Piece]) -> bool:
    """An empty argument leads too: it would make an option of `{{ args.name }}-{{ args.version }}`."""
    return next(piece for piece in pieces if piece.text or piece.origin == "args").origin == "args"


def _collect(pipe: IO[bytes], output: bytearray) -> None:
    while block := os.read(pipe.fileno(), 65536):
        output += block
        if len(output) > MAX_BYTES:
            raise OverflowError
