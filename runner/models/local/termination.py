"""Brings a reply to an end, which a tiny model often will not do by itself.

The bounds are kept here, in tokens, and not in the grammar, which counts characters: a character is a quarter of a
token in English and up to three in Korean, and `maxLength` stops in the middle of a word.
"""

import codecs
import re

from runner.models.local.token_budget import SHORTEST_NUMBER, SHORTEST_STRING, TokenBudget

END = ""
"""Stands for the end-of-text token."""

_MOST_DIGITS = 17
_SENTENCE_END = re.compile(r"""[^\d\s][.!?\u2026\u3002\uff01\uff1f]['")\u2019\u201d]?$""")
_EXPONENT = re.compile(r"\d[eE][+-]?\d\d$")
_NEXT_ITEM = re.compile(r'([^",]*"|)([\]}]*),')


class PartialReply:
    """A reply so far."""

    def __init__(self) -> None:
        self.text = ""
        """Whole characters only: a token may end inside one."""
        self.tokens = 0
        self.string_from: int | None = None
        """The token at which the open JSON string began."""
        self._escaped = False
        self._decoder = codecs.getincrementaldecoder("utf-8")("ignore")

    def add(self, piece: bytes) -> None:
        self.tokens += 1
        text = self._decoder.decode(piece)
        self.text += text
        for character in text:
            if character == '"' and not self._escaped:
                self.string_from = self.tokens if self.string_from is None else None
            self._escaped = character == "\\" and not self._escaped


def text_endings(draft: PartialReply, piece: str, allowance: TokenBudget) -> list[str]:
    """What to write instead of `piece` in free text. The longer the text runs, the smaller the break that ends it."""
    if not allowance.target or draft.tokens < allowance.target or draft.text.count("```") % 2:
        return []
    over = draft.tokens / allowance.target
    if draft.text.rstrip().endswith(":") and over < 2:
        return []
    paragraph = draft.text.endswith("\n\n") or (draft.text[-1:] + piece).startswith("\n\n")
    line = piece.startswith("\n")
    if paragraph or (over >= 1.25 and _ends_sentence(draft, piece)) or (over >= 1.5 and line):
        return [END]
    return []


def json_endings(draft: PartialReply, piece: str, allowance: TokenBudget) -> list[str]:
    """What to write instead of `piece` in JSON, in order of preference. The grammar may allow none of them."""
    hurried = draft.tokens >= allowance.spare
    if draft.string_from is not None and '"' not in piece:
        length = draft.tokens - draft.string_from
        most = SHORTEST_STRING if hurried else allowance.string
        enough = min(most * 3 // 4, allowance.target or most)
        return ['"'] if length >= most or (length >= enough and _ends_sentence(draft, piece)) else []
    if draft.string_from is None and piece.isdigit():
        tail = draft.text[-_MOST_DIGITS:]
        digits = len(tail) - len(tail.rstrip("0123456789."))
        long = digits >= (SHORTEST_NUMBER if hurried and "." in tail[-digits:] else _MOST_DIGITS)
        return [END, "]", "}", ","] if long or _EXPONENT.search(tail) else []
    if item := _NEXT_ITEM.match(piece):
        closed = item[1] + item[2]
        if hurried:
            return [closed + "]", closed + "}"]
        if allowance.target and draft.tokens >= allowance.target:
            return [closed + "]"]
    return []


def _ends_sentence(draft: PartialReply, piece: str) -> bool:
    """A full stop counts only before white space and not after a digit, which spares `3.14` and `2. Chorus`."""
    spaced = piece[:1].isspace() or piece.startswith("\\") or not draft.text[-1:].isascii()
    return spaced and bool(_SENTENCE_END.search(draft.text[-3:]))
