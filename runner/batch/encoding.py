"""Which encoding a text file is in. Only clear evidence counts, since a wrong guess reads without an error."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from runner.batch.reader_types import UnreadableError
from runner.json_data import abbreviate

_PIECE = 1 << 16
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_LEGACY = {"cp949": "Korean", "cp1252": "Western European"}
_KOREAN_WORD = re.compile("(?<![A-Za-z])[가-힣]{2}")


def encoding_of(path: Path, given: str | None) -> str:
    """One in which the whole file can be read. A byte-order mark wins over what is given."""
    with path.open("rb") as file:
        start = file.read(4096)
    if known := next((name for mark, name in _MARKS.items() if start.startswith(mark)), given or _wide(start)):
        if line := _bad_line(path, known):
            raise UnreadableError(
                f"line {line} is not valid {known.removesuffix('-sig')}; "
                "save the file as UTF-8, or name the right encoding with `--encoding`"
            )
        return known
    if not (line := _bad_line(path, "utf-8")):
        return "utf-8"
    readable = [name for name in _LEGACY if not _bad_line(path, name)]
    if "cp949" in readable and _is_korean(path):
        return "cp949"
    offers = [f"`--encoding {name}` ({_LEGACY[name]}) reads {_sample(path, name)}" for name in readable]
    mend = "save the file as UTF-8, or name its encoding with `--encoding`"
    raise UnreadableError("; ".join([f"line {line} is not UTF-8, and the encoding is not certain", mend, *offers]))


def _wide(start: bytes) -> str | None:
    """UTF-16 without a mark shows in the zero bytes of its delimiters and line ends."""
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) * 20 <= len(start):
        return None
    return "utf-16-be" if even > odd else "utf-16-le"


def _pieces(path: Path, encoding: str, errors: str = "strict") -> Iterator[str]:
    with path.open(encoding=encoding, errors=errors) as file:
        while piece := file.read(_PIECE):
            yield piece


def _bad_line(path: Path, encoding: str) -> int | None:
    try:
        for _ in _pieces(path, encoding):
            pass
    except LookupError:
        raise UnreadableError(f"`--encoding {encoding}` is unknown; try `utf-8`, `cp949` or `cp1252`") from None
    except UnicodeDecodeError:
        line = 1
        for piece in _pieces(path, encoding, "replace"):
            before, bad, _ = piece.partition("\ufffd")
            line += before.count("\n")
            if bad:
                break
        return line
    except UnicodeError:
        return 1
    return None


def _is_korean(path: Path) -> bool:
    """Other encodings, read as CP949, give Chinese characters, rare syllables, or syllables inside Latin words."""
    counts, words = Counter[str](), 0
    for piece in _pieces(path, "cp949"):
        counts.update(piece)
        words += len(_KOREAN_WORD.findall(piece))
    letters = {letter: count for letter, count in counts.items() if letter.isalpha() and not letter.isascii()}
    common = sum(count for letter, count in letters.items() if _is_common_hangul(letter))
    return words >= 2 and common >= 0.9 * sum(letters.values())


def _is_common_hangul(letter: str) -> bool:
    return ("가" <= letter <= "힣" or "ㄱ" <= letter <= "ㅣ") and min(letter.encode("cp949")) > 0xA0


def _sample(path: Path, encoding: str) -> str:
    found = (
        re.search(r".{0,15}[^\x00-\x7f].{0,15}", piece) for piece in _pieces(path, encoding) if not piece.isascii()
    )
    return abbreviate(next((match[0] for match in found if match), ""))
