"""Layered graph layout for the boxes and arrows of one block.

1. Assign each box to an even-numbered layer, from top to bottom.
2. Give each edge a slot in every layer that it crosses, so that nothing overlaps. One of them holds its caption.
3. Reorder each layer to reduce crossings.
4. Join slots into columns, so that lines run straight down, and position each column as a unit.
5. Stack the layers, and trace each edge through its slots.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

_ORDERING_SWEEPS = 12
_POSITIONING_SWEEPS = 20

# Distances in pixels.
_SLOT_GAP = 20
_LAYER_GAP = 18
_MAX_EXTRA_LAYER_GAP = 24
_PORT_GAP = 22
_PORT_MARGIN = 16
_SELF_LOOP_WIDTH = 12

Point = tuple[float, float]


class Size(NamedTuple):
    width: float
    height: float


class Edge(NamedTuple):
    source: int
    target: int
    caption_size: Size


@dataclass(eq=False)
class Slot:
    """The space that a box, a caption or a passing edge takes in one layer."""

    width: float
    height: float
    layer: int
    index: int = 0
    """The position in its layer, from the left."""
    x: float = 0
    """The horizontal centre."""
    y: float = 0
    """The top edge."""
    above: list["Slot"] = field(default_factory=list)
    below: list["Slot"] = field(default_factory=list)


@dataclass(frozen=True)
class Lane:
    """The path of one edge."""

    points: list[Point]
    """From source to target. The path is vertical at both ends."""
    caption: Slot


class _Band(NamedTuple):
    """The vertical extent of a layer."""

    top: float
    bottom: float


Layer = list[Slot]


class Layout:
    """The positions of boxes and edges. Of two boxes that an edge joins, the one with the lower key is on top."""

    def __init__(self, sizes: Mapping[int, Size], edges: Sequence[Edge]) -> None:
        self.boxes = _create_box_slots(sizes, edges)
        edge_slots = [_create_edge_slots(edge, self.boxes) for edge in edges]

        all_slots = list(self.boxes.values())
        for slots in edge_slots:
            all_slots += slots[1:-1]
        layers = _reduce_crossings(_group_by_layer(all_slots))
        for layer in layers:
            for index, slot in enumerate(layer):
                slot.index = index

        columns = _assign_columns(layers, _rank_vertical_pairs(edges, edge_slots))
        _position_columns(layers, columns)
        bands = _stack_layers(layers)

        self.width = max(slot.x + slot.width / 2 for slot in all_slots)
        self.height = max(band.bottom for band in bands.values())
        self.lanes = [_build_lane(edge, slots, bands) for edge, slots in zip(edges, edge_slots, strict=True)]


def _create_box_slots(sizes: Mapping[int, Size], edges: Sequence[Edge]) -> dict[int, Slot]:
    layer_numbers = dict.fromkeys(sizes, 0)
    pairs = [sorted((edge.source, edge.target)) for edge in edges if edge.source != edge.target]
    for upper, lower in sorted(pairs):
        layer_numbers[lower] = max(layer_numbers[lower], layer_numbers[upper] + 2)
    return {key: Slot(size.width, size.height, layer_numbers[key]) for key, size in sizes.items()}


def _create_edge_slots(edge: Edge, boxes: Mapping[int, Slot]) -> list[Slot]:
    """Return an edge's linked slots from top to bottom, including the boxes at both ends.

    The slot next to the source holds the caption. An edge from a box to itself turns around at its caption.
    """
    upper = boxes[min(edge.source, edge.target)]
    lower = boxes[max(edge.source, edge.target)]
    end_layer = max(lower.layer, upper.layer + 2)
    between = [Slot(0, 0, layer) for layer in range(upper.layer + 1, end_layer)]
    caption = between[0] if edge.source <= edge.target else between[-1]
    caption.width = edge.caption_size.width
    caption.height = edge.caption_size.height

    slots = [upper, *between, lower]
    linked = slots[:-1] if upper is lower else slots
    for first, second in pairwise(linked):
        first.below.append(second)
        second.above.append(first)
    return slots


def _group_by_layer(slots: Iterable[Slot]) -> list[Layer]:
    layers: defaultdict[int, Layer] = defaultdict(list)
    for slot in slots:
        layers[slot.layer].append(slot)
    return [layers[number] for number in sorted(layers)]


def _reduce_crossings(layers: list[Layer]) -> list[Layer]:
    """Sweep down and up, sorting each layer by its neighbours' positions. Return the order with fewest crossings."""
    indexes = {slot: index for layer in layers for index, slot in enumerate(layer)}
    best_order = layers
    fewest_crossings = math.inf
    for sweep in range(_ORDERING_SWEEPS):
        downward = sweep % 2 == 0
        sweep_order = layers if downward else layers[::-1]
        for layer in sweep_order:
            _sort_by_neighbours(layer, indexes, downward=downward)
        crossings = sum(_count_crossings(layer, indexes) for layer in layers)
        if crossings < fewest_crossings:
            fewest_crossings = crossings
            best_order = [layer.copy() for layer in layers]
        if crossings == 0:
            break
    return best_order


