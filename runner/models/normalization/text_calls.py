"""Recognize tool calls that a model wrote as text, because it or its server does not use the API's own format.

A call is made only if the model cannot have meant anything else: it is in tool call tags, or it is the whole reply.
"""

import re
from collections.abc import Collection
from dataclasses import replace

from runner.json_data import Json, from_json, to_json
from runner.messages import Message, ToolCall
from runner.models.normalization.errors import UnusableReplyError
from runner.models.protocol import Request
from runner.models.structured_output import find_embedded_json

_NAME_KEYS = ("name", "tool", "tool_name", "function", "action")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "tool_input", "action_input")
_OTHER_KEYS = ("type", "id")

_START_TAG = re.compile(
    r"<\|?(?:tool_calls?|function_calls?|tool_use|tool_code|python_tag)\|?>|\[TOOL_(?:CALLS|REQUEST)\]"
    r"|<function=|<invoke name=|<.tool.calls?.begin.>|<\|tool_call(?:s_section)?_(?:begin|start)\|>|\bto=functions\."
)
_END_TAG = re.compile(r"</(?:tool_calls?|function_calls?|tool_use|tool_code)>|\[END_TOOL_REQUEST\]|<\|eom_id\|>")
_FENCE = re.compile(r"```[\w-]*")
_CODE_SPAN = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_CALL_SYNTAX = re.compile(r"(?:Call: *|\[)?([\w.-]+) *(?:\(.*\)|\{.*\})\]?", re.DOTALL)
_REACT_ACTION = re.compile(r"^Action: *`?([\w.-]+)`?\s*(?:Action Input:|\[|\()", re.MULTILINE)


def extract_text_calls(request: Request, message: Message, *, strict: bool) -> Message:
    """Return the message with its text converted to calls, or unchanged if it is an answer."""
    text = message.content
    tool_names = {tool.name for tool in request.tools}
    calls: list[ToolCall] | None

    if tag := _find_start_tag(text):
        calls = _parse_only_calls(_END_TAG.sub("", _START_TAG.sub("", text[tag.start() :])))
        if not calls:
            raise _written_as_text_error()
        return Message("assistant", text[: tag.start()].strip(), tuple(calls))

    if _is_typed_answer(text, request):
        return message
    calls = _parse_only_calls(text)
    if calls and all(call.name in tool_names for call in calls):
        return replace(message, content="", calls=tuple(calls), native=None)
    if _ends_with_call(text, tool_names):
        raise _written_as_text_error()
    # An answer can also quote a call, or be a call of some other program's tool.
    if strict and (calls or _mentions_call(text, tool_names)):
        raise _written_as_text_error()
    return message


def _find_start_tag(text: str) -> re.Match[str] | None:
    """Return the first tag that starts a call, unless it is quoted as code or is part of a JSON string."""
    if not _START_TAG.search(text):
        return None
    quoted = [range(*span.span()) for span in _CODE_SPAN.finditer(text)]
    quoted += [range(found.start, found.end) for found in find_embedded_json(text)]
    for tag in _START_TAG.finditer(text):
        if not any(tag.start() in span for span in quoted):
            return tag
    return None


def _is_typed_answer(text: str, request: Request) -> bool:
    """Return whether the text has the fields of the node's answer, which may well describe a call."""
    if request.schema is None:
        return False
    fields = request.schema.get("items", request.schema).get("properties", {})
    for found in find_embedded_json(text):
        objects = found.value if isinstance(found.value, list) else [found.value]
        if objects and all(isinstance(item, dict) and item and item.keys() <= fields.keys() for item in objects):
            return True
    return False


def _parse_only_calls(text: str) -> list[ToolCall] | None:
    """Return the calls in a text that has nothing else but code fences."""
    calls = []
    position = 0
    for found in find_embedded_json(text):
        parsed = _parse_calls(found.value)
        if not parsed or not _is_blank(text[position : found.start]):
            return None
        calls += parsed
        position = found.end
    return calls if _is_blank(text[position:]) else None


def _is_blank(text: str) -> bool:
    return not _FENCE.sub("", text).strip(" \t\r\n,;")


def _parse_calls(value: Json) -> list[ToolCall]:
    """Return the calls that a JSON value describes. Return none if any part of it is something else."""
    if isinstance(value, dict) and value.keys() & {"tool_calls", "tool_call", "function_call"} and len(value) == 1:
        (value,) = value.values()
    calls = []
    for item in value if isinstance(value, list) else [value]:
        call = _parse_call(item)
        if call is None:
            return []
        calls.append(call)
    return calls


def _parse_call(value: Json) -> ToolCall | None:
    if not isinstance(value, dict):
        return None
    if isinstance(value.get("function"), dict):
        value = value["function"]
    fields = {key: item for key, item in value.items() if key not in _OTHER_KEYS}
    names = [fields[key] for key in _NAME_KEYS if key in fields]
    arguments = [fields[key] for key in _ARGUMENT_KEYS if key in fields]
    match names, arguments:
        case [str(name)], [dict() as given] if len(fields) == 2:
            return ToolCall("", name, to_json(given))
        case [str(name)], [str(given)] if len(fields) == 2 and _is_json_object(given):
            return ToolCall("", name, given)
        case _:
            return None


def _is_json_object(text: str) -> bool:
    try:
        return isinstance(from_json(text), dict)
    except ValueError:
        return False


def _ends_with_call(text: str, tool_names: Collection[str]) -> bool:
    """Return whether the reply stops at a call, in JSON that may be invalid or in another notation."""
    bare_text = _FENCE.sub("", text).strip(" \t\r\n`")
    for match in (_CALL_SYNTAX.fullmatch(bare_text), _REACT_ACTION.search(text)):
        if match and match[1] in tool_names:
            return True
    embedded = list(find_embedded_json(text))
    if embedded and _is_blank(text[embedded[-1].end :]):
        last = embedded[-1]
        has_arguments = any(f'"{key}"' in text[last.start :] for key in _ARGUMENT_KEYS)
        return has_arguments and _mentions_call(text[last.start :], tool_names)
    return bare_text.startswith(("{", "[")) and _mentions_call(text, tool_names)


def _mentions_call(text: str, tool_names: Collection[str]) -> bool:
    if "{" not in text:
        return False
    names = "|".join(map(re.escape, tool_names))
    return bool(re.search(rf"""["'](?:{"|".join(_NAME_KEYS)})["']\s*:\s*["'](?:{names})["']\s*[,}}]""", text))


def _written_as_text_error() -> UnusableReplyError:
    return UnusableReplyError(
        "it wrote a tool call as text; turn on tool calling in the server, or use a model that can call tools",
        feedback=(
            "That reply has a tool call written as text, so no tool was run. "
            "If you need the tool, call it in the proper way and write nothing else. Otherwise, give your answer."
        ),
    )
