"""Converts an HTTP response, or a failure to get one, into a tool result or a `ToolError`."""

import os
from collections.abc import Mapping
from contextlib import suppress
from io import BytesIO

from runner.encoding import find_bom_encoding, find_markup_encoding, guess_encoding, resolve_web_charset
from runner.json_data import Json, from_json, replace_surrogates
from runner.net import parse_retry_after
from runner.tools.output_limits import quote_start, sanitize_json
from runner.tools.protocol import ToolError

_TRANSIENT_CLIENT_STATUSES = (408, 409, 429)


class StatusError(ToolError):
    """A status of 400 or above. It keeps the response, for a caller that knows what its server means by it."""

    def __init__(self, server: str, status: int, headers: Mapping[str, str], body: str) -> None:
        error = status_error(server, status, headers, body)
        super().__init__(str(error), in_doubt=error.in_doubt, transient=error.transient, retry_after=error.retry_after)
        self.status = status
        self.headers = headers
        self.body = body


def decode_body(content: bytes, charset: str | None) -> str:
    """Decode a response body. `charset` comes from its `Content-Type`. Invalid bytes become U+FFFD."""
    encoding = _find_declared_encoding(content, charset) or guess_encoding(BytesIO(content)).safe_encoding
    try:
        return replace_surrogates(content.decode(encoding or "utf-8", "replace"))
    except (LookupError, ValueError):  # The declared charset is not a text encoding that Python knows.
        return content.decode(errors="replace")


def _find_declared_encoding(content: bytes, charset: str | None) -> str | None:
    if bom_encoding := find_bom_encoding(content):
        return bom_encoding
    if charset:
        return resolve_web_charset(charset)
    return find_markup_encoding(content)


def parse_body(text: str, content_type: str) -> Json:
    """Parse the body if it is JSON, even if mislabelled. Plain text such as the version `1.10` must stay text."""
    if "json" in content_type or text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return sanitize_json(from_json(text))
    return text


def status_error(server: str, status: int, headers: Mapping[str, str], body: str) -> ToolError:
    """Return the error for a status of 400 or above. Only after a 5xx may the request have taken effect."""
    is_server_error = status >= 500
    is_transient = is_server_error or status in _TRANSIENT_CLIENT_STATUSES
    if status == 407:
        hint = "check the proxy's credentials"
    elif status in (401, 403):
        hint = "check the credentials in `headers`"
    elif is_transient:
        hint = "try again later"
    else:
        hint = "check the address and the arguments"
    excerpt = f" ({quote_start(body)})" if body.strip() else ""
    return ToolError(
        f"{server} answered {status}{excerpt}; {hint}",
        in_doubt=is_server_error,
        transient=is_transient,
        retry_after=parse_retry_after(headers) if is_transient else None,
    )


def unreachable_error(server: str, reason: str, *, transient: bool = True) -> ToolError:
    message = f"{server} cannot be reached ({reason}); check `url`, and that the server is up"
    return ToolError(message, started=False, transient=transient)


def certificate_error(server: str, error: BaseException) -> ToolError:
    reason = getattr(error, "verify_message", "it is not valid")
    message = f"the certificate of {server} is not trusted ({reason}); set SSL_CERT_FILE to its authority's certificate"
    return ToolError(message, started=False, transient=False)


def incomplete_response_error(server: str) -> ToolError:
    return ToolError(f"{server} gave no whole reply to the request; check whether it took effect", in_doubt=True)


def describe_connection_error(error: OSError) -> str:
    """Describe a connection error without `str(error)`, which may quote a URL that contains credentials."""
    if error.errno and error.errno > 0:
        return os.strerror(error.errno)
    return "no connection was made"
