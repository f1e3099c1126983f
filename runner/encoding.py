"""Finds the encoding of a text file or an HTTP response."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

_BLOCK_SIZE = 1 << 16
_MAX_SAMPLE_BYTES = 1 << 16
_MARKUP_HEAD_BYTES = 2048

_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",  # Must come before UTF-16, whose mark it starts with.
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_MARKUP_CHARSET = re.compile(rb"""<(?:meta[^>]+charset|\?xml[^>]+encoding)\s*=\s*["']?([\w-]+)""", re.I)
_WEB_SUPERSETS = {"euc-kr": "cp949", "ks_c_5601-1987": "cp949", "gb2312": "gb18030", "shift_jis": "cp932"}
"""What servers mean by these charsets, and how browsers decode them."""

_NON_ASCII_WORD = re.compile(rb"(?:[\x80-\xff][\x30-\xff]?)+")
"""Matches in pairs, because the second byte of a double-byte character may be in the ASCII range."""

_MIN_CONFIDENCE = {"utf-8": 0.5, "utf-16-le": 0.5, "utf-16-be": 0.5, "cp949": 0.12, "cp932": 0.1, "gb18030": 0.35}
"""The guesses that are trusted, and the chardet confidence that each needs.

The confidence is a similarity score whose scale differs by language, so each limit comes from measuring short files.
Single-byte encodings are never trusted: nearly any bytes are valid in them, so a wrong guess would go unnoticed.
"""
_MIN_SAMPLE_BYTES = 8
"""Fewer than four double-byte characters can look like any language."""


@dataclass(frozen=True)
class EncodingGuess:
    encoding: str | None
    """The most likely codec, or None if the content does not look like text."""
    is_safe: bool

    @property
    def safe_encoding(self) -> str | None:
        return self.encoding if self.is_safe else None


def find_bom_encoding(content: bytes) -> str | None:
    """Return the encoding that a leading byte-order mark declares."""
    for bom, encoding in _BOMS.items():
        if content.startswith(bom):
            return encoding
    return None


def find_markup_encoding(content: bytes) -> str | None:
    """Return the encoding that an HTML or XML document declares."""
    if content.lstrip().startswith((b"{", b"[")):  # JSON can only quote such a declaration.
        return None
    match = _MARKUP_CHARSET.search(content[:_MARKUP_HEAD_BYTES])
    return resolve_web_charset(match[1].decode()) if match else None


def resolve_web_charset(charset: str) -> str:
    """Return the codec that a browser would use for this charset."""
    return _WEB_SUPERSETS.get(charset.lower(), charset)


def guess_encoding(file: BinaryIO) -> EncodingGuess:
    """Guess the encoding of a seekable file, without loading all of it."""
    file.seek(0)
    head = file.read(_BLOCK_SIZE)
    if bom_encoding := find_bom_encoding(head):
        return EncodingGuess(bom_encoding, is_safe=True)
    if b"\0" in head:  # UTF-16 can be valid UTF-8 too, and is recognised by where its zero bytes are.
        return _detect(head, len(head))
    if _is_utf8(file):  # The usual case does not pay for importing chardet and loading its models.
        return EncodingGuess("utf-8", is_safe=True)
    words = _sample_non_ascii_words(file)
    # chardet rules out East Asian text that keeps repeating a few characters, as a column of categories does.
    distinct_words = dict.fromkeys(words)
    sample = b" " + b" ".join(distinct_words) + b" "  # How words start and end is evidence too.
    return _detect(sample, sum(map(len, words)))


def _detect(sample: bytes, sampled_bytes: int) -> EncodingGuess:
    import chardet

    result = chardet.detect(
        sample,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        exclude_encodings=["euc_kr", "shift_jis_2004"],  # The rest of the file may need CP949 or CP932.
        compat_names=False,
        no_match_encoding=None,
    )
    encoding = "utf-8" if result["encoding"] == "ascii" else result["encoding"]
    is_confident = encoding in _MIN_CONFIDENCE and result["confidence"] >= _MIN_CONFIDENCE[encoding]
    return EncodingGuess(encoding, is_safe=is_confident and sampled_bytes >= _MIN_SAMPLE_BYTES)


def _is_utf8(file: BinaryIO) -> bool:
    decoder = codecs.getincrementaldecoder("utf-8")()
    file.seek(0)
    try:
        while block := file.read(_BLOCK_SIZE):
            decoder.decode(block)
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        return False
    return True


def _sample_non_ascii_words(file: BinaryIO) -> list[bytes]:
    """Collect the first non-ASCII words. chardet scores only the start of its input, and ASCII tells it nothing."""
    words: list[bytes] = []
    size = 0
    for block in _read_whole_characters(file):
        if block.isascii():
            continue
        for word in _NON_ASCII_WORD.findall(block):
            words.append(word)
            size += len(word)
            if size >= _MAX_SAMPLE_BYTES:
                return words
    return words


def _read_whole_characters(file: BinaryIO) -> Iterator[bytes]:
    """Yield the file in blocks that end with an ASCII byte, so that no double-byte character is split."""
    file.seek(0)
    while block := bytearray(file.read(_BLOCK_SIZE)):
        while not block[-1:].isascii() and (byte := file.read(1)):
            block += byte
        yield bytes(block)
