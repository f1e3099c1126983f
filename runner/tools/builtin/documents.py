"""A folder's files, read and cut into passages."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

from runner.json_data import decode_text, replace_surrogates
from runner.pdfs import pdf_pages
from runner.tools.builtin.html_text import html_text
from runner.tools.kinds.http_reply import text_of
from runner.tools.output_limits import LIMIT, MAX_BYTES

LONGEST = 1000
"""The most characters in a passage."""

_MARKDOWN, _HTML = (".md", ".markdown", ".mdx"), (".html", ".htm", ".xhtml")
_SUFFIXES = (".txt", ".text", ".rst", ".pdf", *_MARKDOWN, *_HTML)
_FRONT_MATTER = re.compile(r"\A---\n[\w-]+:.*?\n---\n", re.S)
_LANDMARK = re.compile(
    r"^ {0,3}(?P<fence>```|~~~)(?s:.*?)(?:^ {0,3}(?P=fence)|\Z)"
    r"|^(?P<hashes>#{1,6})[ \t]+(?P<heading>\S.*)$"
    r"|(?:\A|(?<=\n\n))(?P<underlined>\w.*)\n(?P<line>={3,}|-{3,})[ \t]*$",
    re.M,
)
"""Headings, and fenced code so that its comments are not taken for headings."""
_CUTS = [re.compile(cut) for cut in (r"\n\s*\n", r"[.!?]\s|[\u3002\uff01\uff1f]", r"\n", r"\s")]


@dataclass(frozen=True)
class Passage:
    title: str
    source: str
    text: str
    context: str
    """The file's name and the headings above the title, which the text itself seldom repeats."""


def passages_in(folder: Path, skipped: Callable[[Path, str], None]) -> Iterator[Passage]:
    """In the order of their paths. `skipped` hears of each file that gives none, and why."""
    for file in _files(folder, skipped):
        try:
            passages = list(_passages(file, _tidy(file.relative_to(folder).as_posix())))
        except (OSError, ValueError) as error:
            skipped(file, getattr(error, "strerror", None) or str(error))
            continue
        if not passages:
            skipped(file, "it holds no text")
        yield from passages


def _files(folder: Path, skipped: Callable[[Path, str], None]) -> Iterator[Path]:
    """No link is followed: it leads out of the folder, to something hidden, or to what is read anyway."""
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: _tidy(entry.name))
    except OSError as error:
        skipped(folder, error.strerror or "it cannot be listed")
        return
    for entry in entries:
        if entry.name.startswith("."):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _files(Path(entry), skipped)
        elif entry.is_file(follow_symlinks=False) and entry.name.lower().endswith(_SUFFIXES):
            yield Path(entry)


def _passages(file: Path, source: str) -> Iterator[Passage]:
    if file.stat().st_size > MAX_BYTES:
        raise ValueError(f"it passes {LIMIT}")
    content, suffix = file.read_bytes(), file.suffix.lower()
    parts: list[tuple[str, list[str], str]]
    if suffix == ".pdf":
        parts = [(f"{source}#page={number}", [], page) for number, page in enumerate(pdf_pages(content), 1)]
    elif suffix in _HTML:
        parts = [(source, *section) for section in _sections(html_text(_decoded(content)))]
    elif suffix in _MARKDOWN:
        parts = [(source, *section) for section in _sections(_FRONT_MATTER.sub("", _decoded(content)))]
    else:
        parts = [(source, [], _decoded(content))]
    for place, headings, text in parts:
        title = _tidy(headings[-1] if headings else file.name)
        context = " ".join([source[: -len(suffix)], *headings[:-1]])
        yield from (Passage(title, place, piece, context) for piece in _pieces(_tidy(text)))


def _tidy(text: str) -> str:
    """macOS spells Hangul letter by letter, in names above all."""
    return normalize("NFC", replace_surrogates(text))


def _decoded(content: bytes) -> str:
    """Unicode, else what the file declares, else the Korean code page of Windows."""
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := decode_text(content)):
            return text
    for charset in (None, "cp949"):
        text = text_of(content, charset)
        if "\ufffd" not in text and "\0" not in text:
            return re.sub(r"\r\n?", "\n", text)
    raise ValueError("it is not text in UTF-8, UTF-16 or CP949")


def _sections(markdown: str) -> Iterator[tuple[list[str], str]]:
    """Each stretch of text, with the headings that it stands under."""
    headings: dict[int, str] = {}
    start = 0
    for match in _LANDMARK.finditer(markdown):
        if match["fence"]:
            continue
        yield list(headings.values()), markdown[start : match.start()]
        level = len(match["hashes"]) if match["hashes"] else 1 if match["line"][0] == "=" else 2
        heading = re.sub(r" #+$", "", (match["heading"] or match["underlined"]).strip())
        headings = {above: text for above, text in headings.items() if above < level} | {level: heading}
        start = match.end()
    yield list(headings.values()), markdown[start:]


def _pieces(text: str) -> Iterator[str]:
    """Cut at a paragraph's end where one is near, else at a sentence's, a line's or a word's."""
    text, start = text.strip(), 0
    while start < len(text):
        end = start + LONGEST
        if end < len(text):
            ends = ([match.end() for match in cut.finditer(text, start + LONGEST // 3, end)] for cut in _CUTS)
            end = next((found[-1] for found in ends if found), end)
        if piece := text[start:end].strip():
            yield piece
        start = end
