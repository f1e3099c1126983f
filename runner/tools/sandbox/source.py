"""Parses Python source that a model wrote, and inserts text into it without changing its line numbers."""

import ast
import re
import textwrap
import warnings
from itertools import accumulate

from runner.language.code_blocks import find_code_blocks, select_language

_MAX_CHARACTERS = 200_000
"""Source is parsed in the runner's process, where the sandbox's limits do not apply."""
_INLINE_CODE = re.compile(r"(?P<fence>`{1,3})(?:python )?(?P<code>[^`\n]+)(?P=fence)")


class InvalidSourceError(Exception):
    """The source cannot be parsed. The message becomes the `error` field of the tool's result."""


class EditableSource:
    """Parsed source, with a list of insertions.

    The insertions go into the text and not into the tree, because the portable sandbox accepts only text, and errors
    must cite the original line numbers.
    """

    def __init__(self, name: str, text: str) -> None:
        """Parse `text`, which may be wrapped in Markdown. `name` is what error messages call it."""
        if len(text) > _MAX_CHARACTERS:
            raise InvalidSourceError(f"the {name} is longer than {_MAX_CHARACTERS:,} characters")
        text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
        try:
            self.tree = _parse(name, text)
        except InvalidSourceError:
            # Look for Markdown only after parsing fails, because valid code can contain a fence in a string.
            text = textwrap.dedent(_extract_code(text))
            self.tree = _parse(name, text)
        self._encoded = text.encode()  # The tree's column offsets count bytes.
        line_lengths = [len(line) + 1 for line in self._encoded.split(b"\n")]
        self._line_offsets = [0, *accumulate(line_lengths)]
        self._insertions: list[tuple[int, str]] = []

    def insert_before(self, node: ast.expr | ast.stmt, text: str) -> None:
        """Insert text before a node. Insertions at the same offset appear in the order in which they were made."""
        offset = self._line_offsets[node.lineno - 1] + node.col_offset
        follows_keyword = self._encoded[offset - 1 : offset].isalpha()  # as in `assert[1] == x`
        if follows_keyword:
            text = f" {text}"
        self._insertions.append((offset, text))

    def wrap_in_call(self, node: ast.expr, function: str, *arguments: int) -> None:
        """Replace an expression with `function(*arguments, (expression))`."""
        assert node.end_lineno is not None and node.end_col_offset is not None
        leading_arguments = "".join(f"{argument}, " for argument in arguments)
        self.insert_before(node, f"{function}({leading_arguments}(")
        end_offset = self._line_offsets[node.end_lineno - 1] + node.end_col_offset
        self._insertions.append((end_offset, "))"))

    def render(self) -> str:
        """Return the source with all insertions applied."""
        pieces = []
        start = 0
        for offset, text in sorted(self._insertions, key=lambda insertion: insertion[0]):
            pieces.append(self._encoded[start:offset].decode())
            pieces.append(text)
            start = offset
        pieces.append(self._encoded[start:].decode())
        return "".join(pieces)


def _extract_code(text: str) -> str:
    """Return the code in Markdown text: its Python blocks, or else all of its blocks, or else the text itself."""
    inline = _INLINE_CODE.fullmatch(text.strip())
    if inline:
        return inline["code"]
    blocks = find_code_blocks(text)
    if not blocks:
        return text
    return "\n".join(block.code for block in select_language(blocks, "python") or blocks)


def _parse(name: str, text: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except SyntaxError as error:
        location = f"line {error.lineno} of the {name}" if error.lineno else f"in the {name}"
        raise InvalidSourceError(f"{type(error).__name__}: {error.msg} ({location})") from error
    except ValueError as error:
        raise InvalidSourceError(f"SyntaxError: the {name} holds a character that Python source cannot") from error
    except (RecursionError, MemoryError) as error:
        raise InvalidSourceError(f"SyntaxError: the {name} is nested too deeply") from error
