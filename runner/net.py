"""The way to a server: sessions, proxies, certificates, and how long it asks us to wait."""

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

_CA_FILES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def new_session(*, keep_alive: bool = True) -> "aiohttp.ClientSession":
    """A session that keeps no cookies, and has no limit on connections or time, since the gateways set both."""
    import aiohttp

    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, force_close=not keep_alive),
        timeout=aiohttp.ClientTimeout(),
        cookie_jar=aiohttp.DummyCookieJar(),
    )


def proxy_for(scheme: str, host: str) -> str | None:
    """The proxy that the environment names for `HOST[:PORT]`. aiohttp's `trust_env` would also read `.netrc`."""
    proxies = getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or proxy_bypass(host):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def tls_context() -> ssl.SSLContext | bool:
    """True stands for the client's own context. Raises `ValueError`, with a message for the user."""
    variable = next((name for name in _CA_FILES if os.environ.get(name)), None)
    folder = os.environ.get("SSL_CERT_DIR") or None
    try:
        return _trusting(variable and os.environ[variable], folder) if variable or folder else True
    except OSError:
        raise ValueError(f"{variable} names no readable file of PEM certificates; mend or unset it") from None


@lru_cache(maxsize=4)
def _trusting(file: str | None, folder: str | None) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=file, capath=folder)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a reply asks us to wait, given as a number or a date."""
    headers = {name.lower(): value for name, value in headers.items()}
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        try:
            date = parsedate_tz(headers[name])
            seconds = mktime_tz(date) - time.time() if date else float(headers[name]) / per_second
        except (KeyError, ValueError, OverflowError):
            continue
        if math.isfinite(seconds):
            return max(seconds, 0.0)
    return None
