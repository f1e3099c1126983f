"""What an event is, and how its path places it in a run.

A path reads like `refine[2]/review`. `[N]` is a round or an item, `@N` a node's Nth visit, and `#CALL` leads into a
workflow that was called as a tool.
"""

import re
from datetime import UTC, datetime
from functools import lru_cache

from runner.json_data import Json

Event = dict[str, Json]
"""Always has `time`, `run` and `event`."""

STRUCTURE = frozenset(
    {"time", "run", "event", "node", "path", "call", "status", "id", "kind", "risk", "decision", "pending"}
    | {"fingerprint", "definition", "settings", "key", "continues", "reused", "usage"}
    | {"input_tokens", "output_tokens", "cached_tokens", "how", "of", "surroundings"}
)
"""Fields that hold the runner's own words. They are not masked, whatever a weak password may spell."""

_STEP = re.compile(r"[\[/#]")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def seconds_between(start: str, end: str) -> float:
    return max(0.0, (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds())


@lru_cache(maxsize=1024)
def enclosing_paths(path: str) -> tuple[str, ...]:
    """The run's own empty path, all that `path` lies inside, and `path` itself."""
    return ("", *(path[: match.start()] for match in _STEP.finditer(path)), path) if path else ("",)
