"""A program that ends process groups when its standard input closes, as it does however the runner dies.

A line `+ID` adds a group, and `-ID` drops one. It imports next to nothing, so that it starts at once.
"""

import os
import sys

_SIGKILL = 9


def watch() -> None:
    groups: set[int] = set()
    for line in sys.stdin.buffer:
        (groups.add if line.startswith(b"+") else groups.discard)(int(line[1:]))
    for group in groups:
        try:
            os.killpg(group, _SIGKILL)
        except OSError:
            continue


if __name__ == "__main__":
    watch()
