"""Keep secrets out of everything that is printed or stored.

A secret is replaced by a marker that names it, such as `[secret:API_KEY]`. A resumed run can then restore the value and
send exactly what the first process would have sent, if the secret still has that value.
"""

import hashlib
import json
import os
import re
import threading
from collections.abc import Callable, Container, Mapping
from functools import cache
from urllib.parse import quote, quote_plus, unquote

from runner.json_data import Json

MIN_SECRET_LENGTH = 6
"""Shorter values occur in ordinary text too often."""

_SECRET_NAME = re.compile(r"KEY(?!BOARD|MAP|RING)|TOKEN(?!S|IZ)|SECRET|PASSWORD|PASSWD", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"\w://[^/:@\s]*:([^/\s]+)@")
_MARKER = re.compile(r"\[secret::|\[secret:[^\]]+\]")
_MARKER_PREFIX = "[secret:"
_ESCAPED_PREFIX = "[secret::"
_NUMBER_SUFFIX = " in a number]"
_SMALLEST_SECRET_NUMBER = 10 ** (MIN_SECRET_LENGTH - 1)
_MATCH_NOTHING = r"(?!)"
_PERCENT_ESCAPE = re.compile(r"%[0-9A-F]{2}")
_CHECK_ROUNDS = 50_000
_CHECK_BYTES = 4


class _MarkerTable:
    """Maps between a fixed set of secrets and their markers."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self.text_by_marker: dict[str, str] = {}
        self.marker_by_text: dict[str, str] = {}
        for name, value in sorted(secrets.items()):
            if len(value) < MIN_SECRET_LENGTH:
                continue
            for suffix, text in _encoded_forms(value).items():
                marker = f"{_MARKER_PREFIX}{name}{suffix}]"
                self.text_by_marker[marker] = text
                self.marker_by_text.setdefault(text, marker)
        longest_first = sorted(self.marker_by_text, key=len, reverse=True)
        alternatives = [re.escape(text) for text in longest_first]
        self.pattern = re.compile("|".join(alternatives) or _MATCH_NOTHING)
        self._pattern_or_prefix = re.compile("|".join([*alternatives, re.escape(_MARKER_PREFIX)]))

    def redact(self, text: str) -> str:
        return self.pattern.sub(self._replacement, text)

    def mask(self, text: str) -> str:
        return self._pattern_or_prefix.sub(self._replacement, text)

    def _replacement(self, match: re.Match[str]) -> str:
        return self.marker_by_text.get(match[0], _ESCAPED_PREFIX)


class Secrets:
    def __init__(self) -> None:
        self._declared: dict[str, str] = {}
        self._changed: set[str] = set()
        self._refresh_lock = threading.Lock()
        self.refresh()

    def declare(self, name: str, value: str) -> None:
        """Add a secret that is not in an environment variable with a secret's name."""
        if value not in self._table.marker_by_text and len(value) >= MIN_SECRET_LENGTH:
            if name in self._declared:  # Another workflow uses the same name, and its value must stay masked.
                self._declared[f"{name}#{len(self._declared)}"] = self._declared[name]
            self._declared[name] = value
            self.refresh()

    def declare_password_in(self, name: str, url: str) -> None:
        self.declare(name, url_password(url))

    def refresh(self) -> None:
        """Read the environment again."""
        with self._refresh_lock:  # Otherwise a slower thread could replace the table with an older one.
            self._table = _MarkerTable(self._declared | _find_secrets_in_environment())

    def redact(self, value: Json) -> Json:
        """Replace secrets with markers, for display."""
        return _map_strings(value, self._table.redact)

    def remove(self, text: str | None) -> str | None:
        """Delete secrets, so that the rest of a text can be compared."""
        return text and self._table.pattern.sub("", text)

    def mask(self, value: Json) -> Json:
        """Replace secrets with markers, for storage. Text that looks like a marker is escaped, so `unmask` is exact."""
        return _map_strings(value, self._table.mask)

    def compute_checks(self, masked: Json) -> dict[str, str]:
        """Return a checksum of each secret whose marker is in a value, by the secret's name."""
        names = {_name_in(marker) for marker in _find_markers(masked)}
        return {name: check for name in sorted(names) if (check := self._compute_check(name))}

    def find_changed(self, checks: Mapping[str, str]) -> set[str]:
        """Return the names of the secrets that are set, but no longer to the value that their checksum is of."""
        changed = {name for name, check in checks.items() if self._compute_check(name) not in (None, check)}
        self._changed |= changed
        return changed

    def find_unrestored(self, value: Json) -> str | None:
        """Return a marker in a value that stands for a secret which `find_changed` has found, if there is one."""
        if not self._changed:
            return None
        for marker in _find_markers(value):
            if _name_in(marker) in self._changed:
                return marker
        return None

    def _compute_check(self, name: str) -> str | None:
        value = self._table.text_by_marker.get(f"{_MARKER_PREFIX}{name}]")
        return _slow_checksum(value) if value else None

    def unmask(self, value: Json, missing: set[str], changed: Container[str] = ()) -> Json:
        """Restore secrets, except those in `changed`. If one is not set, keep its marker and add it to `missing`."""
        text_by_marker = self._table.text_by_marker

        def restore_marker(match: re.Match[str]) -> str:
            marker = match[0]
            if marker == _ESCAPED_PREFIX:
                return _MARKER_PREFIX
            if _name_in(marker) in changed:
                return marker
            if marker in text_by_marker:
                return text_by_marker[marker]
            missing.add(_name_in(marker))
            return marker

        def restore(text: str) -> Json:
            if text.endswith(_NUMBER_SUFFIX) and _name_in(text) not in changed:
                digits = text_by_marker.get(text.replace(_NUMBER_SUFFIX, "]"), "")
                if digits.isdecimal():
                    return int(digits)
            return _MARKER.sub(restore_marker, text)

        return _map_strings(value, restore)

    def safe_length(self, text: str) -> int:
        """Return the length of `text` without an ending that could be the start of a secret."""
        table = self._table
        inside_secret: set[int] = set()
        for match in table.pattern.finditer(text):
            inside_secret.update(range(match.start() + 1, match.end()))
        longest = max(map(len, table.marker_by_text), default=0)
        for position in range(max(0, len(text) - longest), len(text)):
            if position in inside_secret:
                continue
            ending = text[position:]
            if any(secret != ending and secret.startswith(ending) for secret in table.marker_by_text):
                return position
        return len(text)


