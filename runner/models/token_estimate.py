"""Token counts before a request is sent, and where a server gives none."""

import string
from functools import lru_cache

from runner.json_data import to_json
from runner.messages import Message
from runner.models.protocol import Request
from runner.pdfs import page_count

_PER_MESSAGE = 8
_PER_IMAGE = 2000
_PER_PDF_PAGE = 3000
_WORDS = (string.ascii_letters + " ").encode()
_ASCII = bytes(range(128))


@lru_cache(maxsize=1024)
def _of_text(text: str) -> int:
    """Errs on the high side, since budgets are ceilings: tokenizers pack words well, but digits and signs hardly."""
    content = text.encode(errors="replace")
    others = content.translate(None, _WORDS)
    foreign = len(others.translate(None, _ASCII))
    return (len(content) - len(others) + 2) // 3 + len(others) - foreign + (foreign + 1) // 2


@lru_cache(maxsize=8)
def _pages(pdf: bytes) -> int:
    try:
        return max(1, page_count(pdf))
    except ValueError:  # which the provider may still read
        return max(1, pdf.count(b"/Page"))


def message_tokens(message: Message) -> int:
    texts = (message.content, *(call.name + call.arguments for call in message.calls))
    files = (
        _PER_IMAGE if file.media_type.startswith("image/") else _PER_PDF_PAGE * _pages(file.content)
        for file in message.files
    )
    return _PER_MESSAGE + sum(map(_of_text, texts)) + sum(files)


def request_tokens(request: Request) -> int:
    tools = (tool.name + tool.description + to_json(tool.parameters) for tool in request.tools)
    return sum(map(message_tokens, request.messages)) + sum(map(_of_text, tools))
