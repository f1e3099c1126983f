"""Paths, which locate a node in a run.

A path looks like `refine[2]/review`. `[N]` is a round or an item, `@N` is a node's Nth visit, and `#CALL` leads into a
workflow that was called as a tool.
"""

import re
from functools import lru_cache

ROOT_PATH = ""
"""The path of the run itself."""

_SEPARATOR = re.compile(r"[\[/#]")


@lru_cache(maxsize=1024)
def enclosing_paths(path: str) -> tuple[str, ...]:
    """Return the root path, every path that contains `path`, and `path` itself."""
    if path == ROOT_PATH:
        return (ROOT_PATH,)
    parents = [path[: match.start()] for match in _SEPARATOR.finditer(path)]
    return (ROOT_PATH, *parents, path)
