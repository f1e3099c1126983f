"""Turns PyYAML's errors into diagnostics that suggest a fix."""

import re

import yaml

from runner.language.diagnostics import Diagnostic, Source, SourceLocation

UNQUOTED_TEMPLATE = 'a value that starts with `{{` must be quoted: "{{ ... }}"'

_UNCLOSED_PROBLEMS = ("end of stream", "expected ':'", "document indicator")
"""PyYAML notices these only further down, so the start of the construct is the useful location."""


def locate_syntax_error(error: yaml.MarkedYAMLError, source: Source) -> SourceLocation:
    mark = error.problem_mark
    if error.context_mark and any(words in (error.problem or "") for words in _UNCLOSED_PROBLEMS):
        mark = error.context_mark
    return SourceLocation(source, mark.line, mark.column) if mark else SourceLocation(source)


def explain_syntax_error(error: yaml.MarkedYAMLError, source: Source) -> Diagnostic:
    location = locate_syntax_error(error, source)
    problem = error.problem or "unreadable"
    hint = _suggest_fix(problem, error.context or "", location.line_text)
    return Diagnostic(location, f"this is not valid YAML ({problem}); {hint}")


def _suggest_fix(problem: str, context: str, line: str) -> str:
    if re.search(r"(:|-) +\{[{%]", line):
        return UNQUOTED_TEMPLATE
    if re.match(r" *\t", line):
        return "indent with spaces, not tabs"
    if "mapping values" in problem:
        return "quote text that contains `: `, or align this key with the keys around it"
    if "flow" in context:
        return 'close each `{` and `[`, and inside them quote text that contains `,`, `?` or brackets ("string[]")'
    if "escape" in problem:
        return "a `\\` inside double quotes starts an escape sequence, so use single quotes"
    return "check the indentation and the quotes here, and put a space after each key's `:`"


def explain_forbidden_character(error: yaml.reader.ReaderError, source: Source) -> Diagnostic:
    code_point = error.character if isinstance(error.character, int) else ord(error.character)
    index = max(0, source.text.find(chr(code_point)))
    lines_before = source.text[:index].split("\n")
    location = SourceLocation(source, len(lines_before) - 1, len(lines_before[-1]))
    return Diagnostic(location, f"YAML does not allow the character U+{code_point:04X}; delete it")
