"""Decides when to end a reply, because a small model often does not stop by itself.

The limits are enforced here, in tokens, and not in the grammar, which counts characters. A character is a quarter of a
token in English and up to three tokens in Korean, and `maxLength` would stop in the middle of a word.
"""

import codecs
import re

from runner.models.local.token_budget import MIN_NUMBER_TOKENS, MIN_STRING_TOKENS, TokenBudget

END_OF_TEXT = ""
"""Represents the end-of-text token in a list of endings."""

# Multiples of the target length. A paragraph break ends free text as soon as it reaches the target.
_END_AT_SENTENCE_RATIO = 1.25
_END_AT_LINE_RATIO = 1.5
_END_AFTER_COLON_RATIO = 2

_MAX_DIGITS = 17
_SENTENCE_END = re.compile(r"""[^\d\s][.!?\u2026\u3002\uff01\uff1f]['")\u2019\u201d]?$""")
_TWO_DIGIT_EXPONENT = re.compile(r"\d[eE][+-]?\d\d$")
_ITEM_SEPARATOR = re.compile(r'(?P<item_end>(?:[^",]*")?[\]}]*),')
"""A comma, after whatever closes the current item: the end of a string, and brackets."""


class PartialReply:
    """The part of a reply that has been generated so far."""

    def __init__(self) -> None:
        self.text = ""
        """Complete characters only, although a token can end in the middle of one."""
        self.token_count = 0
        self.string_start: int | None = None
        """The token count at which the current JSON string was opened, or None outside a string."""
        self._is_escaped = False
        self._decoder = codecs.getincrementaldecoder("utf-8")("ignore")

    def add(self, token_bytes: bytes) -> None:
        self.token_count += 1
        text = self._decoder.decode(token_bytes)
        self.text += text
        for character in text:
            if character == '"' and not self._is_escaped:
                self.string_start = self.token_count if self.string_start is None else None
            self._is_escaped = character == "\\" and not self._is_escaped


def text_endings(reply: PartialReply, next_text: str, budget: TokenBudget) -> list[str]:
    """Return `[END_OF_TEXT]` if free text should end before `next_text`, and otherwise an empty list.

    The further the text is past its target length, the smaller the break that ends it.
    """
    if not budget.target or reply.token_count < budget.target:
        return []
    is_in_code_block = reply.text.count("```") % 2 == 1
    if is_in_code_block:
        return []
    ratio = reply.token_count / budget.target
    if reply.text.rstrip().endswith(":") and ratio < _END_AFTER_COLON_RATIO:
        return []
    if _is_at_paragraph_end(reply, next_text):
        return [END_OF_TEXT]
    if ratio >= _END_AT_SENTENCE_RATIO and _is_at_sentence_end(reply, next_text):
        return [END_OF_TEXT]
    if ratio >= _END_AT_LINE_RATIO and next_text.startswith("\n"):
        return [END_OF_TEXT]
    return []


def json_endings(reply: PartialReply, next_text: str, budget: TokenBudget) -> list[str]:
    """Return what to write instead of `next_text` in JSON, best first. The grammar may allow none of them."""
    must_close = reply.token_count >= budget.close_after
    if reply.string_start is not None and '"' not in next_text:
        length = reply.token_count - reply.string_start
        max_length = MIN_STRING_TOKENS if must_close else budget.string_limit
        preferred_length = min(max_length * 3 // 4, budget.target or max_length)
        if length >= max_length or (length >= preferred_length and _is_at_sentence_end(reply, next_text)):
            return ['"']
        return []
    if reply.string_start is None and next_text.isdigit():
        return _number_endings(reply, must_close=must_close)
    if separator := _ITEM_SEPARATOR.match(next_text):
        item_end = separator["item_end"]
        if must_close:
            return [item_end + "]", item_end + "}"]
        if budget.target and reply.token_count >= budget.target:
            return [item_end + "]"]
    return []


def _number_endings(reply: PartialReply, *, must_close: bool) -> list[str]:
    tail = reply.text[-_MAX_DIGITS:]
    before_number = tail.rstrip("0123456789.")
    number = tail.removeprefix(before_number)
    max_length = MIN_NUMBER_TOKENS if must_close and "." in number else _MAX_DIGITS
    if len(number) >= max_length or _TWO_DIGIT_EXPONENT.search(tail):
        return [END_OF_TEXT, "]", "}", ","]
    return []


def _is_at_paragraph_end(reply: PartialReply, next_text: str) -> bool:
    return reply.text.endswith("\n\n") or (reply.text[-1:] + next_text).startswith("\n\n")


def _is_at_sentence_end(reply: PartialReply, next_text: str) -> bool:
    """Count a period only before whitespace and not after a digit, which excludes `3.14` and `2. Chorus`."""
    # In a JSON string, a line break starts with a backslash. CJK punctuation has no space after it.
    is_at_boundary = next_text[:1].isspace() or next_text.startswith("\\") or not reply.text[-1:].isascii()
    return is_at_boundary and bool(_SENTENCE_END.search(reply.text[-3:]))
