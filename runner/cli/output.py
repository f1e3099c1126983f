"""The one way out of the process: UTF-8, with secrets masked. Standard output carries the result alone."""

import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

import click

from runner.json_data import Json
from runner.report.formatting import printable
from runner.secrets import SECRETS


class _Raw(io.FileIO):
    """A full disk, or a reader that has gone away as `head` does, is no reason to stop a run."""

    fault: OSError | None = None

    def write(self, content: Any, /) -> int:
        try:
            return super().write(content) or 0
        except OSError as error:
            self.fault = self.fault or error
            return memoryview(content).nbytes


def _own_copies() -> Iterator[_Raw]:
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:  # fills in for any standard stream that is closed
        pass
    os.close(spare)
    return (_Raw(os.dup(descriptor), "w") for descriptor in (1, 2))


_RAW_OUT, _RAW_ERR = _own_copies()
OUT, ERR = (
    io.TextIOWrapper(io.BufferedWriter(raw), "utf-8", "replace", line_buffering=True) for raw in (_RAW_OUT, _RAW_ERR)
)


def lost_output() -> str | None:
    """Why standard output could not be written, unless its reader just had enough."""
    fault = _RAW_OUT.fault
    return fault.strerror if fault and not isinstance(fault, BrokenPipeError) else None


as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_text(text: str) -> None:
    text = SECRETS.redact(text)
    OUT.write((printable(text) if OUT.isatty() else text) + ("" if text.endswith("\n") else "\n"))


def print_data(value: Json) -> None:
    print_masked(SECRETS.redact(value))


def print_masked(value: Json, *, indent: int | None = 2) -> None:
    """For data whose secrets are masked already. Its own keys stay, whatever a weak password may spell."""
    OUT.write(printable(json.dumps(value, ensure_ascii=False, indent=indent)) + "\n")


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    from rich.cells import cell_len

    table = [header, *rows]
    widths = [max(cell_len(row[column]) for row in table) for column in range(len(header))]
    for row in table:
        print_text(
            "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)).rstrip()
        )


def tell(text: str) -> None:
    ERR.write(printable(SECRETS.redact(text)) + "\n")


def print_error(message: str) -> None:
    """A fault in a file starts with its place, as editors expect."""
    tell(message if re.match(r".+?:\d+:\d+: ", message) and not message.startswith("node `") else f"error: {message}")
