"""Recognises two mistakes that come from pasting YAML from a web page or a chat: code fences and special spaces.

Both are valid inside text such as a prompt. So these functions only explain why a file has already failed to load.
"""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import yaml

from runner.language.diagnostics import Diagnostic, Source, SourceLocation
from runner.language.yaml_errors import locate_syntax_error

Validator = Callable[[Source], Iterable[str]]
"""Returns the error messages for a file that has no YAML syntax error."""

YamlParser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

_FENCE = re.compile(r"\s*(```+|~~~+)[^`]*")
_YAML_KEY = re.compile(r"""^\s*[a-z_][\w-]*:(\s|$)|: +[|>"'{\[]""")
"""Tells a line of YAML from chat prose such as `Here is the workflow:`."""

_ZERO_WIDTH_CHARS = "\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"
_SPACE_CHARS = "\u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000"
_SPECIAL_SPACES = re.compile(f"[{_SPACE_CHARS}{_ZERO_WIDTH_CHARS}]+")
_UNQUOTED_VALUE = re.compile(r"[^{\[]*?: +[^ {\[]")
_BLOCK_SCALAR_HEADER = re.compile(r"[:-] +[|>][-+]? *$")


class _Replacement(NamedTuple):
    """The text that was meant where a file has a visible or a zero-width special space."""

    visible: str
    zero_width: str


_REPLACEMENTS = (
    _Replacement(" ", ""),
    _Replacement(" ", " "),
    _Replacement("", ""),
    _Replacement("  ", ""),  # A wide space fills two columns.
)


def find_code_fence(error: Diagnostic) -> Diagnostic | None:
    """Return an error that names a Markdown code fence, if one is the cause of the syntax error `error`."""
    source = error.location.source
    for number, line in enumerate(source.lines):
        if opening := _FENCE.fullmatch(line):
            return _report_opening_fence(source, number, opening)
        if _YAML_KEY.search(line):
            break
    # Once the YAML has started, a fence may be part of a prompt. It is the cause only if the parser stopped at it.
    fence = _FENCE.fullmatch(error.location.line_text)
    if not fence or error.location.column != fence.start(1):
        return None
    message = (
        f"this Markdown code fence ({fence[1]}) is not YAML; delete it and any text around the YAML,"
        " or indent it under `|` if it is part of a prompt"
    )
    return Diagnostic(error.location, message)


def _report_opening_fence(source: Source, number: int, opening: re.Match[str]) -> Diagnostic:
    marker = opening[1]
    fence_lines = "this line"
    for later in range(number + 1, len(source.lines)):
        closing = _FENCE.fullmatch(source.lines[later])
        # A fence that is indented further belongs to a prompt.
        if closing and closing[0].strip() == marker and closing.start(1) <= opening.start(1):
            fence_lines = f"this line, the closing fence on line {later + 1},"
            break
    message = f"the YAML is inside a Markdown code fence ({marker}); delete {fence_lines} and any text around the YAML"
    return Diagnostic(SourceLocation(source, number, opening.start(1)), message)


@dataclass(frozen=True)
class _SpaceRun:
    """Consecutive special spaces on one line."""

    line: int
    start: int
    end: int


@dataclass(frozen=True)
class _ParseOutcome:
    structure: list[type]
    """The types of the parser's events, which do not depend on the content of any text."""
    syntax_error_line: int | None
    problems: set[str]

    def improves_on(self, other: "_ParseOutcome") -> bool:
        if other.syntax_error_line is not None:
            return self.syntax_error_line is None or self.syntax_error_line > other.syntax_error_line
        return self.syntax_error_line is None and not other.problems <= self.problems


def has_special_spaces(source: Source) -> bool:
    return _SPECIAL_SPACES.search(source.text) is not None


