"""Filling in a tool's templates, while knowing which text a model may have chosen."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from jinja2 import nodes

from runner.errors import NodeError
from runner.json_data import Json, to_text
from runner.language.jinja_ast import Chain
from runner.language.templates import Template, Tree
from runner.tools.protocol import Scope, ToolError

Origin = Literal["file", "inputs", "args"]
"""`file` covers `env`, and `args` covers all that is not known to be trusted."""

# Lone surrogates occur in no well-formed text, so nothing that is inserted can forge these marks.
_OPENINGS: dict[Origin, str] = {"file": "\ud800", "inputs": "\ud801", "args": "\ud802"}
_ORIGINS = {mark: origin for origin, mark in _OPENINGS.items()}
_MARK = re.compile("([\ud800-\ud802])")
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Piece:
    text: str
    origin: Origin


def rejection(message: str) -> ToolError:
    """For a call that was not made, and would be refused again."""
    return ToolError(message, started=False, transient=False)


@contextmanager
def preparing() -> Iterator[None]:
    """Around the work before a call, where a template's failure means that nothing was started."""
    try:
        yield
    except ToolError:
        raise
    except NodeError as error:
        raise rejection(str(error)) from None


def pieces_of(template: Template, scope: Scope, or_else: str = "") -> list[Piece]:
    """The rendered text, split by where it comes from. `or_else` is a further mend for a null in it."""
    pieces = _pieces(template, scope)
    if any(piece.text == "null" and piece.origin != "file" for piece in pieces) and (null := _null_in(template, scope)):
        raise rejection(
            f"{template.location}: {null} is null, and would be sent as the word `null`; "
            f"give it a value, or a `default` that is not null{or_else}"
        )
    return pieces


def filters_in(template: Template, name: str) -> list[nodes.Filter]:
    found = (template.tree, *template.tree.find_all(nodes.Filter)) if template.tree else ()
    return [node for node in found if isinstance(node, nodes.Filter) and node.name == name]


def _null_in(template: Template, scope: Scope) -> str:
    """Names the nulls that it reads, unless the word is meant: as a value's own text, or as JSON."""
    read = {".".join(map(str, chain)): _value_at(chain, scope) for chain in template.chains}
    if "null" in read.values() or filters_in(template, "tojson"):
        return ""
    return " or ".join(f"`{name}`" for name in sorted(read) if read[name] is None)


def _value_at(chain: Chain, value: Any) -> Any:
    for key in chain:
        try:
            value = value[key]
        except (LookupError, TypeError):
            return ""
    return value


def _pieces(template: Template, scope: Scope) -> list[Piece]:
    """An insertion counts also where it is empty."""
    if template.tree is None:
        return [Piece(template.text, "file")]
    rebound = {name.name for name in template.tree.find_all(nodes.Name) if name.ctx != "load"}

    def origin_of(names: frozenset[str]) -> Origin:
        if names & rebound or not names <= {"env", "inputs"}:
            return "args"
        return "inputs" if "inputs" in names else "file"

    def marked(text: str, names: frozenset[str]) -> str:
        return _OPENINGS[origin_of(names)] + _SURROGATE.sub("", text) + _OPENINGS["file"]

    if template.is_expression:
        return [Piece(template.render(scope), origin_of(template.names))]
    parts = _MARK.split(_OPENINGS["file"] + template.value(scope, marked))
    pieces = [Piece(text, _ORIGINS[mark]) for mark, text in zip(parts[1::2], parts[2::2], strict=True)]
    return [piece for piece in pieces if piece.text or piece.origin != "file"]


def named_values(tree: Tree | None, scope: Scope, key: str) -> dict[str, Json]:
    """The mapping under `key`, without its nulls."""
    values = tree.value(scope) if tree else {}
    if not isinstance(values, dict):
        raise rejection(f"`{key}` gives no mapping; make it give names with their values")
    return {str(name): value for name, value in values.items() if value is not None}


def named_texts(tree: Tree | None, scope: Scope, key: str) -> dict[str, str]:
    return {name: to_text(value) for name, value in named_values(tree, scope, key).items()}
