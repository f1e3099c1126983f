"""Puts the boxes of one block in layers, top to bottom, and finds a lane for each arrow.

Boxes take the even layers. An arrow has a slot of its own in each layer that it crosses, one of them for its caption,
so that nothing lies over anything else.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

Size = tuple[float, float]
Point = tuple[float, float]

_BESIDE, _BELOW, _BETWEEN_PORTS = 20, 18, 22
_SWEEPS = 12


@dataclass(eq=False)
class Slot:
    width: float
    height: float
    layer: int
    is_box: bool = False
    x: float = 0
    """Of its middle."""
    y: float = 0
    """Of its top."""
    above: list["Slot"] = field(default_factory=list)
    below: list["Slot"] = field(default_factory=list)


@dataclass(frozen=True)
class Lane:
    points: list[Point]
    """From the arrow's source to its target. It leaves and reaches each upright."""
    caption: Slot


class Layout:
    def __init__(self, boxes: Mapping[int, Size], arrows: Sequence[tuple[int, int, Size]]) -> None:
        """A box lies below each one with a lower key that an arrow joins it to. Arrows bring their captions' sizes."""
        levels = dict.fromkeys(boxes, 0)
        for upper, lower in sorted(sorted(arrow[:2]) for arrow in arrows if arrow[0] != arrow[1]):
            levels[lower] = max(levels[lower], levels[upper] + 2)
        self.boxes = {key: Slot(*size, levels[key], is_box=True) for key, size in boxes.items()}
        self._layers: list[list[Slot]] = [[] for _ in range(max(levels.values()) + 2)]
        for box in self.boxes.values():
            self._layers[box.layer].append(box)
        chains = [self._chain(*arrow) for arrow in arrows]
        self._layers = [layer for layer in self._layers if layer]
        self._untangle()
        self.width, self.height = self._spread(), self._stack()
        self.lanes = [
            Lane(self._points(chain), chain[1]) if source <= target else Lane(self._points(chain)[::-1], chain[-2])
            for chain, (source, target, _) in zip(chains, arrows, strict=True)
        ]

    def _chain(self, source: int, target: int, caption: Size) -> list[Slot]:
        """From top to bottom, with the caption next to the source. An arrow to its own source turns at the caption."""
        upper, lower = self.boxes[min(source, target)], self.boxes[max(source, target)]
        between = [Slot(0, 0, layer) for layer in range(upper.layer + 1, max(lower.layer, upper.layer + 2))]
        holder = between[0 if source <= target else -1]
        holder.width, holder.height = caption
        for slot in between:
            self._layers[slot.layer].append(slot)
        chain = [upper, *between, lower]
        for first, second in pairwise(chain[:-1] if upper is lower else chain):
            first.below.append(second)
            second.above.append(first)
        return chain

    def _untangle(self) -> None:
        """Sorts each layer by the places of its neighbours, and keeps the order with the fewest crossings."""
        place = {slot: index for layer in self._layers for index, slot in enumerate(layer)}
        tried = []
        for sweep in range(_SWEEPS):
            for layer in self._layers[:: -1 if sweep % 2 else 1]:
                near = {slot: (slot.below if sweep % 2 else slot.above) or [slot] for slot in layer}
                layer.sort(key=lambda slot: sum(place[other] for other in near[slot]) / len(near[slot]))
                place |= {slot: index for index, slot in enumerate(layer)}
            tried.append((sum(_crossings(layer, place) for layer in self._layers), [[*one] for one in self._layers]))
            if not tried[-1][0]:
                break
        self._layers = min(tried, key=lambda attempt: attempt[0])[1]

    def _spread(self) -> float:
        for sweep in range(4 * _SWEEPS + 1):
            for layer in self._layers[:: -1 if sweep % 2 else 1]:
                _line_up(layer, [median(o.x for o in slot.above + slot.below or [slot]) for slot in layer])
        slots = [slot for layer in self._layers for slot in layer]
        left = min(slot.x - slot.width / 2 for slot in slots)
        for slot in slots:
            slot.x -= left
        return max(slot.x + slot.width / 2 for slot in slots)

    def _stack(self) -> float:
        self._bands: dict[int, tuple[float, float]] = {}
        bottom = 0.0
        for layer in self._layers:
            reach = max((abs(slot.x - other.x) for slot in layer for other in slot.above), default=0)
            top = bottom + (_BELOW + min(reach / 12, 24) if self._bands else 0)
            bottom = top + max(slot.height for slot in layer)
            self._bands[layer[0].layer] = top, bottom
            for slot in layer:
                slot.y = (top + bottom - slot.height) / 2
        return bottom

    def _points(self, chain: list[Slot]) -> list[Point]:
        upper, *between, lower = chain
        x = _port(upper, between[0], upper.below)
        edge, band = upper.y + upper.height, self._bands[upper.layer][1]
        if upper is lower:
            turn = between[0]
            down = [(x - 6, edge), (x - 6, band), (turn.x - 6, turn.y)]
            return [*down, *((x + 12, y) for x, y in reversed(down))]
        points = [(x, edge), (x, band), *((slot.x, y) for slot in between for y in self._bands[slot.layer])]
        x = _port(lower, between[-1], lower.above)
        return [*points, (x, self._bands[lower.layer][0]), (x, lower.y)]


def _crossings(layer: list[Slot], place: Mapping[Slot, int]) -> int:
    seen: defaultdict[int, int] = defaultdict(int)
    found = 0
    for end in (end for slot in layer for end in sorted(place[other] for other in slot.below)):
        found += sum(number for other, number in seen.items() if other > end)
        seen[end] += 1
    return found


def _line_up(layer: list[Slot], wishes: list[float]) -> None:
    """As near to their wishes as their order allows: neighbours that would collide move as one."""
    offsets = [0.0]
    for left, right in pairwise(layer):
        offsets.append(offsets[-1] + (left.width + right.width) / 2 + _BESIDE)
    groups: list[tuple[float, int]] = []
    for wish, offset in zip(wishes, offsets, strict=True):
        total, size = wish - offset, 1
        while groups and groups[-1][0] / groups[-1][1] > total / size:
            total, size = total + groups[-1][0], size + groups.pop()[1]
        groups.append((total, size))
    starts = (total / size for total, size in groups for _ in range(size))
    for slot, start, offset in zip(layer, starts, offsets, strict=True):
        slot.x = round(start + offset, 2)


def _port(box: Slot, neighbour: Slot, neighbours: list[Slot]) -> float:
    """Where an arrow meets a box: as straight as it can, and apart from the others on that side."""
    order = sorted(neighbours, key=lambda slot: slot.x)
    half, index = max(box.width / 2 - 16, 0), order.index(neighbour)
    step = min(_BETWEEN_PORTS, 2 * half / len(order))
    least, most = box.x - half + step * index, box.x + half - step * (len(order) - 1 - index)
    return min(max(neighbour.x, least), most)
