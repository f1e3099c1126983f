r"""Detect backslashes that a model did not escape in JSON, as in `"\frac"` and `"C:\temp"`.

Most such strings are invalid JSON, and get a repair. These happen to be valid, and decode to control characters.
"""

import re

from runner.json_data import Json
from runner.models.normalization.errors import UnusableReplyError

_ESCAPES = {"\b": r"\b", "\f": r"\f", "\r": r"\r"}
_NEVER_MEANT = re.compile(r"\x08|[\f\r](?=[a-z])")
_NEWLINE_OR_TAB = re.compile(r"[\n\t](?=[a-z])")
_LATEX_COMMAND = r"\t(?:imes|heta|ilde|ext(?:bf|it|rm)?\{|frac)|\n(?:abla|eq|otin)\b"
_SHORT_COMMAND_IN_FORMULA = r"\$[^$\n]*(?:\t(?:au|an|anh|o|op)|\n(?:u|e|eg|ot))(?![a-z])[^$\n]*\$"
_WINDOWS_PATH = r"(?<!\w)[C-H]:[\n\t][a-z]"
_PROBABLY_NOT_MEANT = re.compile("|".join((_LATEX_COMMAND, _SHORT_COMMAND_IN_FORMULA, _WINDOWS_PATH)))


def restore_backslashes(value: Json, *, strict: bool) -> Json:
    if isinstance(value, str):
        return _restore_in_text(value, strict=strict)
    if isinstance(value, list):
        return [restore_backslashes(item, strict=strict) for item in value]
    if isinstance(value, dict):
        return {key: restore_backslashes(item, strict=strict) for key, item in value.items()}
    return value


def _restore_in_text(text: str, *, strict: bool) -> str:
    if not _NEVER_MEANT.search(text):
        if strict and _PROBABLY_NOT_MEANT.search(text):
            raise _ambiguous_error()
        return text
    if _NEWLINE_OR_TAB.search(text):  # The model leaves backslashes unescaped, so this may be one of them too.
        raise _ambiguous_error()
    return _NEVER_MEANT.sub(lambda match: _ESCAPES[match[0]], text)


def _ambiguous_error() -> UnusableReplyError:
    return UnusableReplyError(
        "its JSON has backslashes that are not escaped; ask for plain text, or use another model",
        feedback=(
            r"That reply cannot be used: in a JSON string, a single backslash starts an escape, such as \t for a tab. "
            r'Write each backslash of the text twice, as in "\\times" or "C:\\temp". Reply again.'
        ),
    )
