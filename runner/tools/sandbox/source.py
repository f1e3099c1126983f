"""Python source as models write it: unwrapped, parsed, and added to without moving a line."""

import ast
import re
import textwrap
import warnings
from itertools import accumulate

_MAX_CHARACTERS = 200_000
"""Parsing happens outside the sandbox's limits."""
_FENCED = re.compile(r"^( *)(`{3,}|~{3,}) *(\w*)[^\n]*\n(.*?)(?:^\1\2[`~]* *$|\2\s*\Z|\Z)", re.MULTILINE | re.DOTALL)
_INLINE = re.compile(r"(`{1,3})(?:python )?([^`\n]+)\1")


class UnreadableError(Exception):
    """Source that is not Python. The message is the result's `error`."""


class Source:
    """Additions go into the text, not the tree, since the portable sandbox takes only text and errors name lines."""

    def __init__(self, name: str, text: str) -> None:
        if len(text) > _MAX_CHARACTERS:
            raise UnreadableError(f"the {name} is longer than {_MAX_CHARACTERS:,} characters")
        text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
        try:
            self.tree = _parse(name, text)
        except UnreadableError:  # only now, since a fence may stand in a string of valid code
            text = textwrap.dedent(_unwrapped(text))
            self.tree = _parse(name, text)
        self._bytes = text.encode()  # the tree counts columns in bytes
        self._starts = [0, *accumulate(len(line) + 1 for line in self._bytes.split(b"\n"))]
        self._additions: list[tuple[int, str]] = []

    def prefix(self, node: ast.expr | ast.stmt, text: str) -> None:
        """Of two additions at one place, the earlier comes first."""
        at = self._starts[node.lineno - 1] + node.col_offset
        follows_keyword = self._bytes[at - 1 : at].isalpha()
        self._additions.append((at, f" {text}" if follows_keyword else text))

    def pass_through(self, node: ast.expr, function: str, *first: int) -> None:
        """Makes the expression the last argument of a call."""
        assert node.end_lineno is not None and node.end_col_offset is not None
        self.prefix(node, f"{function}({''.join(f'{number}, ' for number in first)}(")
        self._additions.append((self._starts[node.end_lineno - 1] + node.end_col_offset, "))"))

    @property
    def text(self) -> str:
        pieces, done = [], 0
        for at, addition in sorted(self._additions, key=lambda pair: pair[0]):
            pieces += [self._bytes[done:at].decode(), addition]
            done = at
        return "".join([*pieces, self._bytes[done:].decode()])


def _unwrapped(text: str) -> str:
    if inline := _INLINE.fullmatch(text.strip()):
        return inline[2]
    blocks = [(found[3].lower(), found[4]) for found in _FENCED.finditer(text)]
    python = [body for language, body in blocks if language.startswith("py")]
    return "\n".join(python or [body for _, body in blocks] or [text])


def _parse(name: str, text: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except SyntaxError as error:
        where = f"line {error.lineno} of the {name}" if error.lineno else f"in the {name}"
        raise UnreadableError(f"{type(error).__name__}: {error.msg} ({where})") from None
    except ValueError:
        raise UnreadableError(f"SyntaxError: the {name} holds a character that Python source cannot") from None
    except (RecursionError, MemoryError):
        raise UnreadableError(f"SyntaxError: the {name} is nested too deeply") from None
