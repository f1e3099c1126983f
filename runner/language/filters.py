"""Template filters: a few for processing model output, and Jinja's own, adapted to JSON data."""

import functools
import io
import json
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from jinja2 import StrictUndefined, Undefined, pass_context
from jinja2.runtime import Context

from runner.json_data import abbreviate, from_json
from runner.language.code_blocks import find_code_blocks, select_language
from runner.language.comparison import compose
from runner.language.python_definitions import extract_definitions
from runner.language.template_output import check_size, to_json_data, to_output_text
from runner.language.template_timer import TIMER_KEY, TimedList

Filter = Callable[..., Any]

_ITERATOR_FILTERS = (
    "batch", "items", "map", "reject", "rejectattr", "reverse", "select", "selectattr", "slice", "unique",
)  # fmt: skip
_TEXT_FILTERS = (
    "capitalize", "center", "e", "escape", "indent", "lower", "replace", "striptags", "title", "trim", "truncate",
    "upper", "wordcount", "wordwrap",
)  # fmt: skip
_FORMAT_WIDTH = r"[%:][^\s\d%{}]{0,3}(\d{1,30})"
"""Matches the width or precision in `%10d` and `{:>10}`."""
_WIDTH_FROM_ARGUMENT = r"%[-+ #0-9.]{0,30}\*|:[^{}]{0,30}\{\w*\}[^{}]{0,30}\}"
"""Matches `%*d` and `{:>{}}`."""
_MAX_ROUNDING_DIGITS = 10_000
_MAX_PARTS = 1_000_000
_MAX_WRAPPING_WORK = 10**11


def flatten(items: Iterable[Any]) -> list[Any]:
    flat = []
    for item in items:
        if isinstance(item, list | tuple):
            flat.extend(flatten(item))
        else:
            flat.append(item)
    return flat


@pass_context
def findall(context: Context, text: str, pattern: str) -> list[Any]:
    started_at = time.monotonic()
    from runner.language.regular_expressions import find_all

    text = _require_text(to_json_data(text), "findall")
    timer = context[TIMER_KEY]
    timer.leave_out(time.monotonic() - started_at)  # The first import can be slow.
    while (seconds := timer.seconds_left()) > 0:  # The timeout comes early if other threads use the processor too.
        with suppress(TimeoutError):
            return find_all(pattern, text, seconds)
    raise timer.make_error("simplify the pattern of `findall`: repeats that overlap, as in `(a+)+`, are slow")


def code(text: str, index: int = 0, language: str | None = None) -> str | Undefined:
    """Return one fenced code block, or the whole text if it has none. A block that is not there is undefined."""
    if type(index) is not int or not isinstance(language, str | None):
        raise TypeError('`code` takes a position and a language, as in `code(-1)` or `code(language="python")`')
    blocks = find_code_blocks(_require_text(text, "code"))
    if not blocks:
        return text.strip("\n")
    if language:
        blocks = select_language(blocks, language)
    if -len(blocks) <= index < len(blocks):
        return blocks[index].code
    problem = f"the text has no {language or 'code'} block at position {index} (it has {len(blocks)})"
    return StrictUndefined(hint=f"{problem}; guard it with `| default(...)`")


def python_definitions(text: str) -> str:
    return extract_definitions(_require_text(text, "python_definitions"))


def _require_text(value: Any, filter_name: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"`{filter_name}` takes text, not {abbreviate(value)}")
    return value


def citations(text: str) -> list[int]:
    """Return the numbers that are cited as `[1]` or `[2, 3]`, sorted and without duplicates."""
    groups = re.findall(r"\[(\d+(?:\s*[,;-]\s*\d+)*)\]", text)
    return sorted({int(number) for group in groups for number in re.findall(r"\d+", group)})


def holding(text: str, quote: str) -> bool:
    """Implement `text is holding(quote)`, which ignores case and line breaks. An empty quote never matches."""
    quote = _fold(quote)
    return bool(quote) and quote in _fold(text)


def _fold(text: str) -> str:
    folded = compose(compose(text).casefold())  # Folding can decompose a letter.
    return " ".join(folded.split())


def prepare_format_args(pattern: str, values: Any) -> Any:
    """Check the widths in a format string, and convert its arguments so that data is written as JSON, not Python."""
    widths = [int(width) for width in re.findall(_FORMAT_WIDTH, pattern)]
    if re.search(_WIDTH_FROM_ARGUMENT, pattern):
        arguments = values.values() if isinstance(values, dict) else values
        widths += [abs(argument) for argument in arguments if isinstance(argument, int)]
    check_size(max(widths, default=0))

    def convert(value: Any) -> Any:
        return value if type(value) in (int, float) else to_output_text(value)

    if isinstance(values, dict):
        return {key: convert(value) for key, value in values.items()}
    return tuple(convert(value) for value in values)


