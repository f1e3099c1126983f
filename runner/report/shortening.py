"""Shorten long texts and long lists for a terminal."""

from collections.abc import Callable
from typing import TypeVar

from runner.report.formatting import format_count

T = TypeVar("T")


class Shortener:
    """Remembers whether it has left anything out. If it is not `enabled`, it leaves everything in."""

    def __init__(self, *, enabled: bool) -> None:
        self._enabled = enabled
        self.has_shortened = False

    def shorten_text(self, text: str, limit: int) -> str:
        if not self._enabled or len(text) <= limit:
            return text
        self.has_shortened = True
        return f"{text[:limit]}… ({format_count(len(text) - limit, 'more character')})"

    def shorten_list(
        self,
        items: list[T],
        limit: int,
        build_placeholder: Callable[[str], T],
        is_notable: Callable[[T], bool] = lambda item: False,
    ) -> list[T]:
        """Keep `limit` items: the notable ones, then those nearest to either end. A placeholder marks each gap."""
        if not self._enabled or len(items) <= limit:
            return items
        self.has_shortened = True
        last = len(items) - 1
        ranked = sorted(range(len(items)), key=lambda index: (not is_notable(items[index]), min(index, last - index)))
        shortened = []
        expected = 0
        for index in [*sorted(ranked[:limit]), len(items)]:
            if index > expected:
                shortened.append(build_placeholder(f"… {index - expected:,} more"))
            shortened.extend(items[index : index + 1])
            expected = index + 1
        return shortened
