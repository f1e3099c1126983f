"""Events as JSON Lines in a file, written as they happen."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import structlog

from runner.errors import InvalidError
from runner.journal.events import EventJson as Event
from runner.journal.writer import Listener

_FIRST_EVENT = re.compile(rb'\{"time": ?"[^"]+", ?"run": ?"')


@contextmanager
def json_log(path: Path, warn: Callable[[str], None]) -> Iterator[Listener]:
    """Appends. The journal has every event too, so a log that cannot be written does not stop the run."""
    try:
        if _holds_something_else(path):
            raise InvalidError(f"`{path}` holds something other than a log of events; give `--log` a new file")
        file = path.open("a", encoding="utf-8", errors="replace")
    except OSError as error:
        raise InvalidError(f"cannot write the log `{path}`: {error.strerror}") from None
    renderer = structlog.processors.JSONRenderer(ensure_ascii=False)
    logger = structlog.wrap_logger(structlog.WriteLogger(file), [renderer], structlog.BoundLogger, dict)

    def write(event: Event) -> None:
        if not file.closed:
            try:
                logger.bind(**event).msg()
            except OSError as error:
                warn(f"cannot write the log `{path}` ({error.strerror}); `runner logs --json` has every event")
                with suppress(OSError):
                    file.close()

    with file:
        yield write


def _holds_something_else(path: Path) -> bool:
    """Whatever the shell has sent this process's output to, as with `--log /dev/stderr`, is meant to be written."""
    if not path.is_file() or any(os.path.samestat(path.stat(), os.fstat(stream)) for stream in (1, 2)):
        return False
    with path.open("rb") as file:
        start = file.read(100)
    return bool(start) and not _FIRST_EVENT.match(start)
