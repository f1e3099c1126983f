"""The errors that users see, and helpers for their messages."""

from collections.abc import Iterable


class RunnerError(Exception):
    """An error whose message names the cause and the fix, so that it needs no traceback."""


class InvalidError(RunnerError):
    """A file, an input or an option is invalid. Nothing was spent."""


class JournalError(RunnerError):
    """The journal cannot be read or written."""


class CorruptJournalError(JournalError):
    """The journal's content is damaged, so a retry cannot help."""


class NodeError(RunnerError):
    """A node cannot produce a result. This is the only error that `on_error` catches."""

    def __init__(self, message: str, *, refused: bool = False) -> None:
        super().__init__(message)
        self.refused = refused
        """Whether a denial caused it. A fallback must not bypass a denial."""


def closest_match(word: str, choices: Iterable[str]) -> str | None:
    """Return the choice that `word` is most likely a misspelling of."""
    from difflib import get_close_matches
    from unicodedata import normalize

    def fold(text: str) -> str:
        return normalize("NFD", text).casefold()  # NFD compares Hangul syllables letter by letter.

    spellings = {fold(choice): choice for choice in choices}
    matches = get_close_matches(fold(word), spellings, n=1, cutoff=0.65)
    return spellings[matches[0]] if matches else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return the hint for an unknown `word`: its likely spelling, or else the valid choices."""
    choices = list(choices)
    if match := closest_match(word, choices):
        return f"did you mean `{match}`?"
    return f"use one of {format_names(choices)}" if choices else "there is none to choose from"


def format_names(names: Iterable[object], limit: int = 20) -> str:
    """Join names in backticks, and count those beyond the limit."""
    quoted = [f"`{name}`" for name in names]
    text = ", ".join(quoted[:limit])
    if len(quoted) > limit:
        text += f" and {len(quoted) - limit} more"
    return text
