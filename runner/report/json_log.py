"""Events as JSON Lines in a file, written as they happen."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import structlog

from runner.errors import InvalidError
from runner.journal.events import Event
from runner.journal.writer import Listener


@contextmanager
def json_log(path: Path, warn: Callable[[str], None]) -> Iterator[Listener]:
    """Appends. The journal has every event too, so a log that cannot be written does not stop the run."""
    try:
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
