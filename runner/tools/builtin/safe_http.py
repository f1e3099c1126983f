"""One GET request, whose connection can be held to public addresses."""

import socket
from dataclasses import dataclass, field

import aiohttp
from yarl import URL

from runner import net
from runner.tools.builtin.addresses import is_public
from runner.tools.kinds.http import REDIRECTS, failure_of, tls_for
from runner.tools.kinds.http_reply import status_error
from runner.tools.kinds.http_request import server_of
from runner.tools.output_limits import LIMIT, MAX_BYTES
from runner.tools.protocol import ToolError
from runner.tools.templating import rejection

_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; llm-workflow-runner)",
    "Accept": "text/html, text/*;q=0.9, application/json;q=0.9, application/pdf;q=0.9, */*;q=0.1",
}


@dataclass(frozen=True)
class Page:
    type: str
    charset: str | None
    content: bytes = field(repr=False)


class _Guard:
    """Judges each address as its socket is made. A look-up beforehand could get another answer than the real one."""

    def __init__(self) -> None:
        self._verdicts: set[bool] = set()

    def make_socket(self, info: aiohttp.AddrInfoType) -> socket.socket:
        family, kind, protocol, _, address = info
        self._verdicts.add(public := is_public(str(address[0])))
        if not public:
            raise OSError("the address is not public")
        return socket.socket(family, kind, protocol)

    @property
    def refused_all(self) -> bool:
        return self._verdicts == {False}


async def download(url: URL, *, public_only: bool) -> Page | str:
    """The page, or where it has moved to. `public_only` uses no proxy, which would hide the address from the guard."""
    server, guard = server_of(url), _Guard()
    usual_proxy = net.proxy_for(url.scheme, url.host_port_subcomponent or "")
    proxy = None if public_only else usual_proxy
    tls = tls_for(url.scheme, proxy)
    connector = aiohttp.TCPConnector(socket_factory=guard.make_socket if public_only else None)
    try:
        async with (
            aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout()) as session,
            session.get(url, headers=_HEADERS, proxy=proxy, ssl=tls, allow_redirects=False) as response,
        ):
            return await _read(response, server)
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError) as error:
        if guard.refused_all:
            mend = "give a public one, or list the host under this tool's `hosts`"
            raise rejection(f"{server} is not at a public address; {mend}") from None
        note = " (through a proxy)" if proxy else " (with no proxy, which needs `hosts`)" if usual_proxy else ""
        failure = failure_of(error, server + note)
        raise ToolError(f"{server} gave no whole reply; try again later") if failure.in_doubt else failure from None


async def _read(response: aiohttp.ClientResponse, server: str) -> Page | str:
    status = response.status
    if status in REDIRECTS:
        return response.headers.get("Location", "")
    if status in (401, 403):
        raise ToolError(f"{server} answered {status}, so the page is not open; try another address", transient=False)
    if status >= 400:
        error = status_error(server, status, response.headers, "")
        raise ToolError(str(error), transient=error.transient, retry_after=error.retry_after)
    content = bytearray()
    while block := await response.content.read(65536):
        content += block
        if max(len(content), response.content_length or 0) > MAX_BYTES:
            raise ToolError(f"the page at {server} passes {LIMIT}; try another address", transient=False)
    return Page(response.content_type, response.charset, bytes(content))
