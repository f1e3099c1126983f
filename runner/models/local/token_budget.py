"""How a reply's tokens are shared out, so that its JSON can be closed within `max_tokens`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from runner.json_data import Json, to_json
from runner.models.protocol import Request

SHORTEST_STRING = 4
SHORTEST_NUMBER = 6
"""The tokens that are kept back for each value that is still to come."""

_DEFAULT_LIMIT = 4096
_DEEPEST = 8


@dataclass(frozen=True)
class TokenBudget:
    """All in tokens."""

    limit: int
    """Where the reply is cut off."""
    target: int | None
    """Past this, text and lists end at their next natural break."""
    spare: int
    """Past this, JSON is closed as soon as its schema allows."""
    string: int
    """The most for one string."""

    @classmethod
    def of(cls, request: Request, target: int | None) -> Self:
        schemas = [tool.parameters for tool in request.tools if request.may_call]
        schemas += [] if request.schema is None else [request.schema]
        frame = _largest(_frame(schema, schema, 0) for schema in schemas)
        kept = frame.tokens + max((len(tool.name) // 2 + 4 for tool in request.tools), default=0) + 2
        limit = request.max_tokens or (kept + 6 * target if target else _DEFAULT_LIMIT)
        spare = min(limit - kept, 6 * target) if target else limit - kept
        share = max(spare, 0) // max(frame.strings, 1)
        return cls(limit, target, spare, SHORTEST_STRING + min(share, 2 * target if target else share))


class _Frame(NamedTuple):
    """A generous guess at a short value of some type: its tokens, and how many strings it holds."""

    tokens: int
    strings: int = 0


def _frame(schema: Json, root: Mapping[str, Json], depth: int) -> _Frame:
    if not isinstance(schema, Mapping) or depth > _DEEPEST:
        return _Frame(SHORTEST_NUMBER)
    if choices := [schema["const"]] if "const" in schema else schema.get("enum"):
        return _Frame(max(_cost(choice) for choice in choices))
    if "$ref" in schema:
        named = root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2])
        return _frame(named, root, depth + 2)
    if parts := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return _largest(_frame(part, root, depth + 1) for part in parts)
    if properties := schema.get("properties"):
        fields = [_frame(part, root, depth + 1) for part in properties.values()]
        keys = sum(_cost(name) + 1 for name in properties)
        return _Frame(keys + sum(field.tokens for field in fields) + 2, sum(field.strings for field in fields))
    kinds = schema.get("type", "string")
    if "array" in kinds:
        item, count = _frame(schema.get("items"), root, depth + 1), max(schema.get("minItems", 1), 1)
        return _Frame((item.tokens + 1) * count + 2, item.strings * count)
    if "object" in kinds:
        return _Frame(2 * SHORTEST_STRING + 10, 2)
    if "string" in kinds:
        return _Frame(SHORTEST_STRING + 4 + schema.get("minLength", 0) // 2, 1)
    return _Frame(SHORTEST_NUMBER + 2)


def _cost(value: Json) -> int:
    text = to_json(value)
    return len(text) // 3 + 2 if text.isascii() else len(text.encode())


def _largest(frames: Iterable[_Frame]) -> _Frame:
    return max(frames, default=_Frame(0))
