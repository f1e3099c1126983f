"""Source locations, and the errors and warnings that point at them."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from runner.errors import InvalidError

_MAX_EXCERPT_LENGTH = 160
_OPEN_TEMPLATE_TAG = r"\{[{%](?:(?![}%]\}).)*?"
"""Matches `{{` or `{%`, and any text before the closing braces."""


@dataclass(frozen=True, eq=False)
class Source:
    """The name and the text of a file."""

    name: str
    text: str = field(repr=False)

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")


@dataclass(frozen=True, slots=True)
class SourceLocation:
    """A position in a file. Lines and columns are stored from 0 and printed from 1."""

    source: Source
    line: int = 0
    column: int = 0
    last_line: int = 0
    """The line on which the value that starts here ends."""

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line + 1}:{self.column + 1}"

    @property
    def line_text(self) -> str:
        """The whole line, or an empty string past the end of the file."""
        lines = self.source.lines
        return lines[self.line] if self.line < len(lines) else ""

    def find_word(self, word: str, line_offset: int, unless_before: str) -> Self:
        """Return the location of `word` in the value that starts here, or this location if it is not found.

        The search starts `line_offset` lines down and wraps around. It prefers a match inside template braces, and
        skips any match that is followed by the regular expression `unless_before`.
        """
        lines = self.source.lines[self.line : max(self.line, self.last_line) + 1]
        offsets = list(range(len(lines)))
        search_order = offsets[line_offset:] + offsets[:line_offset]
        whole_word = rf"((?<!\w){re.escape(word)}(?!\w|{unless_before}))"
        for pattern in (re.compile(_OPEN_TEMPLATE_TAG + whole_word), re.compile(whole_word)):
            for offset in search_order:
                start_column = self.column if offset == 0 else 0
                if match := pattern.search(lines[offset], start_column):
                    return replace(self, line=self.line + offset, column=match.start(1))
        return self


@dataclass(frozen=True)
class Diagnostic:
    """An error or a warning. It prints with an excerpt of its line, and a caret under its column."""

    location: SourceLocation
    message: str
    warning: bool = False

    def __str__(self) -> str:
        label = "warning: " if self.warning else ""
        heading = f"{self.location}: {label}{self.message}"
        line = self.location.line_text
        if not line.strip():
            return heading
        start = max(0, self.location.column - _MAX_EXCERPT_LENGTH // 2)
        excerpt = "".join(char if char.isprintable() else " " for char in line[start : start + _MAX_EXCERPT_LENGTH])
        caret_indent = sum(_display_width(char) for char in excerpt[: self.location.column - start])
        return f"{heading}\n    {excerpt.rstrip()}\n    {' ' * caret_indent}^"


def _display_width(char: str) -> int:
    if unicodedata.east_asian_width(char) in ("W", "F"):
        return 2
    return 0 if unicodedata.combining(char) else 1


def sort_diagnostics(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Sort by location and drop duplicates. An error in a YAML anchor would otherwise appear once for each alias."""
    unique = {}
    for diagnostic in diagnostics:
        location = diagnostic.location
        unique[location.source.name, location.line, location.column, diagnostic.message] = diagnostic
    return [unique[key] for key in sorted(unique)]


class FileError(InvalidError):
    """A file is invalid. Holds all of its diagnostics, and those of the files that it uses."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = sort_diagnostics(diagnostics)
        super().__init__("\n".join(str(diagnostic) for diagnostic in self.diagnostics if not diagnostic.warning))
