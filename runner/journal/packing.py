"""Store a large value once, however many of a run's events contain it.

The JSON text of a large event is cut into parts. A part is short text, or a slice of one of the run's files. Working on
the text finds a value wherever it is: in a list, in a tool's arguments, or in the middle of a prompt.
"""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from runner.json_data import Json

MIN_PACKED_LENGTH = 16_384

_MIN_MATCH_LENGTH = 1024
_PROBE_LENGTH = 256
_FIRST_STEP = 65_536
_MAX_CACHED_TEXTS = 64
_MAX_CACHED_LENGTH = 64_000_000


class _Match(NamedTuple):
    start: int
    """In the text that is being packed."""
    stored_start: int
    length: int


class Packer:
    """Remembers the texts that were last stored or read. A text that it has forgotten is only stored again."""

    def __init__(self, write_file: Callable[[str, str, bytes], None], read_file: Callable[[str], bytes]) -> None:
        self._write_file = write_file
        self._read_file = read_file
        self._texts: OrderedDict[tuple[str, str], str] = OrderedDict()
        """By run and digest, least recently used first."""
        self._lock = threading.Lock()

    def pack(self, run: str, text: str) -> list[Json]:
        """Store what is new in `text`, and return its parts: strings, and slices as `[digest, start, end]`."""
        parts: list[Json] = []
        remaining: list[Json] = [text]
        while remaining:
            part = remaining.pop()
            if not isinstance(part, str) or len(part) < _MIN_MATCH_LENGTH:
                parts.append(part)
            elif pieces := self._split_at_stored_text(run, part):
                remaining += reversed(pieces)
            elif len(part) >= MIN_PACKED_LENGTH:
                parts.append(self._store(run, part))
            else:
                parts.append(part)
        return [part for part in parts if part]

    def unpack(self, run: str, parts: Iterable[Json]) -> str:
        pieces = []
        for part in parts:
            if isinstance(part, str):
                pieces.append(part)
                continue
            digest, start, end = part
            stored = self._texts.get((run, digest)) or self._read_file(digest).decode()
            self._remember(run, digest, stored)
            pieces.append(stored[start:end])
        return "".join(pieces)

    def forget(self, run: str) -> None:
        with self._lock:
            for key in [key for key in self._texts if key[0] == run]:
                del self._texts[key]

    def _split_at_stored_text(self, run: str, text: str) -> list[Json]:
        """Return what comes before a stored slice, the slice, and what follows it. Return nothing if there is none."""
        with self._lock:
            candidates = [(digest, stored) for (owner, digest), stored in self._texts.items() if owner == run]
        for digest, stored in reversed(candidates):
            if match := _find_match(text, stored):
                self._remember(run, digest, stored)
                reference = [digest, match.stored_start, match.stored_start + match.length]
                return [text[: match.start], reference, text[match.start + match.length :]]
        return []

    def _store(self, run: str, text: str) -> list[Json]:
        content = text.encode()
        digest = hashlib.sha256(content).hexdigest()
        self._write_file(run, digest, content)
        self._remember(run, digest, text)
        return [digest, 0, len(text)]

    def _remember(self, run: str, digest: str, text: str) -> None:
        with self._lock:
            self._texts[run, digest] = text
            self._texts.move_to_end((run, digest))
            while len(self._texts) > _MAX_CACHED_TEXTS or sum(map(len, self._texts.values())) > _MAX_CACHED_LENGTH:
                self._texts.popitem(last=False)


def _find_match(text: str, stored: str) -> _Match | None:
    """Look for the middle of each text in the other, and extend what is found in both directions."""
    middle = len(text) // 2
    found = stored.find(text[middle : middle + _PROBE_LENGTH])
    if found >= 0 and (match := _extend(text, middle, stored, found)):
        return match
    middle = len(stored) // 2
    found = text.find(stored[middle : middle + _PROBE_LENGTH])
    return _extend(text, found, stored, middle) if found >= 0 else None


def _extend(text: str, position: int, stored: str, stored_position: int) -> _Match | None:
    def is_equal(start: int, end: int) -> bool:
        return text[position + start : position + end] == stored[stored_position + start : stored_position + end]

    after = _measure_run(is_equal, min(len(text) - position, len(stored) - stored_position))
    before = _measure_run(lambda start, end: is_equal(-end, -start), min(position, stored_position))
    if before + after < _MIN_MATCH_LENGTH:
        return None
    return _Match(position - before, stored_position - before, before + after)


def _measure_run(is_equal: Callable[[int, int], bool], limit: int) -> int:
    """Return the largest length, up to `limit`, over which two texts are equal."""
    length = 0
    step = _FIRST_STEP
    while step:
        if length + step <= limit and is_equal(length, length + step):
            length += step
        else:
            step //= 2
    return length
