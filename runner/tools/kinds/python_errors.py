"""What an exception from a Python tool means. Libraries are known by their classes' names, so none is imported."""

import errno
import subprocess
import traceback
from collections.abc import Iterator
from typing import Any

from runner.tools.protocol import ToolError

_LOST_ERRNOS = (errno.ECONNRESET, errno.ECONNABORTED, errno.EPIPE, errno.ETIMEDOUT)
_LOST = {
    *("ConnectionResetError", "ConnectionAbortedError", "BrokenPipeError", "SSLEOFError"),
    *("IncompleteRead", "IncompleteReadError", "BadStatusLine", "ContentTooShortError", "SMTPServerDisconnected"),
    *("ChunkedEncodingError", "RemoteProtocolError", "ServerDisconnectedError", "ClientPayloadError"),
}


def failure(error: BaseException) -> ToolError:
    in_doubt = any(_was_cut_short(link) or _is_5xx(link) for link in _chain(error))
    return ToolError(described(error), in_doubt=in_doubt)


def described(error: BaseException) -> str:
    """With the last line of the user's own code that it passed."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if not any(part in f.filename for part in ("runner/tools", "/lib/python", "<frozen"))]
    where = f" ({own[-1].filename.rpartition('/')[2]}:{own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}".removesuffix(": ") + where


def _chain(error: BaseException) -> Iterator[BaseException]:
    seen: dict[int, BaseException] = {}
    waiting: list[object] = [error]
    while waiting:
        if isinstance(link := waiting.pop(), BaseException) and id(link) not in seen:
            seen[id(link)] = link
            yield link
            waiting += [link.__cause__, link.__context__, _part(link, "reason"), *link.args]
            waiting += link.exceptions if isinstance(link, BaseExceptionGroup) else ()


def _was_cut_short(error: BaseException) -> bool:
    names = {kind.__name__ for kind in type(error).__mro__}
    if "NewConnectionError" in names:  # urllib3 derives a refusal and an unknown host from its time-out
        return False
    return (
        any("Timeout" in name or name in _LOST for name in names)
        or ("NetworkError" in names and bool(names & {"ReadError", "WriteError", "CloseError"}))  # not tarfile's
        or (isinstance(error, OSError) and error.errno in _LOST_ERRNOS)
        or (isinstance(error, subprocess.CalledProcessError) and error.returncode < 0)
    )


def _is_5xx(error: BaseException) -> bool:
    name, response = type(error).__name__, _part(error, "response")
    if name == "ResponseError" and str(error).startswith("too many 5"):  # urllib3's retries keep only these words
        return True
    statuses = [_part(holder, key) for holder in (error, response) for key in ("status", "status_code", "http_status")]
    statuses.append(_part(_part(response, "ResponseMetadata"), "HTTPStatusCode"))  # botocore
    statuses.append(_part(error, "code") if "http" in name.lower() else None)
    return any(isinstance(status, int) and status >= 500 for status in statuses)


def _part(holder: object, name: str) -> Any:
    try:
        return holder.get(name) if isinstance(holder, dict) else getattr(holder, name)
    except Exception:  # a property may raise anything
        return None
