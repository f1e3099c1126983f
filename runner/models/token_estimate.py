"""Estimates token counts, for budgets before a request is sent and for servers that do not report usage.

The estimates are deliberately high, because budgets are upper limits.
"""

import math
import re
import string
from collections.abc import Mapping
from functools import lru_cache

from runner.journal.events import ModelReplied
from runner.json_data import to_json
from runner.messages import Attachment, Message
from runner.models.protocol import Request
from runner.pdfs import count_pdf_pages

RepliesByExchange = Mapping[tuple[str, str], ModelReplied]
"""See `RunState.replies_by_exchange`."""

_TOKENS_PER_MESSAGE = 8
_TOKENS_PER_IMAGE = 2000
_TOKENS_PER_PDF_PAGE = 3000
_WORD_BYTES_PER_TOKEN = 3
_NON_ASCII_BYTES_PER_TOKEN = 2
_WORD_BYTES = (string.ascii_letters + " ").encode()
_ASCII_BYTES = bytes(range(128))
_ENCODED_RUN = re.compile(rb"[A-Za-z0-9+/]{32,}")
"""Base64 or hex, in which letters do not form words."""
_DIGIT = re.compile(rb"\d")
_MAX_CORRECTION = 4
"""A higher ratio comes from text that the server adds to every request, and says nothing about new messages."""


def estimate_request_tokens(request: Request) -> int:
    """Estimate the input tokens of a request."""
    total = sum(estimate_message_tokens(message) for message in request.messages)
    for tool in request.tools:
        total += _estimate_text_tokens(tool.name + tool.description + to_json(tool.parameters))
    return total


def estimate_input_tokens(request: Request, replies: RepliesByExchange) -> int:
    """Estimate the input tokens of a request, corrected by what the server reported for the last reply in it."""
    estimate = estimate_request_tokens(request)
    messages = request.messages
    for index in reversed(range(1, len(messages))):
        reported = replies.get((messages[index - 1].digest, messages[index].digest))
        if reported is None:
            continue
        reply = estimate_message_tokens(messages[index])
        added = sum(estimate_message_tokens(message) for message in messages[index + 1 :])
        correction = min(max(reported.input_tokens / max(estimate - reply - added, 1), 1), _MAX_CORRECTION)
        # The output count includes reasoning, which an opaque field can send back in full.
        reply_tokens = max(reported.output_tokens, reply) if messages[index].native else reply * correction
        return max(estimate, math.ceil(reported.input_tokens + reply_tokens + added * correction))
    return estimate


def estimate_message_tokens(message: Message) -> int:
    """Estimate the tokens of a message, including its tool calls and attachments."""
    total = _TOKENS_PER_MESSAGE + _estimate_text_tokens(message.content)
    for call in message.calls:
        total += _estimate_text_tokens(call.name + call.arguments)
    if message.native:  # Reasoning that is sent back is billed as input.
        total += _estimate_text_tokens(to_json(message.native))
    for file in message.files:
        total += _estimate_attachment_tokens(file)
    return total


@lru_cache(maxsize=1024)
def _estimate_text_tokens(text: str) -> int:
    """Count each digit and symbol as a whole token. Tokenizers compress words well, but hardly compress those."""
    content = text.encode(errors="replace")
    encoded_letters = sum(_count_letters(run) for run in _ENCODED_RUN.findall(content) if _DIGIT.search(run))
    without_words = content.translate(None, _WORD_BYTES)
    word_bytes = len(content) - len(without_words) - encoded_letters
    non_ascii_bytes = len(without_words.translate(None, _ASCII_BYTES))
    symbol_bytes = len(without_words) - non_ascii_bytes
    word_tokens = math.ceil(word_bytes / _WORD_BYTES_PER_TOKEN)
    non_ascii_tokens = math.ceil(non_ascii_bytes / _NON_ASCII_BYTES_PER_TOKEN)
    return word_tokens + encoded_letters + symbol_bytes + non_ascii_tokens


def _count_letters(content: bytes) -> int:
    return len(content) - len(content.translate(None, _WORD_BYTES))


def _estimate_attachment_tokens(file: Attachment) -> int:
    if file.media_type.startswith("image/"):
        return _TOKENS_PER_IMAGE
    return _TOKENS_PER_PDF_PAGE * _estimate_page_count(file.content)


@lru_cache(maxsize=8)
def _estimate_page_count(pdf: bytes) -> int:
    try:
        pages = count_pdf_pages(pdf)
    except ValueError:  # The provider may still be able to read the file.
        pages = pdf.count(b"/Page")
    return max(1, pages)
