r"""Runs patterns in the syntax of `re` on the `regex` library, which has a timeout.

The two read some patterns differently, such as `\w`, `\b`, `a{e}` and `[[:alpha:]]`. So `re` parses the pattern, and
it is written out again in a form that means the same to `regex`.
"""

import re
from functools import lru_cache
from re import _parser  # type: ignore[attr-defined]
from typing import Any

import regex  # type: ignore[import-untyped,unused-ignore]

_UNICODE_CATEGORIES = {"DIGIT": r"\p{Nd}", "SPACE": r"\s\x1c-\x1f", "WORD": r"\p{L}\p{N}_"}
_ASCII_CATEGORIES = {"DIGIT": "0-9", "SPACE": r"\t-\r ", "WORD": "A-Za-z0-9_"}
_REPEAT_SUFFIXES = {"MAX_REPEAT": "", "MIN_REPEAT": "?", "POSSESSIVE_REPEAT": "+"}


def find_all(pattern: str, text: str, seconds: float) -> list[Any]:
    """Return what `re.findall` does, or raise `TimeoutError` after `seconds` of processor time."""
    matches: list[Any] = _compile(pattern).findall(text, timeout=seconds)
    return matches


@lru_cache(maxsize=256)
def _compile(pattern: str) -> Any:
    flags = re.compile(pattern).flags  # This also rejects what `re` does not allow.
    translated = _write_group(_parser.parse(pattern), flags)
    alphabet = regex.ASCII if flags & re.ASCII else regex.UNICODE
    # Version 1 nests sets. Its full case folding is turned off.
    return regex.compile(f"(?V1-f){translated}", alphabet)


def _write_group(items: Any, flags: int) -> str:
    alphabet = "a" if flags & re.ASCII else "u"
    case = "i" if flags & re.IGNORECASE else "-i"
    return f"(?{alphabet}{case}:{_write_sequence(items, flags)})"


def _write_sequence(items: Any, flags: int) -> str:
    return "".join(_write_item(str(operator), argument, flags) for operator, argument in items)


def _write_item(operator: str, argument: Any, flags: int) -> str:
    match operator:
        case "LITERAL":
            return _write_character(argument)
        case "NOT_LITERAL":
            return f"[^{_write_character(argument)}]"
        case "ANY":
            return "(?s:.)" if flags & re.DOTALL else "."
        case "IN":
            return _write_set(argument, flags)
        case "AT":
            return _write_anchor(str(argument), flags)
        case "GROUPREF":
            return rf"\g<{argument}>"
        case "FAILURE":
            return "(?!)"
        case _:
            return _write_compound(operator, argument, flags)


def _write_compound(operator: str, argument: Any, flags: int) -> str:
    match operator, argument:
        case "BRANCH", (_, branches):
            alternatives = "|".join(_write_sequence(branch, flags) for branch in branches)
            return f"(?:{alternatives})"
        case "SUBPATTERN", (number, added, removed, items):
            if number:
                return f"({_write_sequence(items, flags)})"
            if added & re.UNICODE:
                removed |= re.ASCII
            return _write_group(items, (flags | added) & ~removed)
        case "ATOMIC_GROUP", items:
            return f"(?>{_write_sequence(items, flags)})"
        case "ASSERT" | "ASSERT_NOT", (direction, items):
            side = "<" if direction < 0 else ""
            sign = "=" if operator == "ASSERT" else "!"
            return f"(?{side}{sign}{_write_sequence(items, flags)})"
        case "GROUPREF_EXISTS", (number, if_matched, otherwise):
            return f"(?({number}){_write_sequence(if_matched, flags)}|{_write_sequence(otherwise or (), flags)})"
        case _:
            least, most, items = argument
            bounds = f"{least}," if most == _parser.MAXREPEAT else f"{least},{most}"
            return f"(?:{_write_sequence(items, flags)}){{{bounds}}}{_REPEAT_SUFFIXES[operator]}"


def _write_character(code: int) -> str:
    return rf"\U{code:08x}"


def _write_set(members: Any, flags: int) -> str:
    parts = []
    for operator, argument in members:
        match str(operator):
            case "NEGATE":
                parts.append("^")
            case "LITERAL":
                parts.append(_write_character(argument))
            case "RANGE":
                parts.append("-".join(map(_write_character, argument)))
            case _:
                parts.append(_write_category(str(argument), flags))
    return f"[{''.join(parts)}]"


def _write_category(name: str, flags: int) -> str:
    categories = _ASCII_CATEGORIES if flags & re.ASCII else _UNICODE_CATEGORIES
    members = categories[name.rpartition("_")[2]]
    return f"[^{members}]" if "NOT" in name else f"[{members}]"


def _write_anchor(name: str, flags: int) -> str:
    word = _write_category("WORD", flags)
    is_multiline = flags & re.MULTILINE
    return {
        "AT_BEGINNING": "(?m:^)" if is_multiline else r"\A",
        "AT_END": "(?m:$)" if is_multiline else "$",
        "AT_BEGINNING_STRING": r"\A",
        "AT_END_STRING": r"\Z",
        "AT_BOUNDARY": f"(?:(?<={word})(?!{word})|(?<!{word})(?={word}))",
        "AT_NON_BOUNDARY": rf"(?:(?<={word})(?={word})|(?<!{word})(?!{word})(?!\A\Z))",
    }[name]
