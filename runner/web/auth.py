"""Authenticate requests, and add security headers to responses."""

import hmac
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from fastapi import Request, Response

from runner.json_data import from_json
from runner.web.error_responses import error_response

_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
"""Any port is accepted, because a tunnel may change it."""
_PUBLIC_PATH = re.compile(r"/|/static/.*")
"""The page's own files. They are the same for everyone and contain no data, so they need no token."""
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class AuthMiddleware:
    """Requires a bearer token. A cookie would not do: a browser sends it to every other port of this machine."""

    token: str

    async def __call__(self, request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        response = self._check_caller(request)
        if response is None:
            response = await _check_body(request)
        if response is None:
            response = await call_next(request)
        response.headers.update(_SECURITY_HEADERS)
        return response

    def _check_caller(self, request: Request) -> Response | None:
        """Return an error response if the host, the origin or the token is not accepted."""
        host = request.headers.get("host", "")
        origin = request.headers.get("origin")
        if not _LOOPBACK_HOST.fullmatch(host):
            return error_response(
                403, "the host must be 127.0.0.1 or localhost; use the address that `runner ui` printed"
            )
        if origin not in (None, f"http://{host}"):
            return error_response(403, "this server does not accept cross-origin requests")
        if request.method in ("GET", "HEAD") and _PUBLIC_PATH.fullmatch(request.scope["path"]):
            return None
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(token.encode(), self.token.encode()):
            return error_response(401, "send the token that `runner ui` printed, as `Authorization: Bearer TOKEN`")
        return None


async def _check_body(request: Request) -> Response | None:
    """Return an error response for a body that is not strict JSON.

    FastAPI would accept NaN and any depth of nesting, which the journal cannot store.
    """
    if request.method != "POST":
        return None
    body = await request.body()
    try:
        from_json(body.decode() or "{}")
    except ValueError as error:
        return error_response(400, f"the body is not JSON in UTF-8: {error}")
    return None
