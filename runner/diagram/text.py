"""Users' text, made to fit in a picture."""

import unicodedata

from runner.secrets import SECRETS


def plain(text: str) -> str:
    """On one line, masked, and with what XML forbids or a reader cannot see spelled out."""
    text = " ".join(SECRETS.redact(text).split())
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def cells(text: str) -> int:
    """Its width in a monospaced font, where a Korean letter takes two."""
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def wrapped(text: str, width: int, most: int = 4) -> list[str]:
    """`textwrap` counts letters, not their width."""
    rest, lines = plain(text), list[str]()
    while rest and len(lines) < most:
        fits = next((end for end in range(1, len(rest)) if cells(rest[: end + 1]) > width), len(rest))
        breaks = (rest.rfind(", ", 0, fits + 1) + 1, rest.rfind(" ", 0, fits + 1)) if fits < len(rest) else ()
        fits = next((end for end in breaks if end > fits // 3), fits)
        lines.append(rest[:fits])
        rest = rest[fits:].lstrip()
    return [*lines[:-1], lines[-1][:-1] + "…"] if rest else lines
