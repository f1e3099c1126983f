"""Renders a tool's templates, and tracks which parts of the text a model may have chosen."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from jinja2 import nodes

from runner.errors import NodeError
from runner.json_data import Json, to_text
from runner.language.jinja_ast import Chain
from runner.language.templates import DataTemplate, Template
from runner.tools.protocol import Scope, ToolError

Origin = Literal["file", "inputs", "args"]
"""Where text comes from. `file` includes `env`, and `args` includes everything that is not known to be trusted."""

# While a template is rendered, a marker starts the text of each origin. Markers are lone surrogates, which no
# well-formed text contains and which are removed from inserted values, so a value cannot forge one.
_MARKER_BY_ORIGIN: dict[Origin, str] = {"file": "\ud800", "inputs": "\ud801", "args": "\ud802"}
_ORIGIN_BY_MARKER = {marker: origin for origin, marker in _MARKER_BY_ORIGIN.items()}
_MARKER = re.compile("([\ud800-\ud802])")
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Fragment:
    """A part of a rendered template."""

    text: str
    origin: Origin


def rejection_error(message: str) -> ToolError:
    """Return the error for a call that was not made, and that a retry would not fix."""
    return ToolError(message, started=False, transient=False)


@contextmanager
def reject_template_errors() -> Iterator[None]:
    """Wrap the work before a call, where a failing template means that nothing was started."""
    try:
        yield
    except ToolError:
        raise
    except NodeError as error:
        raise rejection_error(str(error)) from error


def render_fragments(template: Template, scope: Scope, null_hint: str = "") -> list[Fragment]:
    """Render `template`, split by origin. An inserted null is rejected, and `null_hint` ends that message."""
    fragments = _split_by_origin(template, scope)
    if any(fragment.text == "null" and fragment.origin != "file" for fragment in fragments):
        null_names = _find_unintended_nulls(template, scope)
        if null_names:
            names = " or ".join(f"`{name}`" for name in null_names)
            raise rejection_error(
                f"{template.location}: {names} is null, and would be sent as the word `null`; "
                f"give it a value, or a `default` that is not null{null_hint}"
            )
    return fragments


def join_fragments(fragments: list[Fragment]) -> str:
    return "".join(fragment.text for fragment in fragments)


def render_mapping(tree: DataTemplate | None, scope: Scope, key: str) -> dict[str, Json]:
    """Render the mapping under the YAML key `key`, and drop its nulls."""
    values = tree.value(scope) if tree else {}
    if not isinstance(values, dict):
        raise rejection_error(f"`{key}` gives no mapping; make it give names with their values")
    return {str(name): value for name, value in values.items() if value is not None}


def render_text_mapping(tree: DataTemplate | None, scope: Scope, key: str) -> dict[str, str]:
    """Like `render_mapping`, with each value converted to text."""
    return {name: to_text(value) for name, value in render_mapping(tree, scope, key).items()}


def find_filters(template: Template, name: str) -> list[nodes.Filter]:
    """Return each use of the Jinja filter `name`."""
    if template.tree is None:
        return []
    candidates = [template.tree, *template.tree.find_all(nodes.Filter)]
    return [node for node in candidates if isinstance(node, nodes.Filter) and node.name == name]


def _find_unintended_nulls(template: Template, scope: Scope) -> list[str]:
    """Return the null variables that `template` reads, unless the word `null` is intended: as text, or as JSON."""
    values = {".".join(map(str, chain)): _look_up(chain, scope) for chain in template.chains}
    if "null" in values.values() or find_filters(template, "tojson"):
        return []
    return sorted(name for name, value in values.items() if value is None)


def _look_up(chain: Chain, scope: Scope) -> Any:
    """Return the value at a path such as `args.user.name`, or empty text if it is missing."""
    value: Any = scope
    for key in chain:
        try:
            value = value[key]
        except (LookupError, TypeError):
            return ""
    return value


def _split_by_origin(template: Template, scope: Scope) -> list[Fragment]:
    """Render `template` into fragments. A value from `inputs` or `args` is a fragment even if it is empty."""
    if template.tree is None:
        return [Fragment(template.text, "file")]
    assigned_names = {name.name for name in template.tree.find_all(nodes.Name) if name.ctx != "load"}
    trusted_names = {"env", "inputs"} - assigned_names

    def classify(names: frozenset[str]) -> Origin:
        if not names <= trusted_names:
            return "args"
        return "inputs" if "inputs" in names else "file"

    def add_markers(text: str, names: frozenset[str]) -> str:
        return _MARKER_BY_ORIGIN[classify(names)] + _SURROGATE.sub("", text) + _MARKER_BY_ORIGIN["file"]

    if template.is_expression:
        return [Fragment(template.render(scope), classify(template.names))]

    marked_text = _MARKER_BY_ORIGIN["file"] + template.value(scope, add_markers)
    parts = _MARKER.split(marked_text)  # ["", marker, text, marker, text, ...]
    fragments = []
    for marker, text in zip(parts[1::2], parts[2::2], strict=True):
        origin = _ORIGIN_BY_MARKER[marker]
        if text or origin != "file":
            fragments.append(Fragment(text, origin))
    return fragments
