"""Places slots from left to right. Those that an upright line joins make a column, which moves as one."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import pairwise
from statistics import fmean

_BESIDE = 20
_SWEEPS = 20


@dataclass(eq=False)
class Slot:
    width: float
    height: float
    layer: int
    index: int = 0
    """Its place in its layer."""
    x: float = 0
    """Of its middle."""
    y: float = 0
    """Of its top."""
    above: list["Slot"] = field(default_factory=list)
    below: list["Slot"] = field(default_factory=list)


def spread(layers: list[list[Slot]], upright: Iterable[tuple[Slot, Slot]]) -> float:
    """Sets each `x`, and gives the whole width. Of two pairs that cannot both be upright, the earlier is."""
    top = _tops(layers, upright)
    lefts, rights = (defaultdict[Slot, list[tuple[Slot, float]]](list) for _ in range(2))
    for left, right in (pair for layer in layers for pair in pairwise(layer)):
        distance = (left.width + right.width) / 2 + _BESIDE
        lefts[top[right]].append((top[left], distance))
        rights[top[left]].append((top[right], distance))
    joined = defaultdict[Slot, list[Slot]](list)
    for slot, column in top.items():
        joined[column] += (top[other] for other in slot.above + slot.below if top[other] is not column)
    order = list(TopologicalSorter({column: [left for left, _ in lefts[column]] for column in joined}).static_order())
    for column in order:
        column.x = max((left.x + distance for left, distance in lefts[column]), default=0)
    for column in [*reversed(order), *order] * _SWEEPS:
        least = max((left.x + distance for left, distance in lefts[column]), default=-math.inf)
        most = min((right.x - distance for right, distance in rights[column]), default=math.inf)
        column.x = min(max(round(fmean(other.x for other in joined[column] or [column])), least), most)
    edge = min(column.x - slot.width / 2 for slot, column in top.items())
    for slot, x in [(slot, column.x - edge) for slot, column in top.items()]:
        slot.x = x
    return max(slot.x + slot.width / 2 for slot in top)


def _tops(layers: list[list[Slot]], upright: Iterable[tuple[Slot, Slot]]) -> dict[Slot, Slot]:
    """The first slot of each slot's column. Columns neither cross nor branch."""
    taken = defaultdict[int, dict[Slot, Slot]](dict)
    for upper, lower in upright:
        if all((upper.index - up.index) * (lower.index - low.index) > 0 for low, up in taken[lower.layer].items()):
            taken[lower.layer][lower] = upper
    top: dict[Slot, Slot] = {}
    for slot in (slot for layer in layers for slot in layer):
        top[slot] = top[taken[slot.layer][slot]] if slot in taken[slot.layer] else slot
    return top