def _sort_by_neighbours(layer: Layer, indexes: dict[Slot, int], *, downward: bool) -> None:
    """Sort a layer by each slot's neighbours in the layer that the sweep just left, and update `indexes`."""

    def average_neighbour_index(slot: Slot) -> float:
        neighbours = slot.above if downward else slot.below
        if not neighbours:
            return indexes[slot]
        return sum(indexes[neighbour] for neighbour in neighbours) / len(neighbours)

    layer.sort(key=average_neighbour_index)
    for index, slot in enumerate(layer):
        indexes[slot] = index


def _count_crossings(layer: Layer, indexes: Mapping[Slot, int]) -> int:
    """Count the crossings among the lines from a layer to the one below it."""
    lines_by_end: defaultdict[int, int] = defaultdict(int)
    crossings = 0
    for slot in layer:
        for end in sorted(indexes[neighbour] for neighbour in slot.below):
            crossings += sum(count for earlier_end, count in lines_by_end.items() if earlier_end > end)
            lines_by_end[end] += 1
    return crossings


def _rank_vertical_pairs(edges: Sequence[Edge], edge_slots: list[list[Slot]]) -> list[tuple[Slot, Slot]]:
    """Return the (upper, lower) pairs of slots that should line up vertically, the most important first.

    The inner slots of each edge come first. Then come the ends of the downward edges: short edges before long ones,
    and the middle of a fan of edges before its sides.
    """
    inner_pairs = [pair for slots in edge_slots for pair in pairwise(slots[1:-1])]
    starts = []
    ends = []
    for edge, slots in zip(edges, edge_slots, strict=True):
        if edge.source < edge.target:
            start_rank = (len(slots), _measure_offset_from_middle(slots[1], slots[0].below))
            end_rank = (len(slots), _measure_offset_from_middle(slots[-2], slots[-1].above))
            starts.append((start_rank, (slots[0], slots[1])))
            ends.append((end_rank, (slots[-2], slots[-1])))
    ranked = sorted(starts + ends, key=lambda entry: entry[0])
    return inner_pairs + [pair for _, pair in ranked]


def _measure_offset_from_middle(slot: Slot, siblings: list[Slot]) -> float:
    siblings_to_the_left = [sibling for sibling in siblings if sibling.index < slot.index]
    return abs(len(siblings_to_the_left) - (len(siblings) - 1) / 2)


def _assign_columns(layers: list[Layer], pairs: Iterable[tuple[Slot, Slot]]) -> dict[Slot, Slot]:
    """Map each slot to its column, which is identified by its top slot.

    Columns neither cross nor branch, so a pair that conflicts with an earlier pair is ignored.
    """
    joined_by_layer: defaultdict[int, dict[Slot, Slot]] = defaultdict(dict)
    for upper, lower in pairs:
        joined = joined_by_layer[lower.layer]
        stays_on_one_side = (
            (upper.index - other_upper.index) * (lower.index - other_lower.index) > 0
            for other_lower, other_upper in joined.items()
        )
        if all(stays_on_one_side):
            joined[lower] = upper

    columns: dict[Slot, Slot] = {}
    for layer in layers:
        for slot in layer:
            slot_above = joined_by_layer[slot.layer].get(slot)
            columns[slot] = columns[slot_above] if slot_above else slot
    return columns


