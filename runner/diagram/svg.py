"""A diagram as SVG, with no style sheet, script, id or font of its own, so that it can stand in any page."""

import math
from dataclasses import dataclass
from html import escape
from itertools import pairwise

from runner.diagram import theme
from runner.diagram.columns import Slot
from runner.diagram.elements import Arrow, Diagram, DiagramShape, diagram_of
from runner.diagram.labels import Badge
from runner.diagram.layout import Layout, Point
from runner.diagram.text import cells, plain, wrapped
from runner.language.workflow import Workflow

_FONT = "ui-monospace, SFMono-Regular, Menlo, Consolas, 'DejaVu Sans Mono', monospace"
_CELL = 0.61
"""The width of a letter, in units of the font's size. Monospaced fonts agree on it closely enough."""
_PAD, _COLUMNS = 12, 40


@dataclass(frozen=True)
class _Part:
    """Markup whose top left corner is the origin."""

    markup: str
    width: float
    height: float

    def at(self, x: float, y: float) -> str:
        return f'<g transform="translate({_n(x)} {_n(y)})">{self.markup}</g>\n' if self.markup else ""

    def in_slot(self, slot: Slot) -> str:
        return self.at(slot.x - self.width / 2, slot.y)


def svg(workflow: Workflow) -> str:
    """Each node is a `<g class="node" data-node="outer/inner">` whose first child is its `<rect class="box">`."""
    part = _block(diagram_of(workflow), 0)
    width, height = math.ceil(part.width + 2 * _PAD), math.ceil(part.height + 2 * _PAD)
    label = escape(plain(f"The graph of {workflow.name or workflow.path.name}"))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="graph" role="img" aria-label="{label}" width="{width}" '
        f'height="{height}" viewBox="0 0 {width} {height}" font-family="{_FONT}">\n{part.at(_PAD, _PAD)}</svg>\n'
    )


def _block(diagram: Diagram, depth: int) -> _Part:
    parts = {key: _node(shape, depth) if shape.path else _mark(shape) for key, shape in diagram.shapes.items()}
    captions = [_caption(arrow.caption) for arrow in diagram.arrows]
    layout = Layout(
        {key: (part.width, part.height) for key, part in parts.items()},
        [(a.source, a.target, (c.width, c.height)) for a, c in zip(diagram.arrows, captions, strict=True)],
    )
    markup = [_arrow(arrow, lane.points) for arrow, lane in zip(diagram.arrows, layout.lanes, strict=True)]
    markup += [caption.in_slot(lane.caption) for caption, lane in zip(captions, layout.lanes, strict=True)]
    markup += [part.in_slot(layout.boxes[key]) for key, part in parts.items()]
    return _Part("\n" + "".join(markup), layout.width, layout.height)


def _node(shape: DiagramShape, depth: int) -> _Part:
    rows = [_text(shape.name, "name", 14, theme.INK, bold=True)]
    rows += [_text(caption, "caption", 11, theme.FAINT_INK) for caption in shape.captions]
    inner = _block(shape.inner, depth + 1) if shape.inner else None
    badges = [_badge_text(badge) for badge in shape.badges]
    widths = [*(row.width for row in rows), *(text.width + 16 for text in badges), inner.width + 8 if inner else 72]
    width, y, markup = max(widths) + 2 * _PAD, 8.0, ""
    for row in rows:
        markup, y = markup + row.at(_PAD, y), y + row.height
    for badge, text in zip(shape.badges, badges, strict=True):
        markup, y = markup + _badge(badge, text, width - 2 * _PAD).at(_PAD, y + 5), y + text.height + 11
    if inner:
        markup, y = markup + inner.at((width - inner.width) / 2, y + 10), y + inner.height + 16
    paint = theme.FRAMES[depth % 2] if inner else theme.KINDS.get(shape.kind, theme.PLAIN)
    height = y + 10
    box = _rect("box", width, height, 8, paint, 2.5 if shape.kind == "ask" else 1.25)
    title = escape(plain("; ".join([shape.name, *shape.captions, *(f"{b.name}: {b.about}" for b in shape.badges)])))
    opening = f'<g class="node" data-node="{escape(shape.path)}" data-kind="{shape.kind}">'
    return _Part(f"{opening}{box}<title>{title}</title>\n{markup}</g>", width, height)


