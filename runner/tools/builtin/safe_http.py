"""HTTP GET requests that can be restricted to public addresses or to a list of allowed hosts."""

import re
import socket
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import aiohttp
from yarl import URL

from runner import net
from runner.tools.kinds.http import REDIRECT_STATUSES, select_tls_context, translate_client_error
from runner.tools.kinds.http_reply import status_error
from runner.tools.kinds.http_request import format_origin
from runner.tools.output_limits import MAX_BYTES, SIZE_LIMIT_TEXT
from runner.tools.protocol import ToolError
from runner.tools.templating import rejection_error

_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; llm-workflow-runner)",
    "Accept": "text/html, text/*;q=0.9, application/json;q=0.9, application/pdf;q=0.9, */*;q=0.1",
}
_CHUNK_BYTES = 65536

_IPV6_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
_RESERVED_NETWORKS = [
    ip_network("168.63.129.16/32"),  # Azure's host agent
    ip_network("192.0.0.0/24"),  # protocol assignments
    ip_network("192.88.99.0/24"),  # 6to4 relays
    ip_network("2001::/23"),  # protocol assignments, including Teredo tunnels
    ip_network("2002::/16"),  # 6to4 tunnels
    ip_network("3fff::/20"),  # documentation
]
"""Networks that are not public, although some versions of Python report them as global."""

_HOST_RULE = re.compile(r"(?P<wildcard>\*\.)?(?P<server>(?:\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(?P<port>\d+))?)")


@dataclass(frozen=True)
class WebPage:
    content_type: str
    charset: str | None
    content: bytes = field(repr=False)


@dataclass(frozen=True)
class Redirect:
    location: str
    """The `Location` header, or an empty string if it is missing."""


@dataclass(frozen=True)
class HostRule:
    """One entry in a list of allowed hosts, such as `example.com`, `*.example.com` or `localhost:8080`."""

    host: str
    port: int | None
    """None allows any port."""
    is_wildcard: bool
    """Whether the rule matches the subdomains of `host` instead of `host` itself."""

    @classmethod
    def parse(cls, entry: str) -> "HostRule":
        """Parse an entry, and raise `ValueError` if it is malformed."""
        match = _HOST_RULE.fullmatch(entry.strip())
        if not match:
            raise ValueError("expected a host name or an IP address, with an optional port")
        url = URL(f"http://{match['server']}")
        port = url.port if match["port"] else None
        return cls(_normalize_host(url), port, is_wildcard=bool(match["wildcard"]))

    def allows(self, url: URL) -> bool:
        host = _normalize_host(url)
        host_matches = host.endswith(f".{self.host}") if self.is_wildcard else host == self.host
        return host_matches and self.port in (None, url.port)


def _normalize_host(url: URL) -> str:
    return (url.raw_host or "").lower().removesuffix(".")


def is_public(text: str) -> bool:
    """Return whether `text` is a public IP address. An IPv4 address embedded in an IPv6 one is checked as IPv4."""
    try:
        address = ip_address(text)
    except ValueError:
        return False
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped or address in _NAT64:
            address = IPv4Address(address.packed[-4:])
        elif address not in _IPV6_GLOBAL_UNICAST:
            return False
    is_reserved = any(address in network for network in _RESERVED_NETWORKS)
    return address.is_global and not address.is_multicast and not is_reserved


class _PublicSocketFactory:
    """Creates sockets for public addresses only.

    Each address is checked as its socket is created, because a separate DNS lookup beforehand could return a
    different address from the one that the connection uses.
    """

    def __init__(self) -> None:
        self._allowed_any = False
        self._rejected_any = False

    def create_socket(self, address_info: aiohttp.AddrInfoType) -> socket.socket:
        family, socket_type, protocol, _, address = address_info
        if not is_public(str(address[0])):
            self._rejected_any = True
            raise OSError("the address is not public")
        self._allowed_any = True
        return socket.socket(family, socket_type, protocol)

    @property
    def rejected_all(self) -> bool:
        return self._rejected_any and not self._allowed_any


async def download(url: URL, *, public_only: bool) -> WebPage | Redirect:
    """Send one GET request, without following redirects.

    With `public_only`, no proxy is used, because a proxy would hide the server's address from the check.
    """
    server = format_origin(url)
    configured_proxy = net.find_proxy(url.scheme, url.host_port_subcomponent or "")
    proxy = None if public_only else configured_proxy
    tls = select_tls_context(url.scheme, proxy)
    public_sockets = _PublicSocketFactory()
    connector = aiohttp.TCPConnector(socket_factory=public_sockets.create_socket if public_only else None)
    try:
        async with (
            aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout()) as session,
            session.get(url, headers=_HEADERS, proxy=proxy, ssl=tls, allow_redirects=False) as response,
        ):
            return await _read_response(response, server)
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError) as error:
        # The client's error is not chained, because it can contain a signed URL or the proxy's password.
        if public_sockets.rejected_all:
            hint = "give a public one, or list the host under this tool's `hosts`"
            raise rejection_error(f"{server} is not at a public address; {hint}") from None
        failure = translate_client_error(error, server + _describe_proxy(proxy, configured_proxy))
        if failure.in_doubt:  # A GET has no side effects, so it is safe to retry.
            raise ToolError(f"{server} gave no whole reply; try again later") from None
        raise failure from None


def _describe_proxy(proxy: str | None, configured_proxy: str | None) -> str:
    """Return the note about proxy use that follows the server's name in an error message."""
    if proxy:
        return " (through a proxy)"
    if configured_proxy:
        return " (with no proxy, which needs `hosts`)"
    return ""


async def _read_response(response: aiohttp.ClientResponse, server: str) -> WebPage | Redirect:
    status = response.status
    if status in REDIRECT_STATUSES:
        return Redirect(response.headers.get("Location", ""))
    if status in (401, 403):
        raise ToolError(f"{server} answered {status}, so the page is not open; try another address", transient=False)
    if status >= 400:
        error = status_error(server, status, response.headers, "")
        # Drop `in_doubt`, because a GET has no side effects.
        raise ToolError(str(error), transient=error.transient, retry_after=error.retry_after)

    content = bytearray()
    while chunk := await response.content.read(_CHUNK_BYTES):
        content += chunk
        if max(len(content), response.content_length or 0) > MAX_BYTES:
            raise ToolError(f"the page at {server} passes {SIZE_LIMIT_TEXT}; try another address", transient=False)
    return WebPage(response.content_type, response.charset, bytes(content))
