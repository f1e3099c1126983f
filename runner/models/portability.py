"""Change a request so that providers accept it. The journal and the request's fingerprint keep the original."""

import hashlib
import re
from dataclasses import replace

from runner.json_data import Json, digest
from runner.messages import Message
from runner.models.protocol import Model, Request, ToolDefinition
from runner.models.schemas import make_types_explicit

_NO_PARAMETERS = {"type": "object", "properties": {}}
_INVALID_CHARACTER = re.compile(r"[^A-Za-z0-9_-]")
_VALID_TOOL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_MAX_TOOL_NAME_LENGTH = 64
_IMAGES_LEFT_OUT = "[the images of this result are left out, because you cannot read images]"


def to_identifier(text: str) -> str:
    """Replace the characters that providers reject in the id or the name of a tool call."""
    return _INVALID_CHARACTER.sub("_", text)


def fix_tools(request: Request) -> Request:
    """Give the tools' schemas explicit types, and replace invalid tool names that a model has made up."""
    if not request.tools and not any(message.calls for message in request.messages):
        return request
    tools = tuple(replace(tool, parameters=make_types_explicit(tool.parameters)) for tool in request.tools)
    names = {call.name for message in request.messages for call in message.calls}
    if all(_VALID_TOOL_NAME.fullmatch(name) for name in names):
        return replace(request, tools=tools)
    return replace(request, tools=tools, messages=tuple(_fix_call_names(message) for message in request.messages))


def make_portable(request: Request, *, supports_schema: bool) -> Request:
    """Apply the rules that some providers have for requests with tools."""
    request = _define_called_tools(request)
    if request.tools or not supports_schema:
        # Given both tools and a schema, Gemini rejects the request and some other providers force a tool call.
        request = replace(request, schema=None)
    return request


def keep_valid_reasoning(request: Request, model: Model) -> tuple[Request, dict[str, Json]]:
    """Remove the signatures and reasoning in earlier replies that this model would reject.

    They are valid only for the model that produced them. Claude also binds them to everything that came before.
    Return the request, and the fields to add to its reply's `Message.native` so that later requests can tell.
    """
    origin: dict[str, Json] = {"model": model.name}
    prefix = hashlib.sha256(_digest_tools(request).encode()) if "claude" in model.name else None
    if prefix is None and not any(message.native for message in request.messages):
        return request, origin
    messages = []
    for message in request.messages:
        if message.native:
            if prefix:
                origin["prefix"] = prefix.hexdigest()
            # A reply that the first release recorded has neither field. Its server decides.
            if any(message.native.get(key, value) != value for key, value in origin.items()):
                message = replace(message, native=None)
        messages.append(message)
        if prefix:
            prefix.update(message.content_digest.encode())
    if prefix:
        origin["prefix"] = prefix.hexdigest()
    return replace(request, messages=tuple(messages)), origin


def remove_reasoning(request: Request) -> Request:
    return replace(request, messages=tuple(replace(message, native=None) for message in request.messages))


def remove_tool_images(request: Request) -> Request:
    """Replace the images in tool results with a note, for a model that reads only text."""
    messages = []
    for message in request.messages:
        if message.role == "tool" and message.files:
            message = replace(message, content=f"{message.content}\n{_IMAGES_LEFT_OUT}", files=())
        messages.append(message)
    return replace(request, messages=tuple(messages))


def _fix_call_names(message: Message) -> Message:
    if all(_VALID_TOOL_NAME.fullmatch(call.name) for call in message.calls):
        return message
    return replace(message, calls=tuple(replace(call, name=_to_tool_name(call.name)) for call in message.calls))


def _to_tool_name(name: str) -> str:
    identifier = to_identifier(name)
    if not _VALID_TOOL_NAME.match(identifier):
        identifier = f"_{identifier}"
    return identifier[:_MAX_TOOL_NAME_LENGTH]


def _define_called_tools(request: Request) -> Request:
    """Anthropic requires tool definitions whenever the conversation contains tool calls."""
    if request.tools:
        return request
    names = dict.fromkeys(call.name for message in request.messages for call in message.calls if call.name)
    if not names:
        return request
    stubs = tuple(ToolDefinition(name, "No longer available.", _NO_PARAMETERS) for name in names)
    return replace(request, tools=stubs, may_call=False)


def _digest_tools(request: Request) -> str:
    return digest([[tool.name, tool.description, tool.parameters] for tool in _define_called_tools(request).tools])
