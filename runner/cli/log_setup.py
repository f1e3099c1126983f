"""Print the diagnostic log of `runner.log` to standard error, for `--verbose` and `RUNNER_LOG_LEVEL`."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from runner.cli.output import ERR, supports_ansi
from runner.log import LOGGER
from runner.report.formatting import escape_control_characters
from runner.secrets import SECRETS

_SILENT = logging.CRITICAL + 1


class _JsonFormatter(logging.Formatter):
    def __init__(self) -> None:
        from structlog.processors import JSONRenderer

        super().__init__()
        self._render = JSONRenderer(ensure_ascii=False, default=_redacted_repr)

    def format(self, record: logging.LogRecord) -> str:
        timestamp = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        entry = {"timestamp": timestamp.replace("+00:00", "Z"), **_read_fields(record)}
        return escape_control_characters(str(self._render(None, "", entry)))  # Its escapes are valid JSON.


class _ConsoleFormatter(logging.Formatter):
    def __init__(self) -> None:
        from structlog.dev import ConsoleRenderer, plain_traceback

        super().__init__()
        use_colors = supports_ansi() and not os.environ.get("NO_COLOR")
        self._render = ConsoleRenderer(colors=use_colors, sort_keys=False, exception_formatter=plain_traceback)

    def format(self, record: logging.LogRecord) -> str:
        entry = {"timestamp": datetime.fromtimestamp(record.created).time().isoformat(timespec="milliseconds")}
        # Escape each value rather than the rendered line, which has color codes.
        for key, value in _read_fields(record).items():
            entry[key] = escape_control_characters(value if isinstance(value, str) else _redacted_repr(value))
        return self._render(None, "", entry)


def _read_fields(record: logging.LogRecord) -> dict[str, object]:
    fields = getattr(record, "fields", None)
    if fields is None:  # It did not come from `runner.log`. A Python tool can use the same logger.
        fields = {"event": SECRETS.redact(record.getMessage())}
    return {"level": record.levelname.lower(), **fields}


def _redacted_repr(value: object) -> str:
    """Format an object of any type. `runner.log` masks secrets only in JSON values."""
    text: str = SECRETS.redact(repr(value))
    return text


class _StderrHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._deferred_lines: list[str] | None = None

    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = self.format(record) + "\n"
        except Exception:
            self.handleError(record)
            return
        if self._deferred_lines is None:
            ERR.write(line)
        else:
            self._deferred_lines.append(line)

    def defer_output(self) -> None:
        self._deferred_lines = []

    def resume_output(self) -> None:
        self.acquire()
        try:
            ERR.writelines(self._deferred_lines or ())
            self._deferred_lines = None
        finally:
            self.release()


_HANDLER = _StderrHandler()


@contextmanager
def configure_log(level: str | None) -> Iterator[None]:
    """Print the records of `level` and above during this block.

    With None, print none, even if a Python tool configures the root logger.
    """
    previous_level = LOGGER.level
    previous_propagate = LOGGER.propagate
    if level is None:
        LOGGER.setLevel(_SILENT)
    else:
        _HANDLER.setFormatter(_ConsoleFormatter() if ERR.isatty() else _JsonFormatter())
        LOGGER.addHandler(_HANDLER)
        LOGGER.setLevel(level.upper())
    LOGGER.propagate = False
    try:
        yield
    finally:
        LOGGER.removeHandler(_HANDLER)
        LOGGER.setLevel(previous_level)
        LOGGER.propagate = previous_propagate


def is_log_enabled() -> bool:
    """Return whether log lines may be printed, which would garble a display that redraws itself."""
    return _HANDLER in LOGGER.handlers


@contextmanager
def defer_log() -> Iterator[None]:
    """Print the records of this block only after it, so that they do not interrupt a prompt."""
    _HANDLER.defer_output()
    try:
        yield
    finally:
        _HANDLER.resume_output()
