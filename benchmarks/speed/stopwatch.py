"""Run a command, and record its exit code, start, end, CPU time and peak memory.

This is a separate, small process, because a child's peak memory starts from that of its parent.
"""

import os
import sys
import time

report, *command = sys.argv[1:]
start = time.monotonic()
pid = os.posix_spawn(command[0], command, os.environ)
_, status, usage = os.wait4(pid, 0)
end = time.monotonic()
mib = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
with open(report, "w") as file:  # noqa: PTH123
    print(os.waitstatus_to_exitcode(status), start, end, usage.ru_utime + usage.ru_stime, mib, file=file)