def _position_columns(layers: list[Layer], columns: Mapping[Slot, Slot]) -> None:
    """Set the `x` of every slot. The leftmost slot starts at 0."""
    # For each column, the adjacent columns and the minimum distance to each.
    to_left: defaultdict[Slot, list[tuple[Slot, float]]] = defaultdict(list)
    to_right: defaultdict[Slot, list[tuple[Slot, float]]] = defaultdict(list)
    for layer in layers:
        for left, right in pairwise(layer):
            distance = (left.width + right.width) / 2 + _SLOT_GAP
            to_left[columns[right]].append((columns[left], distance))
            to_right[columns[left]].append((columns[right], distance))

    linked: defaultdict[Slot, list[Slot]] = defaultdict(list)
    for slot, column in columns.items():
        linked[column] += [columns[other] for other in slot.above + slot.below if columns[other] is not column]

    # Pack the columns to the left.
    predecessors = {column: [left for left, _ in to_left[column]] for column in linked}
    left_to_right = list(TopologicalSorter(predecessors).static_order())
    x: dict[Slot, float] = {}
    for column in left_to_right:
        x[column] = max((x[left] + distance for left, distance in to_left[column]), default=0)

    # Move each column towards those that it is linked to, as far as the adjacent columns allow.
    for _ in range(_POSITIONING_SWEEPS):
        for column in [*reversed(left_to_right), *left_to_right]:
            min_x = max((x[left] + distance for left, distance in to_left[column]), default=-math.inf)
            max_x = min((x[right] - distance for right, distance in to_right[column]), default=math.inf)
            ideal_x = round(fmean(x[other] for other in linked[column] or [column]))
            x[column] = _clamp(ideal_x, min_x, max_x)

    left_edge = min(x[column] - slot.width / 2 for slot, column in columns.items())
    for slot, column in columns.items():
        slot.x = x[column] - left_edge


def _stack_layers(layers: list[Layer]) -> dict[int, _Band]:
    """Set the `y` of every slot, and return each layer's band by its number."""
    bands: dict[int, _Band] = {}
    bottom = 0.0
    for layer in layers:
        top = bottom + _measure_gap_above(layer) if bands else 0.0
        bottom = top + max(slot.height for slot in layer)
        bands[layer[0].layer] = _Band(top, bottom)
        for slot in layer:
            slot.y = (top + bottom - slot.height) / 2
    return bands


def _measure_gap_above(layer: Layer) -> float:
    """Return the space above a layer. Lines that travel far sideways get more room to curve."""
    widest_shift = max((abs(slot.x - other.x) for slot in layer for other in slot.above), default=0)
    return _LAYER_GAP + min(widest_shift / 10, _MAX_EXTRA_LAYER_GAP)


def _build_lane(edge: Edge, slots: list[Slot], bands: Mapping[int, _Band]) -> Lane:
    if edge.source == edge.target:
        return Lane(_trace_self_loop(slots[0], slots[1], bands), caption=slots[1])
    points = _trace_downward(slots, bands)
    if edge.source < edge.target:
        return Lane(points, caption=slots[1])
    return Lane(points[::-1], caption=slots[-2])


def _trace_downward(slots: list[Slot], bands: Mapping[int, _Band]) -> list[Point]:
    upper, *between, lower = slots
    start_x = _find_port(upper, between[0], upper.below)
    end_x = _find_port(lower, between[-1], lower.above)
    points = [(start_x, upper.y + upper.height), (start_x, bands[upper.layer].bottom)]
    for slot in between:
        band = bands[slot.layer]
        if band.top != band.bottom:  # A layer without height holds nothing to avoid.
            points += [(slot.x, band.top), (slot.x, band.bottom)]
    points += [(end_x, bands[lower.layer].top), (end_x, lower.y)]
    return points


def _trace_self_loop(box: Slot, caption: Slot, bands: Mapping[int, _Band]) -> list[Point]:
    half_width = _SELF_LOOP_WIDTH / 2
    start_x = _find_port(box, caption, box.below) - half_width
    down = [(start_x, box.y + box.height), (start_x, bands[box.layer].bottom), (caption.x - half_width, caption.y)]
    up = [(x + _SELF_LOOP_WIDTH, y) for x, y in reversed(down)]
    return down + up


def _find_port(box: Slot, neighbour: Slot, neighbours: list[Slot]) -> float:
    """Return the x at which an edge meets a box: as straight as possible, and apart from other edges on that side."""
    left_to_right = sorted(neighbours, key=lambda slot: slot.x)
    ports_to_left = left_to_right.index(neighbour)
    ports_to_right = len(neighbours) - 1 - ports_to_left
    half_width = max(box.width / 2 - _PORT_MARGIN, 0)
    gap = min(_PORT_GAP, 2 * half_width / len(neighbours))
    min_x = box.x - half_width + gap * ports_to_left
    max_x = box.x + half_width - gap * ports_to_right
    return _clamp(neighbour.x, min_x, max_x)


def _clamp(value: float, lowest: float, highest: float) -> float:
    return min(max(value, lowest), highest)
