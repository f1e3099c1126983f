"""The text of a PDF."""

import logging
from io import BytesIO

from runner.data import well_formed

_QUIET = logging.NullHandler()


def pdf_pages(content: bytes) -> list[str]:
    """Raises `ValueError`, with a reason for the user."""
    import pypdf

    logging.getLogger("pypdf").addHandler(_QUIET)  # else each flaw that it works around is printed
    try:
        pages = pypdf.PdfReader(BytesIO(content)).pages
        return [well_formed(page.extract_text()).replace("\0", "").strip() for page in pages]
    except pypdf.errors.FileNotDecryptedError:
        raise ValueError("the PDF needs a password") from None
    except Exception:  # a damaged file can raise nearly anything
        raise ValueError("the PDF is damaged, or of a kind that cannot be read") from None
