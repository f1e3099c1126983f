"""Renders a diagram as a Mermaid flowchart."""

import re
from collections import defaultdict

from runner.diagram import theme
from runner.diagram.elements import Diagram, DiagramShape, build_diagram
from runner.diagram.labels import sanitize
from runner.language.workflow import Workflow

_MARKER_BRACKETS = ("([", "])")
_DEFAULT_BRACKETS = ("(", ")")
_BRACKETS_BY_KIND = {"ask": ("{{", "}}"), "tool": ("[[", "]]"), "value": ("[", "]")}
"""In Mermaid, the brackets around a label choose the node's shape."""

_SPECIAL_CHARACTER = re.compile(r"""["#&<>`*\\$%~\[\]|;]|:(?! )|(?<![^\W_])_|_(?![^\W_])""")
"""Matches a character that Mermaid, Markdown or HTML would treat as syntax."""


def render_mermaid(workflow: Workflow) -> str:
    """Return the source of the workflow's flowchart."""
    chart = _Flowchart()
    body = chart.render_block(build_diagram(workflow))
    body += chart.render_styles()
    return "\n".join(["flowchart TD", *_indent(body)]) + "\n"


class _Flowchart:
    def __init__(self) -> None:
        self._id_count = 0
        self._ids_by_style: defaultdict[str, list[str]] = defaultdict(list)

    def render_block(self, diagram: Diagram) -> list[str]:
        ids = {key: self._generate_id() for key in diagram.shapes}
        lines = []
        for key, shape in diagram.shapes.items():
            if shape.inner:
                lines += self._render_subgraph(shape, shape.inner, ids[key])
            else:
                lines += self._render_shape(shape, ids[key])
        for arrow in diagram.arrows:
            link = "-.->" if arrow.is_dashed else "-->"
            caption = f"|{_format_label(arrow.caption)}|" if arrow.caption else ""
            lines.append(f"{ids[arrow.source]} {link}{caption} {ids[arrow.target]}")
        return lines

    def render_styles(self) -> list[str]:
        """Return the class definitions for the shapes rendered so far."""
        lines = []
        for name, style in (theme.KIND_STYLES | theme.RISK_STYLES).items():
            if ids := self._ids_by_style.get(name):
                lines.append(f"classDef {name} fill:{style.fill},stroke:{style.outline},color:{theme.TEXT}")
                lines.append(f"class {','.join(ids)} {name}")
        return lines

    def _generate_id(self) -> str:
        """Return a new id. A node's name cannot serve as one, because it may be a Mermaid keyword."""
        self._id_count += 1
        return f"n{self._id_count}"

    def _render_subgraph(self, shape: DiagramShape, inner: Diagram, shape_id: str) -> list[str]:
        title = _format_label(f"{shape.name}: {', '.join(shape.captions)}")
        body = ["direction TB", *self.render_block(inner)]
        return [f"subgraph {shape_id}[{title}]", *_indent(body), "end"]

    def _render_shape(self, shape: DiagramShape, shape_id: str) -> list[str]:
        captions = shape.captions
        badges = shape.badges
        style = shape.kind
        if shape.kind == "tool":  # The node itself shows its tool. Only the fallbacks are drawn beside it.
            captions = (badges[0].text, *captions[1:])
            style = badges[0].risk
            badges = badges[1:]

        opening, closing = _MARKER_BRACKETS if shape.is_marker else _BRACKETS_BY_KIND.get(shape.kind, _DEFAULT_BRACKETS)
        self._ids_by_style[style].append(shape_id)
        lines = [f"{shape_id}{opening}{_format_label(shape.name, *captions)}{closing}"]
        for badge in badges:
            badge_id = self._generate_id()
            self._ids_by_style[badge.risk].append(badge_id)
            lines.append(f"{shape_id} -.- {badge_id}[[{_format_label(badge.name, badge.details)}]]")
        return lines


def _format_label(*lines: str) -> str:
    text = "<br>".join(_escape(line) for line in lines)
    return f'"{text}"'


def _escape(text: str) -> str:
    """Replace special characters with Mermaid's entity codes."""
    return _SPECIAL_CHARACTER.sub(lambda match: f"#{ord(match[0])};", sanitize(text))


def _indent(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]
