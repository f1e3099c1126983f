"""Rewrites a statement's `:name` parameters for SQLAlchemy.

On its own, SQLAlchemy finds parameters inside quotes and comments, and misreads `:id::int`.
"""

import re
from collections.abc import Mapping
from typing import Any

from runner.json_data import Json, to_json
from runner.tools.templating import rejection_error

_NAME = r"[^\W\d]\w*"
_GAP = r"(?: \s | --[^\n]* | /\*.*?\*/ )*+"  # Whitespace and comments.
_TOKEN = re.compile(
    rf"""
    # Strings, quoted names and comments, which contain no parameters.
      \b[eE]'(?:[^'\\]|\\.|'')*' | '[^']*' | "[^"]*" | --[^\n]* | /\*.*?\*/
    | (?<!\w)\$(?P<tag>\w*)\$.*?\$(?P=tag)\$

    # `in :name` or `in (:name)`, possibly after `not`.
    | (?P<operator>(?i: (?P<not>\bnot\b {_GAP})? \bin\b )) {_GAP}
      (?P<open>\( {_GAP})? :(?P<list_name>{_NAME}) (?(open) {_GAP} \))

    # An `in (` that starts a list of items rather than a subquery, and all other parentheses.
    | (?P<item_list>(?i: \bin {_GAP} \( (?! {_GAP} (?:select|with|values)\b ) )) | \( | \)

    # A cast, a parameter, or any other colon.
    | ::+
    | (?<!\w):(?P<name>{_NAME}) (?=(?P<item_end> {_GAP} [,)] )?)
    | :
    """,
    re.DOTALL | re.VERBOSE,
)


def find_parameters(sql: str) -> list[str]:
    names = [token["name"] or token["list_name"] for token in _TOKEN.finditer(sql)]
    return [name for name in names if name]


def bind_parameters(sql: str, args: Mapping[str, Json], *, has_arrays: bool) -> tuple[str, dict[str, Any]]:
    """Return the statement for SQLAlchemy, and its values. A list after `in` gets one parameter for each item."""
    binder = _ParameterBinder(args, has_arrays)
    rewritten = _TOKEN.sub(binder.rewrite_token, sql)
    return rewritten, binder.values


class _ParameterBinder:
    def __init__(self, args: Mapping[str, Json], has_arrays: bool) -> None:
        self.values: dict[str, Any] = {}
        self._args = args
        self._has_arrays = has_arrays
        self._open_parentheses: list[bool] = []
        """For each open parenthesis, whether it starts the item list of an `in`."""

    def rewrite_token(self, token: re.Match[str]) -> str:
        if token["list_name"]:
            return self._rewrite_in_clause(token)
        if token["name"]:
            return self._rewrite_parameter(token)
        if token["item_list"]:
            self._open_parentheses.append(True)
        elif token[0] == "(":
            self._open_parentheses.append(False)
        elif token[0] == ")" and self._open_parentheses:
            self._open_parentheses.pop()
        return _escape_colons(token[0])

    def _rewrite_in_clause(self, token: re.Match[str]) -> str:
        name = token["list_name"]
        value = self._args[name]
        items = value if isinstance(value, list) else [value]
        if not _is_flat(items):
            raise rejection_error(
                f"`in (:{name})` takes plain values, not mappings or inner lists; give a list of those"
            )
        if not items:
            return self._empty_in_clause(negated=bool(token["not"]))
        placeholders = [self._bind(f"{index}_{name}", item) for index, item in enumerate(items)]
        return f"{_escape_colons(token['operator'])} ({', '.join(placeholders)})"

    def _empty_in_clause(self, *, negated: bool) -> str:
        """Return an equivalent of `in ()`, which is not valid SQL."""
        if self._has_arrays:  # PostgreSQL would assume that the column of an empty subquery is text.
            return "<> all('{}')" if negated else "= any('{}')"
        operator = "not in" if negated else "in"
        return f"{operator} (select null where 1 = 0)"

    def _rewrite_parameter(self, token: re.Match[str]) -> str:
        name = token["name"]
        value = self._args[name]
        is_in_item_list = bool(self._open_parentheses) and self._open_parentheses[-1]
        if is_in_item_list and token["item_end"] and isinstance(value, list):
            raise rejection_error(f"the list `:{name}` stands beside other items; give it an `in (:{name})` of its own")
        return self._bind(name, value)

    def _bind(self, name: str, value: Json) -> str:
        """Record the value, and return its placeholder. Mappings become JSON text, as do lists that are not arrays."""
        is_array = self._has_arrays and isinstance(value, list) and _is_flat(value)
        if isinstance(value, dict | list) and not is_array:
            value = to_json(value)
        self.values[name] = value
        return f":{name} "  # The space separates it from a cast that follows.


def _escape_colons(text: str) -> str:
    return text.replace(":", r"\:")


def _is_flat(items: list[Json]) -> bool:
    return not any(isinstance(item, dict | list) for item in items)
