"""Who is let in, and what a browser may do with the answers."""

import hmac
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from fastapi import Request, Response

from runner.json_data import from_json
from runner.web.error_responses import refusal

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
"""With any port, since a tunnel may change it."""
_PAGE = re.compile(r"/|/static/.*")
"""The same for everybody, and without data."""
_HEADERS = {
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
class Guard:
    """The token is no cookie, which a browser would hand to every other port of this machine."""

    token: str

    async def __call__(self, request: Request, go_on: Callable[[Request], Awaitable[Response]]) -> Response:
        response = self._refuse_caller(request) or await _refuse_body(request) or await go_on(request)
        response.headers.update(_HEADERS)
        return response

    def _refuse_caller(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not _LOOPBACK.fullmatch(host):
            return refusal(403, "this server answers only as 127.0.0.1 or localhost; use the address that it printed")
        if origin not in (None, f"http://{host}"):
            return refusal(403, "pages of other origins may not call this server")
        if request.method in ("GET", "HEAD") and _PAGE.fullmatch(request.scope["path"]):
            return None
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode(), self.token.encode()):
            return refusal(401, "send the token that `runner ui` printed, as `Authorization: Bearer TOKEN`")
        return None


async def _refuse_body(request: Request) -> Response | None:
    """FastAPI would let in NaN and any depth, which the journal cannot hold."""
    if request.method != "POST":
        return None
    try:
        from_json((await request.body()).decode() or "{}")
    except ValueError as error:
        return refusal(400, f"the body is not JSON in UTF-8: {error}")
    return None
