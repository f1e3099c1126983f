"""Remove the `<think>` section that open reasoning models write before their reply, if the server leaves it in."""

import re

_START = "<think>"
_END = "</think>"
_END_OF_LINE = re.compile(r"</think>[ \t]*\r?\n|^</think>", re.MULTILINE)


def remove_thinking(text: str) -> str:
    while text.lstrip().startswith(_START):
        text = text.partition(_END)[2].lstrip()
    if _END not in text:
        return text

    # Many chat templates put the opening tag in the prompt, so the reply has only the closing one.
    end = _END_OF_LINE.search(text)
    if end is None:
        return text
    before = text[: end.start()]
    is_quoted = _START in before or before.count("`") % 2 == 1
    return text if is_quoted else text[end.end() :].lstrip()