def check_result_size(text: str, operation: str, args: Sequence[Any]) -> None:
    """Reject a string operation whose result would be too large, before the memory is allocated."""
    match operation, args:
        case "replace", [old, new, *_]:
            check_size(len(text) + text.count(str(old)) * len(str(new)))
        case "join", [list() as parts]:
            check_size(sum(len(text) + len(str(part)) for part in parts))
        case "indent", [int() | str() as width, *_]:
            check_size((text.count("\n") + 1) * (width if isinstance(width, int) else len(width)))
        case "expandtabs", [int() as width]:
            check_size(text.count("\t") * width)
        case "wordwrap", _:
            _check_wrapping(text, args)
        case _:
            widths = [arg for arg in args if isinstance(arg, int)]
            check_size(max(widths, default=0))


def _check_wrapping(text: str, args: Sequence[Any]) -> None:
    """Reject a word so long that `textwrap`, which copies the rest of it for each line, would take minutes."""
    width = max(next((arg for arg in args if type(arg) is int), 79), 1)
    separator = next((arg for arg in args if isinstance(arg, str)), "")
    check_size(len(text) // width * len(separator))
    if sum(len(word) ** 2 for word in text.split()) > _MAX_WRAPPING_WORK * width:
        raise OverflowError("a word is past the limit of what `wordwrap` can break; shorten it with `truncate`")


def _with_limited_argument(name: str, keyword: str, limit: int, function: Filter) -> Filter:
    """Wrap a filter whose work grows with its first argument, however small the value is."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        position = 2 if hasattr(function, "jinja_pass_arg") else 1
        number = args[position] if len(args) > position else kwargs.get(keyword)
        is_unfilled_batch = name == "batch" and len(args) + len(kwargs) <= position + 1
        if isinstance(number, int | float) and abs(number) > limit and not is_unfilled_batch:
            raise OverflowError(f"the argument of `{name}` is past the limit of {limit:,}")
        return function(*args, **kwargs)

    return wrapper


def _with_list_result(function: Filter) -> Filter:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        return list(result) if isinstance(result, Iterator) else result

    return wrapper


def _with_text_input(name: str, function: Filter) -> Filter:
    """Wrap a text filter so that it receives any other data as JSON text."""
    value_index = 1 if hasattr(function, "jinja_pass_arg") else 0  # Some filters take Jinja's context first.

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        text = to_output_text(args[value_index])
        filter_args = args[value_index + 1 :]
        check_result_size(text, name, (*filter_args, *kwargs.values()))
        return function(*args[:value_index], text, *filter_args, **kwargs)

    return wrapper


def _with_json_input(function: Filter) -> Filter:
    def wrapper(value: Any, *args: Any, **kwargs: Any) -> Any:
        return function(to_json_data(value), *args, **kwargs)

    return wrapper


def _format(pattern: Any, *args: Any, **kwargs: Any) -> str:
    text = to_output_text(pattern)
    return str(text % prepare_format_args(text, kwargs or args))


def _tojson(value: Any, indent: int | None = None) -> str:
    data = to_json_data(value)
    if not indent:
        return json.dumps(data, ensure_ascii=False, indent=indent)
    check_size(indent if isinstance(indent, int) else len(indent))
    text = io.StringIO()
    for piece in json.JSONEncoder(ensure_ascii=False, indent=indent).iterencode(data):
        text.write(piece)
        check_size(text.tell())
    return text.getvalue()


def build_filters(jinja_filters: Mapping[str, Filter]) -> dict[str, Filter]:
    """Return Jinja's filters, changed to produce lists and JSON and nothing random, plus this module's own."""

    @pass_context
    def join(context: Context, items: Any, d: str = "", attribute: str | None = None) -> str:
        """Templates can pass the separator by the name that Jinja gives it, `d`."""
        if attribute is not None:
            items = jinja_filters["map"](context, items, attribute=attribute)
        parts = [to_output_text(item) for item in items]
        separator = to_output_text(d)
        check_result_size(separator, "join", [parts])
        return separator.join(parts)

    @pass_context
    def add_up(context: Context, items: Any, *args: Any, **kwargs: Any) -> Any:
        """Adding up lists takes quadratic time."""
        return jinja_filters["sum"](context.environment, TimedList(items, context[TIMER_KEY]), *args, **kwargs)

    filters = {name: function for name, function in jinja_filters.items() if name != "random"}
    for name in _ITERATOR_FILTERS:
        filters[name] = _with_list_result(jinja_filters[name])
    for name in _TEXT_FILTERS:
        filters[name] = _with_text_input(name, jinja_filters[name])
    return filters | {
        "batch": _with_limited_argument("batch", "linecount", _MAX_PARTS, filters["batch"]),
        "slice": _with_limited_argument("slice", "slices", _MAX_PARTS, filters["slice"]),
        "round": _with_limited_argument("round", "precision", _MAX_ROUNDING_DIGITS, filters["round"]),
        "sum": add_up,
        "string": to_output_text,
        "pprint": to_output_text,
        "tojson": _tojson,
        "join": join,
        "format": _format,
        "flatten": _with_json_input(flatten),
        "findall": findall,
        "code": _with_json_input(code),
        "python_definitions": _with_json_input(python_definitions),
        "citations": _with_json_input(citations),
        "fromjson": _with_json_input(from_json),
    }
