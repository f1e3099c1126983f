"""Finds the fenced code blocks in Markdown, including the sloppy Markdown that models write."""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

_MAX_PARSED_CHARACTERS = 200_000
_MAX_NESTING = 8
"""Beyond this depth, the blocks are not nested: they lack their closing fences."""
_CODE_INDENT = 4
"""A fence that is indented this much further than the opening fence is part of the code."""
_LANGUAGE_ALIASES = {
    "py": "python",
    "py3": "python",
    "python3": "python",
    "js": "javascript",
    "ts": "typescript",
    "sh": "bash",
    "shell": "bash",
    "yml": "yaml",
    "md": "markdown",
    "c++": "cpp",
}

_OPENING_FENCE = re.compile(
    r"^(?:(?P<indent>[ \t]*(?:(?:[-*+]|\d+[.)])[ \t]+)?)|[^`\n]*[:.] ?(?=```\w+\n))"
    r"(?P<fence>`{3,}(?!`)|~{3,4}(?!~)|~{5,}(?= ?\w))(?P<info>[^`\n]*)\n",
    re.MULTILINE,
)
"""Matches at the start of a line or a list item, and also after a sentence if a language follows.

A long line of only tildes underlines a heading.
"""
_FENCE = re.compile(r"^(?P<indent>[ \t]*)(?P<fence>`{3,}|~{3,})(?P<info>[^\n]*)", re.MULTILINE)
_FENCE_OR_STRING = re.compile(
    _FENCE.pattern
    + r"""|(?P<quotes>"{3}|'{3})(?:(?:\\.|[^\\])*?(?P=quotes)|(?P<unterminated>))"""
    + r"""|"(?:\\[^\n]|[^\\"\n])*"?|'(?:\\[^\n]|[^\\'\n])*'?|#[^\n]*""",
    re.MULTILINE | re.DOTALL,
)
"""Also matches comments and one-line strings, because triple quotes inside those start nothing."""
_LANGUAGE = re.compile(r"\w[\w+#-]*")


@dataclass(frozen=True)
class CodeBlock:
    language: str
    """In lower case, and empty if the fence names none."""
    code: str


def find_code_blocks(text: str) -> list[CodeBlock]:
    """Return the blocks in order. Their lines end with `\\n`, and lack the indentation of the fence."""
    text = text.replace("\r\n", "\n")
    if not _OPENING_FENCE.search(text) or _is_python_program(text):
        return []
    return list(_read_blocks(text))


def select_language(blocks: list[CodeBlock], language: str) -> list[CodeBlock]:
    """Return the blocks in a language, or else those that name none."""
    name = _normalize_language(language)
    return [block for block in blocks if block.language == name] or [block for block in blocks if not block.language]


def parse_python(source: str) -> ast.Module | None:
    """Return the syntax tree, or None if the source is invalid or too large."""
    if len(source) > _MAX_PARSED_CHARACTERS:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _is_python_program(text: str) -> bool:
    """Return whether the text is code as a whole, so that any fence is inside a string. A mere quotation is not."""
    tree = parse_python(text)
    return tree is not None and not all(isinstance(statement, ast.Expr) for statement in tree.body)


def _read_blocks(text: str) -> Iterator[CodeBlock]:
    position = 0
    while opening := _OPENING_FENCE.search(text, position):
        language = _LANGUAGE.match(opening["info"].strip())
        closing = _find_closing_fence(text, opening)
        if closing:
            code = text[opening.end() : closing.start()]
            position = closing.start() if _names_language(closing) else closing.end()
        elif opening["fence"].startswith("~") and not language:  # A line of tildes can be a decoration.
            position = opening.end()
            continue
        else:
            code = text[opening.end() :]
            if code.rstrip().endswith(opening["fence"]):  # The fence is on the last line of code.
                code = code.rstrip().removesuffix(opening["fence"])
            position = len(text)
        name = _normalize_language(language[0]) if language else ""
        yield CodeBlock(name, _dedent(code, _measure_indent(opening)).strip("\n"))


def _find_closing_fence(text: str, opening: re.Match[str]) -> re.Match[str] | None:
    """Find the fence that ends a block, passing over those in strings and those of nested blocks."""
    passed = []
    depth = 0
    for match in _FENCE_OR_STRING.finditer(text, opening.end()):
        if match["unterminated"] is not None:  # The quotes do not pair up, so they say nothing about the fences.
            fences = _FENCE.finditer(text, opening.end())
            return next((fence for fence in fences if _can_close(fence, opening)), None)
        if not match["fence"] or match["fence"][0] != opening["fence"][0]:
            continue
        if _can_close(match, opening):
            depth += 1 if _names_language(match) else -1
        if depth < 0:
            return match
        passed.append(match)
        if depth > _MAX_NESTING:
            break
    # Nothing closes the block properly. Settle for a fence that is misplaced, or for a lone one that is too short.
    candidates = [fence for fence in passed if len(passed) == 1 or fence["fence"].startswith(opening["fence"])]
    return candidates[0] if candidates else None


def _can_close(fence: re.Match[str], opening: re.Match[str]) -> bool:
    is_in_code = _measure_indent(fence) >= _measure_indent(opening) + _CODE_INDENT
    return fence["fence"].startswith(opening["fence"]) and not is_in_code


def _names_language(fence: re.Match[str]) -> bool:
    return bool(_LANGUAGE.fullmatch(fence["info"].strip()))


def _measure_indent(fence: re.Match[str]) -> int:
    return len((fence["indent"] or "").expandtabs(_CODE_INDENT))


def _dedent(code: str, max_width: int) -> str:
    lines = code.split("\n")
    widths = [len(line) - len(line.lstrip()) for line in lines if line.strip()]
    margin = min([max_width, *widths])
    return "\n".join(line[margin:] for line in lines)


def _normalize_language(language: str) -> str:
    name = language.lower()
    return _LANGUAGE_ALIASES.get(name, name)
