"""Renders a diagram as SVG. The output has no style sheet, script, id or embedded font, so any page can inline it."""

import math
from dataclasses import dataclass
from html import escape
from itertools import pairwise

from runner.diagram import theme
from runner.diagram.elements import Arrow, Diagram, DiagramShape, build_diagram
from runner.diagram.labels import Badge, measure_width, sanitize, wrap_text
from runner.diagram.layout import Edge, Layout, Point, Size, Slot
from runner.language.workflow import Workflow

_FONT = "ui-monospace, SFMono-Regular, Menlo, Consolas, 'DejaVu Sans Mono', monospace"
_CHARACTER_WIDTH = 0.61
"""As a fraction of the font size. Monospaced fonts agree on this closely enough."""
_MAX_NODE_COLUMNS = 40
_MAX_CAPTION_COLUMNS = 26

# Sizes in pixels.
_FONT_SIZE = 11
_NAME_FONT_SIZE = 14
_LINE_SPACING = 4
_PADDING = 12
_NODE_TOP_PADDING = 8
_NODE_BOTTOM_PADDING = 10
_MIN_CONTENT_WIDTH = 72
_INNER_SIDE_MARGIN = 4
_INNER_TOP_MARGIN = 10
_INNER_BOTTOM_MARGIN = 6
_BADGE_TOP_MARGIN = 5
_BADGE_SIDE_PADDING = 8
_CAPTION_SIDE_PADDING = 6
_TEXT_PADDING = 3
"""Above and below the text of a badge or a caption."""
_MARKER_SIZE = Size(64, 22)
_ARROWHEAD_LENGTH = 7


@dataclass(frozen=True)
class _Fragment:
    """SVG markup whose top left corner is at the origin."""

    markup: str
    width: float
    height: float

    @property
    def size(self) -> Size:
        return Size(self.width, self.height)

    def render_at(self, x: float, y: float) -> str:
        if not self.markup:
            return ""
        return f'<g transform="translate({_format_number(x)} {_format_number(y)})">{self.markup}</g>\n'

    def render_in(self, slot: Slot) -> str:
        return self.render_at(slot.x - self.width / 2, slot.y)


def render_svg(workflow: Workflow) -> str:
    """Return the workflow's diagram as an SVG document.

    Each node is a `<g class="node" data-node="outer/inner">` whose first child is its `<rect class="box">`.
    """
    body = _draw_block(build_diagram(workflow), depth=0)
    width = math.ceil(body.width + 2 * _PADDING)
    height = math.ceil(body.height + 2 * _PADDING)
    label = escape(sanitize(f"The graph of {workflow.name or workflow.path.name}"))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="graph" role="img" aria-label="{label}" width="{width}" '
        f'height="{height}" viewBox="0 0 {width} {height}" font-family="{_FONT}">\n'
        f"{body.render_at(_PADDING, _PADDING)}</svg>\n"
    )


def _draw_block(diagram: Diagram, depth: int) -> _Fragment:
    boxes = {
        key: _draw_marker(shape) if shape.is_marker else _draw_node(shape, depth)
        for key, shape in diagram.shapes.items()
    }
    captions = [_draw_caption(arrow.caption) for arrow in diagram.arrows]
    edges = [
        Edge(arrow.source, arrow.target, caption.size) for arrow, caption in zip(diagram.arrows, captions, strict=True)
    ]
    layout = Layout({key: box.size for key, box in boxes.items()}, edges)

    markup = [_render_arrow(arrow, lane.points) for arrow, lane in zip(diagram.arrows, layout.lanes, strict=True)]
    markup += [caption.render_in(lane.caption) for caption, lane in zip(captions, layout.lanes, strict=True)]
    markup += [box.render_in(layout.boxes[key]) for key, box in boxes.items()]
    return _Fragment("\n" + "".join(markup), layout.width, layout.height)


def _draw_node(shape: DiagramShape, depth: int) -> _Fragment:
    content = _draw_node_content(shape, depth)
    if shape.inner:
        style = theme.FRAME_STYLES[depth % len(theme.FRAME_STYLES)]
    else:
        style = theme.KIND_STYLES.get(shape.kind, theme.DEFAULT_STYLE)
    stroke_width = 2.5 if shape.kind == "ask" else 1.25
    box = _render_rect("box", content.size, style, radius=8, stroke_width=stroke_width)
    tooltip = _render_tooltip("; ".join([shape.name, *shape.captions, *(badge.text for badge in shape.badges)]))
    opening = f'<g class="node" data-node="{escape(shape.path)}" data-kind="{shape.kind}">'
    return _Fragment(f"{opening}{box}{tooltip}\n{content.markup}</g>", content.width, content.height)


def _draw_node_content(shape: DiagramShape, depth: int) -> _Fragment:
    """Stack a node's name, captions, badges and nested block. The size includes the padding around them."""
    rows = [_draw_text(shape.name, "name", theme.TEXT, font_size=_NAME_FONT_SIZE, bold=True)]
    rows += [_draw_text(caption, "caption", theme.MUTED_TEXT) for caption in shape.captions]
    badge_texts = [_draw_text(badge.text, "tool-text", theme.TEXT) for badge in shape.badges]
    inner = _draw_block(shape.inner, depth + 1) if shape.inner else None

    widths = [row.width for row in rows]
    widths += [text.width + 2 * _BADGE_SIDE_PADDING for text in badge_texts]
    widths.append(inner.width + 2 * _INNER_SIDE_MARGIN if inner else _MIN_CONTENT_WIDTH)
    width = max(widths) + 2 * _PADDING

    markup = ""
    y: float = _NODE_TOP_PADDING
    for row in rows:
        markup += row.render_at(_PADDING, y)
        y += row.height
    for badge, text in zip(shape.badges, badge_texts, strict=True):
        badge_box = _draw_badge(badge, text, width - 2 * _PADDING)
        markup += badge_box.render_at(_PADDING, y + _BADGE_TOP_MARGIN)
        y += _BADGE_TOP_MARGIN + badge_box.height
    if inner:
        markup += inner.render_at((width - inner.width) / 2, y + _INNER_TOP_MARGIN)
        y = y + inner.height + (_INNER_TOP_MARGIN + _INNER_BOTTOM_MARGIN)
    return _Fragment(markup, width, y + _NODE_BOTTOM_PADDING)


