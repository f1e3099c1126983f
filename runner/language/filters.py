"""The filters of templates: some for what models write, and those of Jinja2 fitted to JSON data."""

import functools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from jinja2 import pass_context
from jinja2.runtime import Context

from runner.json_data import from_json
from runner.language.template_output import as_text, settle, within_limit

Filter = Callable[..., Any]

_GIVE_ITERATORS = (
    "batch",
    "items",
    "map",
    "reject",
    "rejectattr",
    "reverse",
    "select",
    "selectattr",
    "slice",
    "unique",
)
_TAKE_TEXT = (
    *("capitalize", "center", "e", "escape", "indent", "lower", "replace", "striptags", "title", "trim", "truncate"),
    *("upper", "wordcount", "wordwrap"),
)


def flatten(items: Iterable[Any]) -> list[Any]:
    return [leaf for item in items for leaf in (flatten(item) if isinstance(item, list | tuple) else [item])]


def findall(text: str, pattern: str) -> list[Any]:
    return re.findall(pattern, text)


def code(text: str) -> str:
    """The first fenced block, or else the whole text."""
    fenced = re.search(r"^[ \t]*```[^\n`]*\n(.*?)(?:^[ \t]*```|\Z)", text, re.DOTALL | re.MULTILINE)
    return (fenced[1] if fenced else text).strip("\n")


def citations(text: str) -> list[int]:
    """The numbers cited as `[1]` or `[2, 3]`, sorted, each once."""
    groups = re.findall(r"\[(\d+(?:\s*[,;-]\s*\d+)*)\]", text)
    return sorted({int(number) for group in groups for number in re.findall(r"\d+", group)})


def holding(text: str, quote: str) -> bool:
    """Whether `quote` stands in `text`, letter case and line breaks aside. An empty quote stands nowhere."""
    whole, part = (" ".join(words.casefold().split()) for words in (text, quote))
    return bool(part) and part in whole


def format_values(pattern: str, values: Any) -> Any:
    """The arguments of a format, with data as JSON rather than as Python."""
    within_limit(max(map(int, re.findall(r"[%:][^\s\d%{}]{0,3}(\d{1,30})", pattern)), default=0))

    def shown(value: Any) -> Any:
        return value if type(value) in (int, float) else as_text(value)

    return (
        {key: shown(value) for key, value in values.items()} if isinstance(values, dict) else tuple(map(shown, values))
    )


def check_growth(text: str, operation: str, args: Sequence[Any]) -> None:
    """Refuses a giant result before its memory is spent."""
    match operation, args:
        case "replace", [old, new, *_]:
            within_limit(len(text) + text.count(str(old)) * len(str(new)))
        case "join", [list() as parts]:
            within_limit(sum(len(text) + len(str(part)) for part in parts))
        case _:
            within_limit(max((arg for arg in args if isinstance(arg, int)), default=0))


def _listing(function: Filter) -> Filter:
    @functools.wraps(function)
    def listing(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        return list(result) if isinstance(result, Iterator) else result

    return listing


def _of_text(name: str, function: Filter) -> Filter:
    """A text filter that sees other data as JSON."""
    at = 1 if hasattr(function, "jinja_pass_arg") else 0

    @functools.wraps(function)
    def of_text(*args: Any, **kwargs: Any) -> Any:
        text, rest = as_text(args[at]), args[at + 1 :]
        check_growth(text, name, (*rest, *kwargs.values()))
        return function(*args[:at], text, *rest, **kwargs)

    return of_text


def _of_data(function: Filter) -> Filter:
    return lambda value, *args, **kwargs: function(settle(value), *args, **kwargs)


def _format(pattern: Any, *args: Any, **kwargs: Any) -> str:
    text = as_text(pattern)
    return str(text % format_values(text, kwargs or args))


def _tojson(value: Any, indent: int | None = None) -> str:
    return json.dumps(settle(value), ensure_ascii=False, indent=indent)


def filters_from(jinjas: Mapping[str, Filter]) -> dict[str, Filter]:
    """Jinja2's filters, made to give lists and JSON and nothing random, and those above."""

    @pass_context
    def join(context: Context, items: Any, d: str = "", attribute: str | None = None) -> str:
        items = items if attribute is None else jinjas["map"](context, items, attribute=attribute)
        parts, separator = [as_text(item) for item in items], as_text(d)
        check_growth(separator, "join", [parts])
        return separator.join(parts)

    filters = {name: function for name, function in jinjas.items() if name != "random"}
    filters |= {name: _listing(jinjas[name]) for name in _GIVE_ITERATORS}
    filters |= {name: _of_text(name, jinjas[name]) for name in _TAKE_TEXT}
    filters |= {"string": as_text, "pprint": as_text, "tojson": _tojson, "join": join, "format": _format}
    filters |= {function.__name__: _of_data(function) for function in (flatten, findall, code, citations)}
    return filters | {"fromjson": _of_data(from_json)}
