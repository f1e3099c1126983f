"""A diagram as a Mermaid flowchart. Ids are made up, since a node may have a name that Mermaid keeps for itself."""

import re
from collections.abc import Iterator
from itertools import count

from runner.diagram import theme
from runner.diagram.elements import Diagram, DiagramShape, diagram_of
from runner.diagram.text import plain
from runner.language.workflow import Workflow

_OUTLINES = {"ask": ("{{", "}}"), "tool": ("[[", "]]"), "value": ("[", "]")}
_SPECIAL = re.compile(r"""["#&<>`*\\$%~\[\]|;]|:(?! )|(?<![^\W_])_|_(?![^\W_])""")
"""What Mermaid, its Markdown or HTML would read as more than text."""


def mermaid(workflow: Workflow) -> str:
    chart = _Chart()
    lines = ["flowchart TD", *_indented(chart.block(diagram_of(workflow)))]
    for name, (fill, outline) in (theme.KINDS | theme.RISKS).items():
        if members := chart.classes.get(name):
            lines.append(f"  classDef {name} fill:{fill},stroke:{outline},color:{theme.INK}")
            lines.append(f"  class {','.join(members)} {name}")
    return "\n".join(lines) + "\n"


class _Chart:
    def __init__(self) -> None:
        self.ids = (f"n{number}" for number in count(1))
        self.classes: dict[str, list[str]] = {}

    def block(self, diagram: Diagram) -> Iterator[str]:
        ids = {key: next(self.ids) for key in diagram.shapes}
        for key, shape in diagram.shapes.items():
            yield from self.shape(shape, ids[key])
        for arrow in diagram.arrows:
            line = "-.->" if arrow.kind in ("error", "round") else "-->"
            caption = f"|{_label(arrow.caption)}|" if arrow.caption else ""
            yield f"{ids[arrow.source]} {line}{caption} {ids[arrow.target]}"

    def shape(self, shape: DiagramShape, id_: str) -> Iterator[str]:
        if shape.inner:
            yield f"subgraph {id_}[{_label(f'{shape.name}: ' + ', '.join(shape.captions))}]"
            yield from _indented(iter(["direction TB", *self.block(shape.inner)]))
            yield "end"
            return
        lines, style, badges = [shape.name, *shape.captions], shape.kind, shape.badges
        if shape.kind == "tool":  # the node is its tool, and only fallbacks stand beside it
            first, badges = badges[0], badges[1:]
            lines[1], style = f"{first.name}: {first.about}", first.risk
        opening, closing = _OUTLINES.get(shape.kind, ("(", ")")) if shape.path else ("([", "])")
        self.classes.setdefault(style, []).append(id_)
        yield f"{id_}{opening}{_label(*lines)}{closing}"
        for badge in badges:
            self.classes.setdefault(badge.risk, []).append(tool := next(self.ids))
            yield f"{id_} -.- {tool}[[{_label(badge.name, badge.about)}]]"


def _label(*lines: str) -> str:
    return '"' + "<br>".join(_SPECIAL.sub(lambda match: f"#{ord(match[0])};", plain(line)) for line in lines) + '"'


def _indented(lines: Iterator[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)
