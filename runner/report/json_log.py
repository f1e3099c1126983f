"""The `--log` file: events as JSON Lines, written as they happen."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import structlog

from runner.errors import InvalidError
from runner.journal.events import Event
from runner.journal.writer import Listener

_EVENT_START = re.compile(rb'\{"time": ?"[^"]+", ?"run": ?"')
_EVENT_START_BYTES = 100


@contextmanager
def open_json_log(path: Path, warn: Callable[[str], None]) -> Iterator[Listener]:
    """Yield a listener that appends events to a file.

    A failed write does not stop the run, because the journal has every event too.
    """
    try:
        if _has_other_content(path):
            raise InvalidError(f"`{path}` contains something other than an event log; give `--log` a new file")
        file = path.open("a", encoding="utf-8", errors="replace")
    except OSError as error:
        raise InvalidError(f"cannot write the log `{path}`: {error.strerror}") from error
    renderer = structlog.processors.JSONRenderer(ensure_ascii=False)
    logger = structlog.wrap_logger(structlog.WriteLogger(file), [renderer], structlog.BoundLogger, dict)

    def write(event: Event) -> None:
        if file.closed:
            return
        try:
            logger.bind(**event.to_json()).msg()
        except OSError as error:
            warn(f"cannot write the log `{path}` ({error.strerror}); `runner logs --json` has every event")
            with suppress(OSError):
                file.close()

    with file:
        yield write


def _has_other_content(path: Path) -> bool:
    if not path.is_file() or _is_own_output(path):
        return False
    with path.open("rb") as file:
        start = file.read(_EVENT_START_BYTES)
    return bool(start) and not _EVENT_START.match(start)


def _is_own_output(path: Path) -> bool:
    """Return whether the shell redirected standard output or error to this file, as with `--log /dev/stderr`."""
    return any(os.path.samestat(path.stat(), os.fstat(descriptor)) for descriptor in (1, 2))