def find_special_space(errors: Sequence[Diagnostic], validate: Validator) -> Diagnostic | None:
    """Return an error that names a no-break space or a similar character, if one causes any of a file's `errors`.

    YAML reads these characters as letters, so the errors that they cause are misleading and often on another line.
    The test is whether replacing them makes an error go away.
    """
    source = errors[0].location.source
    if not has_special_spaces(source):
        return None
    runs = _find_space_runs(source)
    for replacement in _REPLACEMENTS:
        if run := _find_harmful_run(source, runs, replacement, validate):
            return _report_space(source, run, replacement)
    # Replacing them is not enough if the indentation is also wrong.
    syntax_error_line = _parse_structure(source)[1]
    error_positions = {(error.location.line, error.location.column) for error in errors}
    for run in runs:
        is_at_error = run.line == syntax_error_line or (run.line, run.start) in error_positions
        if is_at_error and run.start == _indentation(source.lines[run.line]):
            return _report_space(source, run, _REPLACEMENTS[0])
    return None


def _find_space_runs(source: Source) -> list[_SpaceRun]:
    """List the special spaces, except those in text where an ordinary space would be a syntax error."""
    runs = []
    previous_line = ""
    for number, line in enumerate(source.lines):
        value = _UNQUOTED_VALUE.match(line)
        indentation = _indentation(line)
        starts_block = _BLOCK_SCALAR_HEADER.search(previous_line) and indentation > _indentation(previous_line)
        for match in _SPECIAL_SPACES.finditer(line):
            start = match.start()
            follows_colon_in_text = value and start > value.end() and line[start - 1] == ":"
            indents_first_paragraph = starts_block and start == indentation
            if not follows_colon_in_text and not indents_first_paragraph:
                runs.append(_SpaceRun(number, start, match.end()))
        if line.strip():
            previous_line = line
    return runs


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def _find_harmful_run(
    source: Source, runs: list[_SpaceRun], replacement: _Replacement, validate: Validator
) -> _SpaceRun | None:
    """Return the first run that affects how the file loads, provided that replacing all runs removes an error."""
    table = str.maketrans(dict.fromkeys(_SPACE_CHARS, replacement.visible))
    table |= str.maketrans(dict.fromkeys(_ZERO_WIDTH_CHARS, replacement.zero_width))

    def parse_keeping(count: int) -> _ParseOutcome:
        """Parse the file with all but the first `count` runs replaced."""
        lines = list(source.lines)
        for run in reversed(runs[count:]):
            line = lines[run.line]
            lines[run.line] = line[: run.start] + line[run.start : run.end].translate(table) + line[run.end :]
        edited = Source(source.name, "\n".join(lines))
        structure, syntax_error_line = _parse_structure(edited)
        messages = validate(edited) if syntax_error_line is None else []
        # An error is still the same one if only its hint changes, or a special space that it quotes.
        problems = {message.partition("; ")[0].translate(table) for message in messages}
        return _ParseOutcome(structure, syntax_error_line, problems)

    all_replaced = parse_keeping(0)
    if not all_replaced.improves_on(parse_keeping(len(runs))):
        return None
    return runs[bisect_left(range(len(runs)), True, key=lambda index: parse_keeping(index + 1) != all_replaced)]


def _parse_structure(source: Source) -> tuple[list[type], int | None]:
    """Return the types of the parser's events, and the line of the syntax error if there is one."""
    structure: list[type] = []
    try:
        for event in yaml.parse(source.text, YamlParser):
            structure.append(type(event))
    except yaml.MarkedYAMLError as error:
        return structure, locate_syntax_error(error, source).line
    except yaml.reader.ReaderError:
        return structure, len(source.lines)  # A forbidden character, which has its own error.
    return structure, None


def _report_space(source: Source, run: _SpaceRun, replacement: _Replacement) -> Diagnostic:
    char = source.lines[run.line][run.start]
    name = f"{unicodedata.name(char).lower()} (U+{ord(char):04X})"
    if char in _ZERO_WIDTH_CHARS:
        problem = f"an invisible {name} here breaks the YAML"
        intended = replacement.zero_width
    else:
        problem = f"this {name} looks like a space, but YAML reads it as text"
        intended = replacement.visible
    fix = "replace it with an ordinary space" if intended else "delete it"
    message = f"{problem}; {fix}"
    others = source.text.count(char) - 1
    if others:
        message += f" (the file has {others} more)"
    return Diagnostic(SourceLocation(source, run.line, run.start), message)
