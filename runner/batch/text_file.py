"""Checks that a whole CSV or JSON file can be decoded, and explains how to fix one that cannot."""

import re
from collections.abc import Iterator
from pathlib import Path

from runner.batch.reader_types import RowFileError
from runner.encoding import find_bom_encoding, guess_encoding
from runner.json_data import abbreviate

_CHUNK_SIZE = 1 << 16
_MAX_BOM_BYTES = 4
_ALWAYS_SUGGESTED = ("cp949", "cp1252")
_LANGUAGES = {"cp949": "Korean", "cp932": "Japanese", "gb18030": "Chinese", "cp1252": "Western European"}
_NON_ASCII_WITH_CONTEXT = re.compile(r".{0,15}[^\x00-\x7f].{0,15}")


def resolve_encoding(path: Path, declared: str | None) -> str:
    """Return an encoding that decodes the whole file. A byte-order mark overrides the declared encoding."""
    with path.open("rb") as file:
        encoding = find_bom_encoding(file.read(_MAX_BOM_BYTES)) or declared
        if not encoding:
            guess = guess_encoding(file)
            encoding = guess.safe_encoding
            if encoding is None:
                raise _uncertain_encoding_error(path, guess.encoding)
    if line_number := _find_undecodable_line(path, encoding):
        raise RowFileError(
            f"line {line_number} is not valid {encoding.removesuffix('-sig')}; "
            "save the file as UTF-8, or specify the right encoding with `--encoding`"
        )
    return encoding


def _uncertain_encoding_error(path: Path, likely_encoding: str | None) -> RowFileError:
    line_number = _find_undecodable_line(path, "utf-8") or 1
    parts = [
        f"line {line_number} is not UTF-8, and the encoding is not certain",
        "save the file as UTF-8, or specify its encoding with `--encoding`",
    ]
    for encoding in dict.fromkeys([likely_encoding, *_ALWAYS_SUGGESTED]):
        if encoding and not _find_undecodable_line(path, encoding):
            language = f" ({_LANGUAGES[encoding]})" if encoding in _LANGUAGES else ""
            parts.append(f"`--encoding {encoding}`{language} reads {abbreviate(_preview(path, encoding))}")
    return RowFileError("; ".join(parts))


def _read_chunks(path: Path, encoding: str, errors: str = "strict") -> Iterator[str]:
    with path.open(encoding=encoding, errors=errors) as file:
        while chunk := file.read(_CHUNK_SIZE):
            yield chunk


def _find_undecodable_line(path: Path, encoding: str) -> int | None:
    try:
        for _ in _read_chunks(path, encoding):
            pass
    except LookupError as error:
        raise RowFileError(f"`--encoding {encoding}` is unknown; try `utf-8`, `cp949` or `cp1252`") from error
    except UnicodeDecodeError:
        return _find_first_replaced_line(path, encoding)
    except UnicodeError:  # `utf-16` and `utf-32` raise this if the byte-order mark is missing.
        return 1
    return None


def _find_first_replaced_line(path: Path, encoding: str) -> int:
    line_number = 1
    for chunk in _read_chunks(path, encoding, errors="replace"):
        before, replacement, _ = chunk.partition("\ufffd")
        line_number += before.count("\n")
        if replacement:
            break
    return line_number


def _preview(path: Path, encoding: str) -> str:
    """Return the first non-ASCII text, so that the user can see whether the encoding is right."""
    for chunk in _read_chunks(path, encoding):
        if not chunk.isascii() and (match := _NON_ASCII_WITH_CONTEXT.search(chunk)):
            return match[0]
    return ""
