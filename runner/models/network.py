"""The way to a server: proxies, certificates, and what goes wrong on it."""

import os
import ssl
from urllib.parse import SplitResult
from urllib.request import getproxies, proxy_bypass

import aiohttp

from runner.models import endpoint
from runner.models.chat_errors import Server
from runner.models.protocol import ModelError

_CA_FILES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def proxy_for(url: SplitResult) -> SplitResult | None:
    """Looked up once: aiohttp's `trust_env` does it for each request, in a thread, and reads `.netrc` too."""
    proxies = getproxies()
    scheme = url.scheme if url.scheme in proxies else "all"
    proxy = proxies.get(scheme)
    if not proxy or proxy_bypass(endpoint.host_of(url)):
        return None
    return endpoint.checked_url(proxy if "://" in proxy else f"http://{proxy}", f"{scheme.upper()}_PROXY")


def tls_context() -> ssl.SSLContext | bool:
    """True stands for aiohttp's own context, which has the system's certificates loaded already."""
    variable = next((name for name in _CA_FILES if os.environ.get(name)), None)
    folder = os.environ.get("SSL_CERT_DIR") or None
    if not (variable or folder):
        return True
    try:
        return ssl.create_default_context(cafile=variable and os.environ[variable], capath=folder)
    except OSError:
        raise ModelError(f"{variable} names no readable file of PEM certificates; mend or unset it") from None


def connection_error(error: aiohttp.ClientError, server: Server) -> ModelError:
    """Avoids `str(error)`, which may quote a URL with its credentials."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        reason = getattr(error.certificate_error, "verify_message", "it is not valid")
        return ModelError(
            f"the certificate of {server.name} is not trusted ({reason}); "
            "set SSL_CERT_FILE to its authority's certificate, or mend `base_url`"
        )
    if isinstance(error, aiohttp.ClientSSLError):
        return server.unreachable("the TLS handshake failed, as it does where a server speaks plain http")
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return server.unreachable("the host name is unknown")
    if isinstance(error, aiohttp.ClientConnectorError):
        return server.unreachable(os.strerror(error.errno) if error.errno else "")
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return server.refused(error.status, "the proxy opened no tunnel", error.headers or {}, formatted=False)
    if isinstance(error, aiohttp.ClientResponseError):
        return server.garbled("the reply is not HTTP")
    return server.broke_off("the connection dropped")
