"""Filters and tests for what models write, beyond those of Jinja2."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from runner.data import from_json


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


FILTERS: dict[str, Callable[..., Any]] = {"fromjson": from_json}
FILTERS |= {function.__name__: function for function in (flatten, findall, code, citations)}
TESTS = {"holding": holding}
