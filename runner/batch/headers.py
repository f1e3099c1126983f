"""Matches column headers to input fields."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import accumulate

from runner.errors import closest_match, format_names
from runner.language.validation import Schema

_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\u2060]")
_BRACKET = re.compile(r"[][(){}<>【】「」\u3008\u3009]")


def clean_header(header: str) -> str:
    """Remove invisible characters and surrounding spaces, and normalize to NFC."""
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", header).strip())


class HeaderMatcher:
    """Matches headers to the fields of a schema, ignoring case, spaces, `-` and `_` where that is unambiguous."""

    def __init__(self, schema: Schema) -> None:
        self.fields = schema.fields
        self.required = [name for name in schema.json.get("required", ()) if name in self.fields]
        self._by_exact_name = {clean_header(name): name for name in self.fields}
        keys = [_make_loose_key(name) for name in self.fields]
        self._by_loose_key = {
            key: name for key, name in zip(keys, self.fields, strict=True) if key and keys.count(key) == 1
        }

    def column_name(self, header: str) -> str:
        """Return the name of the field that `header` matches, or the cleaned header if it matches none."""
        cleaned = clean_header(header)
        return self._by_exact_name.get(cleaned) or self._by_loose_key.get(_make_loose_key(header)) or cleaned

    def count_matches(self, headers: Iterable[str]) -> int:
        """Count the fields that have a column among `headers`."""
        return len(self.fields.keys() & map(self.column_name, headers))

    def find_errors(self, headers: Sequence[str]) -> list[str]:
        """Return an error for each duplicate, missing or misspelled column."""
        columns: dict[str, list[str]] = {}
        for header in headers:
            if cleaned := clean_header(header):
                columns.setdefault(self.column_name(header), []).append(cleaned)

        errors = [
            f"the column `{name}` appears {len(spellings)} times ({format_names(spellings, 5)}); "
            "rename or delete all but one"
            for name, spellings in columns.items()
            if len(spellings) > 1
        ]
        for field in self.fields:
            if field not in columns and (error := self._describe_missing_column(field, list(columns))):
                errors.append(error)
        return errors

    def find_no_inputs_error(self, columns: Sequence[str]) -> str | None:
        """Return an error if no column is an input. If all fields are optional, every row would be the same run."""
        if self.fields and self.fields.keys().isdisjoint(columns):
            return (
                f"it has none of the columns {format_names(self.fields)}; "
                f"add one, or rename one of {format_names(columns)}"
            )
        return None

    def _describe_missing_column(self, field: str, columns: list[str]) -> str | None:
        extra_columns = [column for column in columns if column not in self.fields]
        similar = _find_similar_column(field, extra_columns)
        if field in self.required:
            if similar:
                return f"the column `{field}` is missing; did you mean `{similar}`? Rename it"
            return f"the column `{field}` is missing; add it, or rename one of {format_names(columns)}"
        if similar:
            return (
                f"the column `{similar}` looks like the optional `{field}`; "
                f"rename it, or add an empty column `{field}` if it is something else"
            )
        return None


def _make_loose_key(header: str) -> str:
    folded = unicodedata.normalize("NFKC", clean_header(header)).casefold()
    return re.sub(r"[\s_-]+", "", folded)


def _find_similar_column(field: str, columns: list[str]) -> str | None:
    if misspelling := closest_match(field, columns):
        return misspelling
    for column in columns:
        if _is_annotated_name(column, field):
            return column
    return None


def _is_annotated_name(header: str, field: str) -> bool:
    """Return whether `header` is the field's name plus a unit or a note, like `qty (pcs)`, `qty/개` or `수량(qty)`."""
    parts = _BRACKET.split(unicodedata.normalize("NFKC", header))
    joined_name = "".join(_split_words(unicodedata.normalize("NFKC", field)))
    for part in parts:
        joined_prefixes = accumulate(_split_words(part))
        if joined_name in joined_prefixes:
            return True
    return bool(closest_match(field, parts[:1]))


def _split_words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())