def _badge_text(badge: Badge) -> _Part:
    return _text(f"{badge.name}: {badge.about}", "tool-text", 11, theme.INK)


def _badge(badge: Badge, text: _Part, width: float) -> _Part:
    rect = _rect("tool-box", width, text.height + 6, 4, theme.RISKS[badge.risk])
    return _Part(f'<g class="tool" data-risk="{badge.risk}">{rect}{text.at(8, 3)}</g>', width, text.height + 6)


def _mark(shape: DiagramShape) -> _Part:
    text = _text(shape.name, "mark-text", 11, theme.PAPER)
    rect = _rect("mark-box", 64, 22, 11, (theme.FAINT_INK, theme.LINE))
    return _Part(f'<g class="mark">{rect}{text.at(32 - text.width / 2, 3.5)}</g>', 64, 22)


def _caption(words: str) -> _Part:
    if not words:
        return _Part("", 0, 0)
    text = _text(words, "label-text", 11, theme.INK, columns=26)
    width, height = text.width + 12, text.height + 6
    rect = _rect("label-box", width, height, 4, (theme.PAPER, theme.LINE), 0.5)
    return _Part(f'<g class="label">{rect}<title>{escape(plain(words))}</title>{text.at(6, 3)}</g>', width, height)


def _arrow(arrow: Arrow, points: list[Point]) -> str:
    colour = theme.ERROR_LINE if arrow.kind == "error" else theme.LINE
    (x, y), back = points[-1], -7 if arrow.source < arrow.target else 7
    points = [*(point for point in points[:-1] if point[0] != x or abs(point[1] - y) > 7), (x, y + back)]
    path = f"M{_n(points[0][0])} {_n(points[0][1])}"
    for (x0, y0), (x1, y1) in pairwise(dict.fromkeys(points)):
        middle = _n((y0 + y1) / 2)
        path += f"V{_n(y1)}" if _n(x0) == _n(x1) else f"C{_n(x0)} {middle} {_n(x1)} {middle} {_n(x1)} {_n(y1)}"
    dashes = ' stroke-dasharray="5 4"' if arrow.kind in ("error", "round") else ""
    return (
        f'<g class="edge" data-kind="{arrow.kind}">'
        f'<path class="line" d="{path}" fill="none" stroke="{colour}" stroke-width="1.5"{dashes}/>'
        f'<path class="head" d="M{_n(x)} {_n(y)}l-4 {back}h8z" fill="{colour}"/></g>\n'
    )


def _text(words: str, name: str, size: int, ink: str, *, bold: bool = False, columns: int = _COLUMNS) -> _Part:
    lines, step, weight = wrapped(words, columns), size + 4, ' font-weight="600"' * bold
    markup = "".join(
        f'<text class="{name}" y="{size + step * row}" font-size="{size}" fill="{ink}"{weight}>{escape(line)}</text>'
        for row, line in enumerate(lines)
    )
    return _Part(markup, math.ceil(max(map(cells, lines)) * size * _CELL), step * len(lines))


def _rect(name: str, width: float, height: float, radius: int, paint: tuple[str, str], line: float = 1) -> str:
    size = f'width="{_n(width)}" height="{_n(height)}" rx="{radius}"'
    return f'<rect class="{name}" {size} fill="{paint[0]}" stroke="{paint[1]}" stroke-width="{line}"/>'


def _n(number: float) -> str:
    return f"{round(number, 1) + 0:.1f}".removesuffix(".0")
