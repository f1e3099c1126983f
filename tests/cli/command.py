"""The command inside the tests' own process, which is much quicker than starting one."""

import io
import os
import signal
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from runner.cli import main, output
from tests.project import Finished


@contextmanager
def _redirected(descriptor, target):
    kept = os.dup(descriptor)
    os.dup2(target, descriptor)
    try:
        yield
    finally:
        os.dup2(kept, descriptor)
        os.close(kept)


def cli(*words, stdin=b""):
    with ExitStack() as stack:
        out, err = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(2))
        for descriptor, file in ((1, out), (2, err), (output.OUT.fileno(), out), (output.ERR.fileno(), err)):
            stack.enter_context(_redirected(descriptor, file.fileno()))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            stack.callback(signal.signal, number, signal.getsignal(number))
        own = {name: stack.enter_context(open(n, "w", closefd=False)) for n, name in ((1, "stdout"), (2, "stderr"))}
        own |= {"argv": ["runner", *map(str, words)], "stdin": io.TextIOWrapper(io.BytesIO(stdin))}
        stack.enter_context(patch.multiple(sys, **own))
        try:
            main()
        except SystemExit as ending:
            code = ending.code or 0
        for file in (out, err):
            file.seek(0)
        return Finished(code, out.read().decode(), err.read().decode())
