"""A program that kills process groups when its standard input closes, which happens however the runner dies.

The line `+ID` adds a group, and `-ID` removes one. It imports almost nothing, so that it starts quickly.
"""

import os
import sys

_SIGKILL = 9


def main() -> None:
    groups: set[int] = set()
    for line in sys.stdin.buffer:
        group = int(line[1:])
        if line.startswith(b"+"):
            groups.add(group)
        else:
            groups.discard(group)
    for group in groups:
        try:
            os.killpg(group, _SIGKILL)
        except OSError:
            continue


if __name__ == "__main__":
    main()
