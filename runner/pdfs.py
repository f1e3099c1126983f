"""Reads PDF files. Each function raises `ValueError`, with a message for the user, if the file cannot be read."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from typing import TYPE_CHECKING

from runner.json_data import replace_surrogates

if TYPE_CHECKING:
    from pypdf import PageObject

_NULL_HANDLER = logging.NullHandler()


def extract_pdf_pages(content: bytes) -> list[str]:
    """Return the text of each page."""
    with _open_pages(content) as pages:
        return [replace_surrogates(page.extract_text()).replace("\0", "").strip() for page in pages]


def count_pdf_pages(content: bytes) -> int:
    with _open_pages(content) as pages:
        return len(pages)


@contextmanager
def _open_pages(content: bytes) -> Iterator[Sequence["PageObject"]]:
    """Yield the pages. pypdf parses them lazily, so errors in the `with` block are converted too."""
    import pypdf

    # Without a handler, Python prints a warning for each defect that pypdf works around.
    logging.getLogger("pypdf").addHandler(_NULL_HANDLER)
    try:
        yield pypdf.PdfReader(BytesIO(content)).pages
    except pypdf.errors.FileNotDecryptedError as error:
        raise ValueError("the PDF needs a password") from error
    except Exception as error:  # A damaged file can raise almost any exception.
        raise ValueError("the PDF is damaged, or of a kind that cannot be read") from error
