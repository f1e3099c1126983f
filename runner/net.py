"""HTTP client helpers for models and tools: sessions, proxies, certificates and `Retry-After`."""

import math
import os
import ssl
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.request import getproxies, proxy_bypass

if TYPE_CHECKING:
    import aiohttp

_CA_FILE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_RETRY_HEADERS = {"retry-after-ms": 1000, "retry-after": 1}
"""Maps each header, in order of precedence, to its units per second."""


def create_session(*, keep_alive: bool = True) -> "aiohttp.ClientSession":
    """Create a session that stores no cookies. It has no connection limit or timeout, because the gateways set both."""
    import aiohttp

    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, force_close=not keep_alive),
        timeout=aiohttp.ClientTimeout(),
        cookie_jar=aiohttp.DummyCookieJar(),
    )


def find_proxy(scheme: str, host: str) -> str | None:
    """Return the proxy URL that the environment sets for `HOST[:PORT]`, if any.

    aiohttp's `trust_env` does the same, but would also read `.netrc`.
    """
    proxies = getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or proxy_bypass(host):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def get_tls_context() -> ssl.SSLContext | bool:
    """Return a context that trusts the certificates named in the environment, or True for aiohttp's default.

    Raises `ValueError`, with a message for the user, if the certificates cannot be read.
    """
    file_variable = _find_ca_file_variable()
    ca_file = os.environ[file_variable] if file_variable else None
    ca_folder = os.environ.get("SSL_CERT_DIR") or None
    if not ca_file and not ca_folder:
        return True
    try:
        return _create_tls_context(ca_file, ca_folder)
    except OSError as error:
        raise ValueError(f"{file_variable} names no readable file of PEM certificates; fix or unset it") from error


def _find_ca_file_variable() -> str | None:
    for variable in _CA_FILE_VARIABLES:
        if os.environ.get(variable):
            return variable
    return None


@lru_cache(maxsize=4)
def _create_tls_context(ca_file: str | None, ca_folder: str | None) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=ca_file, capath=ca_folder)


def parse_retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that a response asks the client to wait, or None if it has no valid header for that."""
    headers = {name.lower(): value for name, value in headers.items()}
    for name, units_per_second in _RETRY_HEADERS.items():
        if name not in headers:
            continue
        try:
            seconds = _parse_delay(headers[name], units_per_second)
        except (ValueError, OverflowError):
            continue
        if math.isfinite(seconds):
            return max(seconds, 0.0)
    return None


def _parse_delay(value: str, units_per_second: int) -> float:
    """Convert a number or an HTTP date to seconds from now."""
    date = parsedate_tz(value)
    if date:
        return mktime_tz(date) - time.time()
    return float(value) / units_per_second