def _find_markers(value: Json) -> list[str]:
    return _MARKER.findall(json.dumps(value, ensure_ascii=False))


def _name_in(marker: str) -> str:
    return marker.removeprefix(_MARKER_PREFIX).removesuffix("]").partition(" in ")[0]


@cache
def _slow_checksum(secret: str) -> str:
    """It is slow and short, so that it is of little use for guessing the secret."""
    content = secret.encode(errors="replace")
    return hashlib.pbkdf2_hmac("sha256", content, b"runner", _CHECK_ROUNDS, _CHECK_BYTES).hex()


def _find_secrets_in_environment() -> dict[str, str]:
    secrets = {}
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name):
            secrets[name] = value.strip()
        elif password := url_password(value):
            secrets[name] = password
    return secrets


def url_password(url: str) -> str:
    """Return the password in a URL, or an empty string."""
    match = _URL_PASSWORD.search(url) if "@" in url else None
    return unquote(match[1]) if match else ""


def _encoded_forms(secret: str) -> dict[str, str]:
    """Return the forms in which a secret can appear, by the suffix of their markers."""
    content = secret.encode(errors="replace")
    return {
        "": secret,
        " in JSON": json.dumps(secret, ensure_ascii=False)[1:-1],
        " in ASCII JSON": json.dumps(secret)[1:-1],
        " in a URL": quote(content, ""),
        " in a URL path": quote(content, "/"),
        " in a URL query": quote_plus(content, "/?:@!$'()*,"),
        " in a URL component": quote(content, "!'()*"),
        " in a lower-case URL": _PERCENT_ESCAPE.sub(lambda escape: escape[0].lower(), quote(content, "")),
        " in a form": quote_plus(content),
    }


def _map_strings(value: Json, convert: Callable[[str], Json]) -> Json:
    if isinstance(value, str):
        return convert(value)
    if type(value) is int and value >= _SMALLEST_SECRET_NUMBER:  # A PIN may be passed as a number.
        digits = str(value)
        masked = convert(digits)
        if masked != digits and _MARKER.fullmatch(masked):
            return masked.removesuffix("]") + _NUMBER_SUFFIX
        return value
    if isinstance(value, dict):
        return {convert(key): _map_strings(item, convert) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_map_strings(item, convert) for item in value]
    return value


SECRETS = Secrets()


class MaskedStream:
    """Redacts text that arrives in chunks, including a secret that is split across chunks."""

    def __init__(self, write: Callable[[str], object]) -> None:
        self._write = write
        self._buffer = ""

    def feed(self, chunk: str) -> None:
        text = self._buffer + chunk
        length = SECRETS.safe_length(text)
        self._buffer = text[length:]
        if length:
            self._write(SECRETS.redact(text[:length]))

    def finish(self) -> None:
        text = self._buffer
        self._buffer = ""
        if text:
            self._write(SECRETS.redact(text))
