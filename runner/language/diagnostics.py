"""Places in a file, and faults that point at them."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from runner.errors import InvalidError

_SHOWN_WIDTH = 160


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    text: str = field(repr=False)

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")


@dataclass(frozen=True, slots=True)
class SourceLocation:
    """Lines and columns count from 0 here, and from 1 in print."""

    source: Source
    line: int = 0
    column: int = 0
    last_line: int = 0

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line + 1}:{self.column + 1}"

    def of_word(self, word: str, lines_down: int, unless_before: str) -> Self:
        """Where `word` stands in the text that starts here, looking from `lines_down` on."""
        lines = self.source.lines[self.line : max(self.line, self.last_line) + 1]
        whole = rf"(?<!\w){re.escape(word)}(?!\w|{unless_before})"
        order = [*range(lines_down, len(lines)), *range(min(lines_down, len(lines)))]
        for pattern in (r"\{[{%](?:(?![}%]\}).)*?" + f"({whole})", f"({whole})"):  # inside braces, else anywhere
            for down in order:
                if match := re.compile(pattern).search(lines[down], 0 if down else self.column):
                    return replace(self, line=self.line + down, column=match.start(1))
        return self


@dataclass(frozen=True)
class Diagnostic:
    location: SourceLocation
    message: str
    warning: bool = False

    def __str__(self) -> str:
        head = f"{self.location}: {'warning: ' if self.warning else ''}{self.message}"
        lines = self.location.source.lines
        line = lines[self.location.line] if self.location.line < len(lines) else ""
        if not line.strip():
            return head
        start = max(0, self.location.column - _SHOWN_WIDTH // 2)
        shown = "".join(c if c.isprintable() else " " for c in line[start : start + _SHOWN_WIDTH])
        indent = sum(_width(c) for c in shown[: self.location.column - start])
        return f"{head}\n    {shown.rstrip()}\n    {' ' * indent}^"


def _width(character: str) -> int:
    return 2 if unicodedata.east_asian_width(character) in "WF" else 0 if unicodedata.combining(character) else 1


def in_order(faults: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Top to bottom, and each once: an anchor's fault would otherwise show at each use."""
    unique = {(f.location.source.name, f.location.line, f.location.column, f.message): f for f in faults}
    return [unique[key] for key in sorted(unique)]


class FileError(InvalidError):
    """Every fault of a file, and of the files that it uses."""

    def __init__(self, faults: Iterable[Diagnostic]) -> None:
        self.faults = in_order(faults)
        super().__init__("\n".join(str(fault) for fault in self.faults if not fault.warning))
