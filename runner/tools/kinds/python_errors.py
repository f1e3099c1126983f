"""Describes an exception from a Python tool, and decides whether the call may have taken effect.

The exceptions of other libraries are recognized by class name, so that none of those libraries has to be imported.
"""

import errno
import subprocess
import traceback
from collections.abc import Iterator
from typing import Any

from runner.tools.protocol import ToolError

_LOST_CONNECTION_ERRNOS = (errno.ECONNRESET, errno.ECONNABORTED, errno.EPIPE, errno.ETIMEDOUT)
_LOST_CONNECTION_CLASSES = {
    "BadStatusLine",
    "BrokenPipeError",
    "ChunkedEncodingError",
    "ClientPayloadError",
    "ConnectionAbortedError",
    "ConnectionResetError",
    "ContentTooShortError",
    "IncompleteRead",
    "IncompleteReadError",
    "RemoteProtocolError",
    "SMTPServerDisconnected",
    "SSLEOFError",
    "ServerDisconnectedError",
}
_HTTPX_TRANSFER_CLASSES = {"ReadError", "WriteError", "CloseError"}
_STATUS_ATTRIBUTES = ("status", "status_code", "http_status")
_LIBRARY_PATH_PARTS = ("runner/tools", "/lib/python", "<frozen")


def to_tool_error(error: BaseException) -> ToolError:
    in_doubt = any(_was_interrupted(related) or _is_server_error(related) for related in _walk_exceptions(error))
    return ToolError(describe_exception(error), in_doubt=in_doubt)


def describe_exception(error: BaseException) -> str:
    """Return the exception's type and message, and the last line of the user's own code in its traceback."""
    description = f"{type(error).__name__}: {error}".removesuffix(": ")
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not any(part in frame.filename for part in _LIBRARY_PATH_PARTS):
            file_name = frame.filename.rpartition("/")[2]
            return f"{description} ({file_name}:{frame.lineno})"
    return description


def _walk_exceptions(error: BaseException) -> Iterator[BaseException]:
    """Yield `error` and every exception that it wraps, each once."""
    seen: dict[int, BaseException] = {}  # Keeps each exception alive, so that its id is not reused.
    stack: list[object] = [error]
    while stack:
        current = stack.pop()
        if not isinstance(current, BaseException) or id(current) in seen:
            continue
        seen[id(current)] = current
        yield current
        stack.extend([current.__cause__, current.__context__, _get_field(current, "reason"), *current.args])
        if isinstance(current, BaseExceptionGroup):
            stack.extend(current.exceptions)


def _was_interrupted(error: BaseException) -> bool:
    """Return whether `error` is a timeout, a lost connection or a killed child process."""
    class_names = {cls.__name__ for cls in type(error).__mro__}
    if "NewConnectionError" in class_names:
        return False  # In urllib3, a refused connection and an unknown host are subclasses of a timeout.
    if any("Timeout" in name for name in class_names) or class_names & _LOST_CONNECTION_CLASSES:
        return True
    if "NetworkError" in class_names and class_names & _HTTPX_TRANSFER_CLASSES:  # tarfile has a `ReadError` too.
        return True
    if isinstance(error, OSError) and error.errno in _LOST_CONNECTION_ERRNOS:
        return True
    return isinstance(error, subprocess.CalledProcessError) and error.returncode < 0


def _is_server_error(error: BaseException) -> bool:
    """Return whether `error` reports an HTTP status of 500 or more."""
    class_name = type(error).__name__
    if class_name == "ResponseError" and str(error).startswith("too many 5"):
        return True  # When urllib3 runs out of retries, only this message has the status.
    response = _get_field(error, "response")
    statuses = [_get_field(holder, name) for holder in (error, response) for name in _STATUS_ATTRIBUTES]
    botocore_metadata = _get_field(response, "ResponseMetadata")
    statuses.append(_get_field(botocore_metadata, "HTTPStatusCode"))
    if "http" in class_name.lower():
        statuses.append(_get_field(error, "code"))
    return any(isinstance(status, int) and status >= 500 for status in statuses)


def _get_field(holder: object, name: str) -> Any:
    """Return a dict's item or an object's attribute, or None if it has none."""
    try:
        return holder.get(name) if isinstance(holder, dict) else getattr(holder, name)
    except Exception:  # A property may raise anything.
        return None
