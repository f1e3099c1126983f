"""The errors that users meet, and the wording that they share."""

from collections.abc import Iterable


class RunnerError(Exception):
    """A fault whose message names the cause and the mend, and needs no traceback."""


class InvalidError(RunnerError):
    """A file, an input or an option is wrong. Nothing was spent."""


class JournalError(RunnerError):
    """The journal cannot be read or written."""


class CorruptJournalError(JournalError):
    """What the journal holds makes no sense, so trying again is of no use."""


class NodeError(RunnerError):
    """A node cannot give a result. `on_error` catches this, and nothing else."""

    def __init__(self, message: str, *, refused: bool = False) -> None:
        super().__init__(message)
        self.refused = refused
        """Whether a denial lies behind it, which no fallback may get round."""


def closest_match(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` is most likely a misspelling of."""
    from difflib import get_close_matches
    from unicodedata import normalize

    def letters(text: str) -> str:
        return normalize("NFD", text).casefold()  # Hangul syllables are compared letter by letter

    spellings = {letters(choice): choice for choice in choices}
    return next((spellings[match] for match in get_close_matches(letters(word), spellings, n=1, cutoff=0.65)), None)


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown `word`: the near spelling, or else the valid choices."""
    choices = list(choices)
    if match := closest_match(word, choices):
        return f"did you mean `{match}`?"
    return f"use one of {format_names(choices)}" if choices else "there is none to choose from"


def format_names(names: Iterable[object], most: int = 20) -> str:
    quoted = [f"`{name}`" for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")
