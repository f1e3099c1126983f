"""Reads the documents in a folder and splits them into passages for searching."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from unicodedata import normalize

from runner.encoding import find_markup_encoding, guess_encoding
from runner.json_data import replace_surrogates
from runner.pdfs import extract_pdf_pages
from runner.tools.builtin.html_text import html_to_text
from runner.tools.output_limits import MAX_BYTES, SIZE_LIMIT_TEXT

MAX_PASSAGE_LENGTH = 1000
"""The maximum number of characters in a passage."""
_MIN_PASSAGE_LENGTH = MAX_PASSAGE_LENGTH // 3

_DEFAULT_LEGACY_ENCODING = "cp949"
"""For a document that has too little non-ASCII text to detect its encoding. There is no option to declare one."""
_NOT_TEXT = "it is not text in a recognised encoding; save it as UTF-8"

_MARKDOWN_SUFFIXES = (".md", ".markdown", ".mdx")
_HTML_SUFFIXES = (".html", ".htm", ".xhtml")
_SUFFIXES = (".txt", ".text", ".rst", ".pdf", *_MARKDOWN_SUFFIXES, *_HTML_SUFFIXES)

_FRONT_MATTER = re.compile(r"\A---\n[\w-]+:.*?\n---\n", re.S)
_HEADING_OR_CODE_BLOCK = re.compile(
    r"^ {0,3}(?P<fence>```|~~~)(?s:.*?)(?:^ {0,3}(?P=fence)|\Z)"
    r"|^(?P<hashes>#{1,6})[ \t]+(?P<heading>\S.*)$"
    r"|(?:\A|(?<=\n\n))(?P<underlined>\w.*)\n(?P<underline>={3,}|-{3,})[ \t]*$",
    re.M,
)
"""Code blocks are matched so that the comments in them are not mistaken for headings."""
_BOUNDARIES = (
    re.compile(r"\n\s*\n"),  # paragraph
    re.compile(r"[.!?]\s|[\u3002\uff01\uff1f]"),  # sentence
    re.compile(r"\n"),  # line
    re.compile(r"\s"),  # word
)
"""Where a passage may end, in order of preference."""

SkipCallback = Callable[[Path, str], None]


@dataclass(frozen=True)
class Passage:
    title: str
    source: str
    text: str
    context: str
    """The file name and the headings above the title, which the text itself rarely repeats."""


@dataclass(frozen=True)
class _DocumentSection:
    source: str
    headings: list[str]
    """The enclosing headings, outermost first."""
    text: str


def read_passages(folder: Path, on_skip: SkipCallback) -> Iterator[Passage]:
    """Yield all passages in path order. Call `on_skip` with each file that has none, and the reason."""
    for file in _find_documents(folder, on_skip):
        source = _normalize_text(file.relative_to(folder).as_posix())
        try:
            passages = list(_read_document(file, source))
        except (OSError, ValueError) as error:
            on_skip(file, getattr(error, "strerror", None) or str(error))
            continue
        if not passages:
            on_skip(file, "it contains no text")
        yield from passages


def _find_documents(folder: Path, on_skip: SkipCallback) -> Iterator[Path]:
    """Walk the folder without following links: a link leads outside it, to a hidden file, or to a duplicate."""
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: _normalize_text(entry.name))
    except OSError as error:
        on_skip(folder, error.strerror or "it cannot be listed")
        return
    for entry in entries:
        if entry.name.startswith("."):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _find_documents(Path(entry), on_skip)
        elif entry.is_file(follow_symlinks=False) and entry.name.lower().endswith(_SUFFIXES):
            yield Path(entry)


def _read_document(file: Path, source: str) -> Iterator[Passage]:
    if file.stat().st_size > MAX_BYTES:
        raise ValueError(f"it exceeds {SIZE_LIMIT_TEXT}")
    suffix = file.suffix.lower()
    source_stem = source[: -len(suffix)]
    for section in _parse_sections(file.read_bytes(), suffix, source):
        title = _normalize_text(section.headings[-1] if section.headings else file.name)
        context = " ".join([source_stem, *section.headings[:-1]])
        for text in _split_text(_normalize_text(section.text)):
            yield Passage(title, section.source, text, context)


def _parse_sections(content: bytes, suffix: str, source: str) -> list[_DocumentSection]:
    if suffix == ".pdf":
        pages = enumerate(extract_pdf_pages(content), 1)
        return [_DocumentSection(f"{source}#page={number}", [], page) for number, page in pages]
    text = _decode(content)
    if suffix in _HTML_SUFFIXES:
        return _split_at_headings(html_to_text(text), source)
    if suffix in _MARKDOWN_SUFFIXES:
        return _split_at_headings(_FRONT_MATTER.sub("", text), source)
    return [_DocumentSection(source, [], text)]


def _normalize_text(text: str) -> str:
    """Normalize to NFC. macOS stores Hangul decomposed into letters, especially in file names."""
    return normalize("NFC", replace_surrogates(text))


def _decode(content: bytes) -> str:
    # Detection comes first, because a page that was saved again often still declares its original charset.
    detected = guess_encoding(BytesIO(content)).safe_encoding
    encoding = detected or find_markup_encoding(content) or _DEFAULT_LEGACY_ENCODING
    try:
        text = content.decode(encoding)
    except (LookupError, UnicodeError) as error:
        raise ValueError(_NOT_TEXT) from error
    if "\0" in text:
        raise ValueError(_NOT_TEXT)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _split_at_headings(markdown: str, source: str) -> list[_DocumentSection]:
    sections: list[_DocumentSection] = []
    headings: dict[int, str] = {}
    start = 0
    for match in _HEADING_OR_CODE_BLOCK.finditer(markdown):
        if match["fence"]:
            continue
        sections.append(_DocumentSection(source, list(headings.values()), markdown[start : match.start()]))
        level, title = _parse_heading(match)
        headings = {outer_level: text for outer_level, text in headings.items() if outer_level < level}
        headings[level] = title
        start = match.end()
    sections.append(_DocumentSection(source, list(headings.values()), markdown[start:]))
    return sections


def _parse_heading(match: re.Match[str]) -> tuple[int, str]:
    """Return the level and the title of a Markdown heading."""
    if match["hashes"]:
        level = len(match["hashes"])
        title = match["heading"]
    else:
        level = 1 if match["underline"].startswith("=") else 2
        title = match["underlined"]
    return level, re.sub(r" #+$", "", title.strip())


def _split_text(text: str) -> Iterator[str]:
    text = text.strip()
    start = 0
    while start < len(text):
        end = _find_passage_end(text, start)
        if passage := text[start:end].strip():
            yield passage
        start = end


def _find_passage_end(text: str, start: int) -> int:
    """Return the last boundary of the best kind that keeps the passage within its length limits."""
    max_end = start + MAX_PASSAGE_LENGTH
    if max_end >= len(text):
        return max_end
    for boundary in _BOUNDARIES:
        matches = list(boundary.finditer(text, start + _MIN_PASSAGE_LENGTH, max_end))
        if matches:
            return matches[-1].end()
    return max_end
