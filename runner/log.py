"""The diagnostic log.

Records go through structlog to the standard logger `runner`, with secrets masked. Nothing here configures `logging` or
structlog, so an application keeps its own setup. structlog is imported only when a record is enabled.
"""

import logging
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from runner.secrets import SECRETS

if TYPE_CHECKING:
    from structlog.stdlib import BoundLogger
    from structlog.typing import EventDict

LOGGER = logging.getLogger("runner")

# Not structlog's own context variables, whose values would appear in the application's records too.
_bound_fields: ContextVar[Mapping[str, object]] = ContextVar("runner_log_fields", default=MappingProxyType({}))


@contextmanager
def bind(**fields: object) -> Iterator[None]:
    """Add fields to every record of this block, and of the tasks that it starts."""
    token = _bound_fields.set({**_bound_fields.get(), **fields})
    try:
        yield
    finally:
        _bound_fields.reset(token)


def debug(event: str, *, exception: BaseException | None = None, **fields: object) -> None:
    """Log a detail. An `exception` is logged with its causes and its traceback."""
    if LOGGER.isEnabledFor(logging.DEBUG):
        if exception is not None:
            # As text, so that it is masked. A handler would format `exc_info` with the secrets in it.
            fields["exception"] = "".join(traceback.format_exception(exception)).rstrip()
        _logger().debug(event, **fields)


def info(event: str, **fields: object) -> None:
    if LOGGER.isEnabledFor(logging.INFO):
        _logger().info(event, **fields)


@cache
def _logger() -> "BoundLogger":
    import structlog

    processors = [_add_bound_fields, _redact_secrets, _to_log_record]
    return structlog.stdlib.BoundLogger(LOGGER, processors, context={})


def _add_bound_fields(logger: object, level: str, fields: "EventDict") -> "EventDict":
    return {"event": fields["event"], **_bound_fields.get(), **fields}


def _redact_secrets(logger: object, level: str, fields: "EventDict") -> "EventDict":
    return {key: SECRETS.redact(value) for key, value in fields.items()}


def _to_log_record(logger: object, level: str, fields: "EventDict") -> dict[str, Any]:
    """Return the arguments of the logging call: a message for any handler, and `record.fields` for structured ones."""
    details = [f"{key}={value!r}" for key, value in fields.items() if key not in ("event", "exception")]
    message = " ".join([fields["event"], *details])
    if "exception" in fields:
        message += "\n" + fields["exception"]
    return {"msg": message, "extra": {"fields": fields}}
