"""Divides up a reply's tokens, so that its JSON can always be closed within `max_tokens`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from runner.json_data import Json, to_json
from runner.models.protocol import Request

# The tokens that are reserved for each value that is still to be written.
MIN_STRING_TOKENS = 4
MIN_NUMBER_TOKENS = 6

# Multiples of the target length.
_MAX_REPLY_RATIO = 6
_MAX_STRING_RATIO = 2

_DEFAULT_LIMIT = 4096
_SAFETY_MARGIN = 2
_MAX_SCHEMA_DEPTH = 8


@dataclass(frozen=True)
class TokenBudget:
    """The length limits of one reply, all in tokens."""

    limit: int
    """The reply is cut off here."""
    target: int | None
    """Past this, text and lists end at their next natural break."""
    close_after: int
    """Past this, JSON is closed as soon as its schema allows."""
    string_limit: int
    """The maximum for one JSON string."""

    @classmethod
    def for_request(cls, request: Request, target: int | None) -> Self:
        size = _largest(_estimate_size(schema, schema, 0) for schema in _reply_schemas(request))
        call_prefix_tokens = max((len(tool.name) // 2 + 4 for tool in request.tools), default=0)
        reserved = size.tokens + call_prefix_tokens + _SAFETY_MARGIN

        if target:
            limit = request.max_tokens or reserved + _MAX_REPLY_RATIO * target
            close_after = min(limit - reserved, _MAX_REPLY_RATIO * target)
        else:
            limit = request.max_tokens or _DEFAULT_LIMIT
            close_after = limit - reserved

        per_string = max(close_after, 0) // max(size.strings, 1)
        if target:
            per_string = min(per_string, _MAX_STRING_RATIO * target)
        return cls(limit, target, close_after, MIN_STRING_TOKENS + per_string)


def _reply_schemas(request: Request) -> list[Mapping[str, Json]]:
    """Return the schema of each JSON value that the reply can be: a tool's arguments or a typed answer."""
    schemas: list[Mapping[str, Json]] = []
    if request.may_call:
        schemas += [tool.parameters for tool in request.tools]
    if request.schema is not None:
        schemas.append(request.schema)
    return schemas


class _SizeEstimate(NamedTuple):
    """A generous estimate for a short value of some schema: its tokens, and the number of strings in it."""

    tokens: int
    strings: int = 0


def _estimate_size(schema: Json, root: Mapping[str, Json], depth: int) -> _SizeEstimate:
    if not isinstance(schema, Mapping) or depth > _MAX_SCHEMA_DEPTH:
        return _SizeEstimate(MIN_NUMBER_TOKENS)
    if "const" in schema:
        return _SizeEstimate(_estimate_tokens(schema["const"]))
    if choices := schema.get("enum"):
        return _SizeEstimate(max(_estimate_tokens(choice) for choice in choices))
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return _estimate_size(root.get("$defs", {}).get(name), root, depth + 2)
    if subschemas := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return _largest(_estimate_size(subschema, root, depth + 1) for subschema in subschemas)
    if properties := schema.get("properties"):
        return _estimate_object_size(properties, root, depth)

    types = schema.get("type", "string")  # One name or a list of names; `in` works on both.
    if "array" in types:
        item = _estimate_size(schema.get("items"), root, depth + 1)
        count = max(schema.get("minItems", 1), 1)
        punctuation = count + 2  # A comma per item, and the brackets.
        return _SizeEstimate(item.tokens * count + punctuation, item.strings * count)
    if "object" in types:  # With no properties listed, assume one key and one string value.
        return _SizeEstimate(2 * MIN_STRING_TOKENS + 10, strings=2)
    if "string" in types:
        return _SizeEstimate(MIN_STRING_TOKENS + 4 + schema.get("minLength", 0) // 2, strings=1)
    return _SizeEstimate(MIN_NUMBER_TOKENS + 2)


def _estimate_object_size(properties: Mapping[str, Json], root: Mapping[str, Json], depth: int) -> _SizeEstimate:
    tokens = 2  # The braces.
    strings = 0
    for name, schema in properties.items():
        value = _estimate_size(schema, root, depth + 1)
        tokens += _estimate_tokens(name) + 1 + value.tokens  # The key, a separator and the value.
        strings += value.strings
    return _SizeEstimate(tokens, strings)


def _estimate_tokens(value: Json) -> int:
    """Assume three characters per token for ASCII, and one token per byte for other text."""
    text = to_json(value)
    if text.isascii():
        return len(text) // 3 + 2
    return len(text.encode())


def _largest(estimates: Iterable[_SizeEstimate]) -> _SizeEstimate:
    return max(estimates, default=_SizeEstimate(0))
