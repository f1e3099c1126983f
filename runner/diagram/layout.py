"""Puts the boxes of one block in layers, top to bottom, and finds a lane for each arrow.

Boxes take the even layers. An arrow has a slot of its own in each layer that it crosses, one of them for its caption,
so that nothing lies over anything else.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from runner.diagram.columns import Slot, spread

Size = tuple[float, float]
Point = tuple[float, float]

_BELOW, _BETWEEN_PORTS = 18, 22
_SWEEPS = 12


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
        self.boxes = {key: Slot(*size, levels[key]) for key, size in boxes.items()}
        self._layers: list[list[Slot]] = [[] for _ in range(max(levels.values()) + 2)]
        for box in self.boxes.values():
            self._layers[box.layer].append(box)
        chains = [self._chain(*arrow) for arrow in arrows]
        self._layers = [layer for layer in self._layers if layer]
        self._untangle()
        for layer in self._layers:
            for index, slot in enumerate(layer):
                slot.index = index
        self.width, self.height = spread(self._layers, self._straight(chains, arrows)), self._stack()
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

    @staticmethod
    def _straight(chains: list[list[Slot]], arrows: Sequence[tuple[int, int, Size]]) -> list[tuple[Slot, Slot]]:
        """What should be upright, by rank: each lane in itself, then the short ways down, the middle of a fan first."""
        down = [chain for chain, (source, target, _) in zip(chains, arrows, strict=True) if source < target]
        ends = [(len(c), _off_middle(c[1], c[0].below), c[0], c[1]) for c in down]
        ends += [(len(c), _off_middle(c[-2], c[-1].above), c[-2], c[-1]) for c in down]
        lanes = [pair for chain in chains for pair in pairwise(chain[1:-1])]
        return lanes + [(upper, lower) for *_, upper, lower in sorted(ends, key=lambda end: end[:2])]

    def _stack(self) -> float:
        self._bands: dict[int, tuple[float, float]] = {}
        bottom = 0.0
        for layer in self._layers:
            reach = max((abs(slot.x - other.x) for slot in layer for other in slot.above), default=0)
            top = bottom + (_BELOW + min(reach / 10, 24) if self._bands else 0)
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
        crossed = (slot for slot in between if len(set(self._bands[slot.layer])) > 1)  # others hold nothing to avoid
        points = [(x, edge), (x, band), *((slot.x, y) for slot in crossed for y in self._bands[slot.layer])]
        x = _port(lower, between[-1], lower.above)
        return [*points, (x, self._bands[lower.layer][0]), (x, lower.y)]


def _crossings(layer: list[Slot], place: Mapping[Slot, int]) -> int:
    seen: defaultdict[int, int] = defaultdict(int)
    found = 0
    for end in (end for slot in layer for end in sorted(place[other] for other in slot.below)):
        found += sum(number for other, number in seen.items() if other > end)
        seen[end] += 1
    return found


def _off_middle(slot: Slot, fan: list[Slot]) -> float:
    return abs(sum(other.index < slot.index for other in fan) - (len(fan) - 1) / 2)


def _port(box: Slot, neighbour: Slot, neighbours: list[Slot]) -> float:
    """Where an arrow meets a box: as straight as it can, and apart from the others on that side."""
    order = sorted(neighbours, key=lambda slot: slot.x)
    half, index = max(box.width / 2 - 16, 0), order.index(neighbour)
    step = min(_BETWEEN_PORTS, 2 * half / len(order))
    least, most = box.x - half + step * index, box.x + half - step * (len(order) - 1 - index)
    return min(max(neighbour.x, least), most)
