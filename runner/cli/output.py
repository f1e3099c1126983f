"""All output of the commands: UTF-8, with secrets masked. Standard output carries only the result."""

import io
import json
import os
import re
from collections.abc import Iterable
from typing import Any

import click

from runner.json_data import Json
from runner.report.formatting import escape_control_characters
from runner.secrets import SECRETS

STDOUT_FD = 1
STDERR_FD = 2

_FILE_LOCATION = re.compile(r".+?:\d+:\d+: ")

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


class _TolerantFile(io.FileIO):
    """Records a write error instead of raising it. A full disk or a closed pipe must not stop a run."""

    first_error: OSError | None = None

    def write(self, content: Any, /) -> int:
        try:
            return super().write(content) or 0
        except OSError as error:
            self.first_error = self.first_error or error
            return memoryview(content).nbytes


def _open_closed_streams() -> None:
    """Open the null device in place of each standard stream that is closed."""
    descriptor = os.open(os.devnull, os.O_RDWR)
    while descriptor <= STDERR_FD:
        descriptor = os.open(os.devnull, os.O_RDWR)
    os.close(descriptor)


def _wrap_as_text(file: _TolerantFile) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BufferedWriter(file), "utf-8", "replace", line_buffering=True)


# These are duplicates, so they still reach the user while `capture_output` redirects the standard streams.
_open_closed_streams()
_STDOUT_FILE = _TolerantFile(os.dup(STDOUT_FD), "w")
_STDERR_FILE = _TolerantFile(os.dup(STDERR_FD), "w")
OUT = _wrap_as_text(_STDOUT_FILE)
ERR = _wrap_as_text(_STDERR_FILE)


def get_stdout_error() -> str | None:
    """Return why standard output could not be written. A reader that stops early, as `head` does, is not an error."""
    error = _STDOUT_FILE.first_error
    if error is None or isinstance(error, BrokenPipeError):
        return None
    return error.strerror


def supports_ansi() -> bool:
    """Return whether standard error is a terminal that understands escape codes."""
    return ERR.isatty() and os.environ.get("TERM") != "dumb"


def print_text(text: str) -> None:
    text = SECRETS.redact(text)
    if OUT.isatty():
        text = escape_control_characters(text)
    if not text.endswith("\n"):
        text += "\n"
    OUT.write(text)


def print_json(value: Json) -> None:
    print_masked_json(SECRETS.redact(value))


def print_masked_json(value: Json, *, indent: int | None = 2) -> None:
    """Print data whose secrets are already masked. Masking it again would change a key that equals a weak password."""
    OUT.write(escape_control_characters(json.dumps(value, ensure_ascii=False, indent=indent)) + "\n")


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    from rich.cells import cell_len

    table = [header, *rows]
    widths = [max(cell_len(row[column]) for row in table) for column in range(len(header))]
    for row in table:
        cells = [cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        print_text("  ".join(cells).rstrip())


def print_stderr(text: str) -> None:
    ERR.write(escape_control_characters(SECRETS.redact(text)) + "\n")


def print_error(message: str) -> None:
    """Print an error. One that starts with `file:line:column:` gets no prefix, so that editors can parse it."""
    starts_with_location = _FILE_LOCATION.match(message) and not message.startswith("node `")
    print_stderr(message if starts_with_location else f"error: {message}")
