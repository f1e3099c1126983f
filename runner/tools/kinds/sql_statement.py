"""A statement as SQLAlchemy takes it. Left alone, that finds parameters in quotes, and misreads `:id::int`."""

import re
from collections.abc import Mapping
from typing import Any

from runner.json_data import Json, to_json
from runner.tools.templating import rejection

_NAME = r"[^\W\d]\w*"
_GAP = r"(?: \s | --[^\n]* | /\*.*?\*/ )*+"
_TOKENS = re.compile(
    rf"""\b[eE]'(?:[^'\\]|\\.|'')*' | '[^']*' | "[^"]*" | --[^\n]* | /\*.*?\*/
    | (?<!\w)\$(?P<tag>\w*)\$.*?\$(?P=tag)\$
    | (?P<in>(?i: (?P<not>\bnot\b {_GAP})? \bin\b )) {_GAP} (?P<open>\( {_GAP})? :(?P<list>{_NAME}) (?(open) {_GAP} \))
    | (?P<items>(?i: \bin {_GAP} \( (?! {_GAP} (?:select|with|values)\b ) )) | \( | \)
    | ::+ | (?<!\w):(?P<name>{_NAME}) (?=(?P<whole> {_GAP} [,)] )?) | :""",
    re.S | re.X,
)


def parameters_of(sql: str) -> list[str]:
    return [name for token in _TOKENS.finditer(sql) if (name := token["name"] or token["list"])]


def bound(sql: str, args: Mapping[str, Json], *, arrays: bool) -> tuple[str, dict[str, Any]]:
    """The text and its values. A list after `in` gets a parameter for each item."""
    values: dict[str, Any] = {}
    among_items = [False]  # for each open bracket

    def parameter(name: str, value: Json) -> str:
        values[name] = _bindable(value, arrays)
        return f":{name} "

    def rewritten(token: re.Match[str]) -> str:
        if name := token["list"]:
            if items := [parameter(f"{n}_{name}", item) for n, item in enumerate(_items(name, args[name]))]:
                return f"{_escaped(token['in'])} ({', '.join(items)})"
            return _among_none(bool(token["not"]), arrays)
        if name := token["name"]:
            if among_items[-1] and token["whole"] and isinstance(args[name], list):
                raise rejection(f"the list `:{name}` stands beside other items; give it an `in (:{name})` of its own")
            return parameter(name, args[name])
        if token["items"] or token[0] == "(":
            among_items.append(bool(token["items"]))
        elif token[0] == ")" and among_items[1:]:
            among_items.pop()
        return _escaped(token[0])

    return _TOKENS.sub(rewritten, sql), values


def _escaped(text: str) -> str:
    return text.replace(":", r"\:")


def _items(name: str, value: Json) -> list[Json]:
    items = value if isinstance(value, list) else [value]
    if not _is_flat(items):
        raise rejection(f"`in (:{name})` takes plain values, not mappings or inner lists; give a list of those")
    return items


def _among_none(negated: bool, arrays: bool) -> str:
    """`in ()` is not SQL, and PostgreSQL would take the empty query's column for text."""
    if arrays:
        return "<> all('{}')" if negated else "= any('{}')"
    return f"{'not in' if negated else 'in'} (select null where 1 = 0)"


def _is_flat(items: list[Json]) -> bool:
    return not any(isinstance(item, dict | list) for item in items)


def _bindable(value: Json, arrays: bool) -> Any:
    """Mappings go as JSON text, and so do lists, unless they are flat and the database has arrays."""
    if isinstance(value, list) and arrays and _is_flat(value):
        return value
    return to_json(value) if isinstance(value, dict | list) else value