def _draw_badge(badge: Badge, text: _Fragment, width: float) -> _Fragment:
    size = Size(width, text.height + 2 * _TEXT_PADDING)
    box = _render_rect("tool-box", size, theme.RISK_STYLES[badge.risk], radius=4)
    label = text.render_at(_BADGE_SIDE_PADDING, _TEXT_PADDING)
    return _Fragment(f'<g class="tool" data-risk="{badge.risk}">{box}{label}</g>', *size)


def _draw_marker(shape: DiagramShape) -> _Fragment:
    width, height = _MARKER_SIZE
    text = _draw_text(shape.name, "mark-text", theme.BACKGROUND)
    box = _render_rect("mark-box", _MARKER_SIZE, theme.MARKER_STYLE, radius=11)
    label = text.render_at((width - text.width) / 2, (height - text.height) / 2)
    return _Fragment(f'<g class="mark">{box}{label}</g>', width, height)


def _draw_caption(caption: str) -> _Fragment:
    if not caption:
        return _Fragment("", 0, 0)
    text = _draw_text(caption, "label-text", theme.TEXT, max_columns=_MAX_CAPTION_COLUMNS)
    size = Size(text.width + 2 * _CAPTION_SIDE_PADDING, text.height + 2 * _TEXT_PADDING)
    box = _render_rect("label-box", size, theme.DEFAULT_STYLE, radius=4, stroke_width=0.5)
    label = text.render_at(_CAPTION_SIDE_PADDING, _TEXT_PADDING)
    return _Fragment(f'<g class="label">{box}{_render_tooltip(caption)}{label}</g>', *size)


def _draw_text(
    text: str,
    css_class: str,
    colour: str,
    *,
    font_size: int = _FONT_SIZE,
    bold: bool = False,
    max_columns: int = _MAX_NODE_COLUMNS,
) -> _Fragment:
    lines = wrap_text(text, max_columns)
    line_height = font_size + _LINE_SPACING
    attributes = f'font-size="{font_size}" fill="{colour}"'
    if bold:
        attributes += ' font-weight="600"'
    markup = "".join(
        f'<text class="{css_class}" y="{font_size + line_height * row}" {attributes}>{escape(line)}</text>'
        for row, line in enumerate(lines)
    )
    columns = max(measure_width(line) for line in lines)
    return _Fragment(markup, math.ceil(columns * font_size * _CHARACTER_WIDTH), line_height * len(lines))


def _render_arrow(arrow: Arrow, points: list[Point]) -> str:
    tip_x, tip_y = points[-1]
    points_down = arrow.source < arrow.target
    base_offset = -_ARROWHEAD_LENGTH if points_down else _ARROWHEAD_LENGTH
    # The line stops at the base of the arrowhead, so the points under the arrowhead are dropped.
    line_points = [(x, y) for x, y in points[:-1] if x != tip_x or abs(y - tip_y) > _ARROWHEAD_LENGTH]
    line_points.append((tip_x, tip_y + base_offset))

    colour = theme.ERROR_LINE if arrow.kind == "error" else theme.LINE
    dashes = ' stroke-dasharray="5 4"' if arrow.is_dashed else ""
    line = _format_path(line_points)
    head = f"M{_format_number(tip_x)} {_format_number(tip_y)}l-4 {base_offset}h8z"
    return (
        f'<g class="edge" data-kind="{arrow.kind}">'
        f'<path class="line" d="{line}" fill="none" stroke="{colour}" stroke-width="1.5"{dashes}/>'
        f'<path class="head" d="{head}" fill="{colour}"/></g>\n'
    )


def _format_path(points: list[Point]) -> str:
    """Return SVG path data that joins the points with vertical lines and S-curves."""
    first_x, first_y = points[0]
    path = f"M{_format_number(first_x)} {_format_number(first_y)}"
    distinct_points = dict.fromkeys(points)
    for (x0, y0), (x1, y1) in pairwise(distinct_points):
        start_x = _format_number(x0)
        end_x = _format_number(x1)
        end_y = _format_number(y1)
        if start_x == end_x:
            path += f"V{end_y}"
        else:
            middle_y = _format_number((y0 + y1) / 2)
            path += f"C{start_x} {middle_y} {end_x} {middle_y} {end_x} {end_y}"
    return path


def _render_rect(css_class: str, size: Size, style: theme.Style, *, radius: int, stroke_width: float = 1) -> str:
    return (
        f'<rect class="{css_class}" width="{_format_number(size.width)}" height="{_format_number(size.height)}" '
        f'rx="{radius}" fill="{style.fill}" stroke="{style.outline}" stroke-width="{stroke_width}"/>'
    )


def _render_tooltip(text: str) -> str:
    return f"<title>{escape(sanitize(text))}</title>"


def _format_number(number: float) -> str:
    """Round to one decimal place, and omit a trailing `.0` and the sign of a zero."""
    return f"{number:z.1f}".removesuffix(".0")
