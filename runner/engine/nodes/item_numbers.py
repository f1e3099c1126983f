"""Choose the number in the path of each `for_each` item.

It is the item's index, unless the list has changed since an item made a write. That item then keeps its number, so that
its recorded calls are replayed and its write is not made again.
"""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from itertools import count

from runner.json_data import Json, digest


def number_items(items: Sequence[Json], written: Mapping[int, str]) -> list[int]:
    """`written` has the digest of each item that made a write, by the number that it had."""
    if not written:
        return list(range(len(items)))
    digests = [digest(item) for item in items]
    numbers = {index: index for index, item in enumerate(digests) if written.get(index) == item}

    unclaimed: defaultdict[str, deque[int]] = defaultdict(deque)
    for number in sorted(written.keys() - numbers.keys()):
        unclaimed[written[number]].append(number)
    for index, item in enumerate(digests):
        if index not in numbers and unclaimed[item]:
            numbers[index] = unclaimed[item].popleft()

    # An item that has changed keeps its index if it can, so that a person is asked before it writes a second time.
    taken = set(numbers.values())
    for index in range(len(items)):
        if index not in numbers and index not in taken:
            numbers[index] = index
            taken.add(index)
    free_numbers = (number for number in count() if number not in taken)
    return [numbers[index] if index in numbers else next(free_numbers) for index in range(len(items))]
