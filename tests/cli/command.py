"""Run the `runner` command inside the test process, which is much quicker than starting a new one."""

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
def _redirect(descriptor, file):
    original = os.dup(descriptor)
    os.dup2(file.fileno(), descriptor)
    try:
        yield
    finally:
        os.dup2(original, descriptor)
        os.close(original)


def _read(file):
    file.seek(0)
    return file.read().decode()


def cli(*words, stdin=b""):
    with ExitStack() as stack:
        out = stack.enter_context(tempfile.TemporaryFile())
        err = stack.enter_context(tempfile.TemporaryFile())
        for descriptor, file in ((1, out), (2, err), (output.OUT.fileno(), out), (output.ERR.fileno(), err)):
            stack.enter_context(_redirect(descriptor, file))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            stack.callback(signal.signal, number, signal.getsignal(number))
        stack.enter_context(patch("runner.blocking.limit_exit_wait"))  # It would end the test process.
        replacements = {
            "argv": ["runner", *map(str, words)],
            "stdin": io.TextIOWrapper(io.BytesIO(stdin)),
            "stdout": stack.enter_context(open(1, "w", closefd=False)),
            "stderr": stack.enter_context(open(2, "w", closefd=False)),
        }
        stack.enter_context(patch.multiple(sys, **replacements))
        try:
            main()
        except SystemExit as system_exit:
            code = system_exit.code or 0
        return Finished(code, _read(out), _read(err))
