"""Which addresses and hosts a page may be read from."""

import re
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

_UNICAST, _NAT64 = ip_network("2000::/3"), ip_network("64:ff9b::/96")
_NOT_PUBLIC = [
    ip_network(network)
    for network in (
        "168.63.129.16/32",  # Azure's host agent
        "192.0.0.0/24",  # protocol assignments
        "192.88.99.0/24",  # 6to4 relays
        "2001::/23",  # protocol assignments, with Teredo tunnels
        "2002::/16",  # 6to4 tunnels
        "3fff::/20",  # documentation
    )
]
"""What some versions of Python take for global."""
_ENTRY = re.compile(r"(?P<wild>\*\.)?(?P<server>(?:\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(?P<port>\d+))?)")


def is_public(text: str) -> bool:
    """An IPv6 address that stands for an IPv4 one is judged as that."""
    try:
        address = ip_address(text)
    except ValueError:
        return False
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped or address in _NAT64:
            address = IPv4Address(address.packed[-4:])
        elif address not in _UNICAST:
            return False
    return address.is_global and not address.is_multicast and not any(address in network for network in _NOT_PUBLIC)


@dataclass(frozen=True)
class HostRule:
    host: str
    port: int | None
    subdomains: bool

    @classmethod
    def of(cls, entry: str) -> "HostRule":
        """Raises `ValueError`."""
        if not (match := _ENTRY.fullmatch(entry.strip())):
            raise ValueError(entry)
        url = URL(f"http://{match['server']}")
        return cls(_host(url), url.port if match["port"] else None, bool(match["wild"]))

    def allows(self, url: URL) -> bool:
        named = _host(url).endswith(f".{self.host}") if self.subdomains else _host(url) == self.host
        return named and self.port in (None, url.port)


def _host(url: URL) -> str:
    return (url.raw_host or "").lower().removesuffix(".")
