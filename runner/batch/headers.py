"""Which column holds which of the wanted fields."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import accumulate

from runner.errors import closest_match, format_names
from runner.language.validation import Schema

_UNSEEN = re.compile("[\ufeff\u200b\u200e\u200f\u2060]")
_BRACKET = re.compile(r"[][(){}<>【】「」\u3008\u3009]")


def trimmed(header: str) -> str:
    return unicodedata.normalize("NFC", _UNSEEN.sub("", header).strip())


def _loose(header: str) -> str:
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", trimmed(header)).casefold())


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def _adorns(header: str, name: str) -> bool:
    """Whether it is that name with a unit or a remark, as `qty (pcs)`, `qty/개` and `수량(qty)` are for `qty`."""
    parts = _BRACKET.split(unicodedata.normalize("NFKC", header))
    wanted = "".join(_words(unicodedata.normalize("NFKC", name)))
    return any(wanted in accumulate(_words(part)) for part in parts) or bool(closest_match(name, parts[:1]))


class Headers:
    def __init__(self, wanted: Schema) -> None:
        self.fields = wanted.fields
        self.required = [name for name in wanted.json.get("required", ()) if name in self.fields]
        self._exact = {trimmed(name): name for name in self.fields}
        keys = [_loose(name) for name in self.fields]
        self._loose = {key: name for key, name in zip(keys, self.fields, strict=True) if key and keys.count(key) == 1}

    def name(self, header: str) -> str:
        """The declared name of the field that `header` stands for, or else the header itself."""
        return self._exact.get(trimmed(header)) or self._loose.get(_loose(header)) or trimmed(header)

    def matches(self, headers: Iterable[str]) -> int:
        return len(self.fields.keys() & map(self.name, headers))

    def faults(self, headers: Sequence[str]) -> list[str]:
        """Why rows under these headers cannot be read."""
        spellings: dict[str, list[str]] = {}
        for header in filter(trimmed, headers):
            spellings.setdefault(self.name(header), []).append(trimmed(header))
        faults = [
            f"the column `{name}` is there {len(written)} times ({format_names(written, 5)}); "
            "rename or delete all but one"
            for name, written in spellings.items()
            if len(written) > 1
        ]
        others = [name for name in spellings if name not in self.fields]
        absent = (self._absent(name, others, spellings) for name in self.fields if name not in spellings)
        return [*faults, *filter(None, absent)]

    def unused(self, columns: Sequence[str]) -> str | None:
        """Where every field is optional, a file with none of them would run the same inputs again and again."""
        if self.fields and self.fields.keys().isdisjoint(columns):
            return (
                f"it has none of the columns {format_names(self.fields)}; "
                f"add one, or rename one of {format_names(columns)}"
            )
        return None

    def _absent(self, name: str, others: list[str], present: Iterable[str]) -> str | None:
        near = closest_match(name, others) or next((other for other in others if _adorns(other, name)), None)
        if name in self.required:
            mend = f"did you mean `{near}`? Rename it" if near else f"add it, or rename one of {format_names(present)}"
            return f"the column `{name}` is missing; {mend}"
        if near:
            return (
                f"the column `{near}` looks like the optional `{name}`; "
                f"rename it, or add an empty column `{name}` if it is something else"
            )
        return None
