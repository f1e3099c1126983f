"""Estimates token counts, for budgets before a request is sent and for servers that do not report usage.

The estimates are deliberately high, because budgets are upper limits.
"""

import math
import string
from functools import lru_cache

from runner.json_data import to_json
from runner.messages import Attachment, Message
from runner.models.protocol import Request
from runner.pdfs import count_pdf_pages

_TOKENS_PER_MESSAGE = 8
_TOKENS_PER_IMAGE = 2000
_TOKENS_PER_PDF_PAGE = 3000
_WORD_BYTES_PER_TOKEN = 3
_NON_ASCII_BYTES_PER_TOKEN = 2
_WORD_BYTES = (string.ascii_letters + " ").encode()
_ASCII_BYTES = bytes(range(128))


def estimate_request_tokens(request: Request) -> int:
    """Estimate the input tokens of a request."""
    total = sum(estimate_message_tokens(message) for message in request.messages)
    for tool in request.tools:
        total += _estimate_text_tokens(tool.name + tool.description + to_json(tool.parameters))
    return total


def estimate_message_tokens(message: Message) -> int:
    """Estimate the tokens of a message, including its tool calls and attachments."""
    total = _TOKENS_PER_MESSAGE + _estimate_text_tokens(message.content)
    for call in message.calls:
        total += _estimate_text_tokens(call.name + call.arguments)
    for file in message.files:
        total += _estimate_attachment_tokens(file)
    return total


@lru_cache(maxsize=1024)
def _estimate_text_tokens(text: str) -> int:
    """Count each digit and symbol as a whole token. Tokenizers compress words well, but hardly compress those."""
    content = text.encode(errors="replace")
    without_words = content.translate(None, _WORD_BYTES)
    word_bytes = len(content) - len(without_words)
    non_ascii_bytes = len(without_words.translate(None, _ASCII_BYTES))
    symbol_bytes = len(without_words) - non_ascii_bytes
    word_tokens = math.ceil(word_bytes / _WORD_BYTES_PER_TOKEN)
    non_ascii_tokens = math.ceil(non_ascii_bytes / _NON_ASCII_BYTES_PER_TOKEN)
    return word_tokens + symbol_bytes + non_ascii_tokens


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
