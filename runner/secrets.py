"""Keeps secrets out of all that is printed or stored.

A secret is replaced by a marker that names it, so a resumed run can put the value back and send what the first did.
"""

import json
import os
import re
from collections.abc import Callable
from functools import partial
from urllib.parse import quote, unquote

from runner.json_data import Json

MIN_SECRET_LENGTH = 6
"""Shorter values would be found in ordinary text all the time."""

_SECRET_NAME = re.compile(r"KEY(?!BOARD|MAP|RING)|TOKEN(?!S|IZ)|SECRET|PASSWORD|PASSWD", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"\w://[^/:@\s]*:([^/\s]+)@")
_OPENING = "[secret:"
_ESCAPED = "[secret::"
_AS_NUMBER = " in a number]"
_MARKER = re.compile(r"\[secret::|\[secret:[^\]]+\]")


class Secrets:
    def __init__(self) -> None:
        self._declared: dict[str, str] = {}
        self.refresh()

    def declare(self, name: str, value: str) -> None:
        """Adds a secret that is not in a variable named like one."""
        if value not in self._markers and len(value) >= MIN_SECRET_LENGTH:
            self._declared[name] = value
            self.refresh()

    def declare_password_in(self, name: str, url: str) -> None:
        self.declare(name, url_password(url))

    def refresh(self) -> None:
        """Reads the environment again. Other threads go on masking meanwhile, so nothing is ever half made."""
        found = dict(self._declared)
        for name, value in os.environ.items():
            if _SECRET_NAME.search(name):
                found[name] = value.strip()
            elif password := url_password(value):
                found[name] = password
        values: dict[str, str] = {}
        for name, value in sorted(found.items()):
            if len(value) >= MIN_SECRET_LENGTH:
                values |= {f"{_OPENING}{name}{form}]": text for form, text in _forms(value).items()}
        markers = {text: marker for marker, text in reversed(values.items())}
        texts = sorted(markers, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, texts)) or r"(?!)")
        hide = partial(self._pattern.sub, lambda match: markers[match[0]])
        sealing = re.compile("|".join(map(re.escape, [*texts, _OPENING])))
        seal = partial(sealing.sub, lambda match: markers.get(match[0], _ESCAPED))
        self._values, self._markers, self._hide, self._seal = values, markers, hide, seal

    def redact(self, value: Json) -> Json:
        """For print."""
        return _each_text(value, self._hide)

    def without(self, text: str | None) -> str | None:
        """For comparing all but the secrets."""
        return text and self._pattern.sub("", text)

    def mask(self, value: Json) -> Json:
        """For storage: as `hide`, but a text that merely looks like a marker is escaped, so that `unseal` is exact."""
        return _each_text(value, self._seal)

    def unmask(self, value: Json, missing: set[str]) -> Json:
        """A marker whose secret is not set stays, and its name is added to `missing`."""

        def restored(match: re.Match[str]) -> str:
            if match[0] != _ESCAPED and match[0] not in self._values:
                missing.add(match[0][len(_OPENING) : -1].partition(" in ")[0])
            return _OPENING if match[0] == _ESCAPED else self._values.get(match[0], match[0])

        def whole(text: str) -> Json:
            digits = self._values.get(text.replace(_AS_NUMBER, "]"), "") if text.endswith(_AS_NUMBER) else ""
            return int(digits) if digits.isdecimal() else _MARKER.sub(restored, text)

        return _each_text(value, whole)

    def unfinished(self, text: str) -> int:
        """Where the end of `text` starts that more text could turn into a secret."""
        start = max(0, len(text) - max(map(len, self._markers), default=0))
        inside = {at for match in self._pattern.finditer(text) for at in range(match.start() + 1, match.end())}
        for at in range(start, len(text)):
            if at not in inside and any(s != text[at:] and s.startswith(text[at:]) for s in self._markers):
                return at
        return len(text)


def url_password(url: str) -> str:
    match = _URL_PASSWORD.search(url) if "@" in url else None
    return unquote(match[1]) if match else ""


def _forms(secret: str) -> dict[str, str]:
    return {
        "": secret,
        " in JSON": json.dumps(secret, ensure_ascii=False)[1:-1],
        " in ASCII JSON": json.dumps(secret)[1:-1],
        " in a URL": quote(secret, "", errors="replace"),
    }


def _each_text(value: Json, change: Callable[[str], Json]) -> Json:
    if isinstance(value, str):
        return change(value)
    if type(value) is int and value >= 10 ** (MIN_SECRET_LENGTH - 1):  # a PIN may travel as a number
        masked = change(digits := str(value))
        return masked[:-1] + _AS_NUMBER if masked != digits and _MARKER.fullmatch(masked) else value
    if isinstance(value, dict):
        return {change(key): _each_text(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_each_text(item, change) for item in value]
    return value


SECRETS = Secrets()


class MaskedStream:
    """Masks text that comes in pieces, also a secret that is split between them."""

    def __init__(self, write: Callable[[str], object]) -> None:
        self._write = write
        self._held = ""

    def feed(self, piece: str) -> None:
        text = self._held + piece
        cut = SECRETS.unfinished(text)
        self._held = text[cut:]
        if cut:
            self._write(SECRETS.redact(text[:cut]))

    def finish(self) -> None:
        text, self._held = self._held, ""
        if text:
            self._write(SECRETS.redact(text))
