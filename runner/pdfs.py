"""What is in a PDF. Each function raises `ValueError`, with a reason for the user."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from typing import TYPE_CHECKING

from runner.json_data import replace_surrogates

if TYPE_CHECKING:
    from pypdf import PageObject

_QUIET = logging.NullHandler()


def pdf_pages(content: bytes) -> list[str]:
    with _opened(content) as pages:
        return [replace_surrogates(page.extract_text()).replace("\0", "").strip() for page in pages]


def page_count(content: bytes) -> int:
    with _opened(content) as pages:
        return len(pages)


@contextmanager
def _opened(content: bytes) -> Iterator[Sequence["PageObject"]]:
    import pypdf

    logging.getLogger("pypdf").addHandler(_QUIET)  # else each flaw that it works around is printed
    try:
        yield pypdf.PdfReader(BytesIO(content)).pages
    except pypdf.errors.FileNotDecryptedError:
        raise ValueError("the PDF needs a password") from None
    except Exception:  # a damaged file can raise nearly anything
        raise ValueError("the PDF is damaged, or of a kind that cannot be read") from None
