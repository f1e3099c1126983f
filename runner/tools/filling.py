"""Filling in a tool's templates, while knowing which text a model may have chosen."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from jinja2 import nodes

from runner.data import Json, to_text
from runner.errors import NodeError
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


def refusal(message: str) -> ToolError:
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
        raise refusal(str(error)) from None


def pieces_of(template: Template, scope: Scope) -> list[Piece]:
    """The rendered text, split by where it comes from. An insertion counts also where it is empty."""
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
        raise refusal(f"`{key}` gives no mapping; make it give names with their values")
    return {str(name): value for name, value in values.items() if value is not None}


def named_texts(tree: Tree | None, scope: Scope, key: str) -> dict[str, str]:
    return {name: to_text(value) for name, value in named_values(tree, scope, key).items()}
