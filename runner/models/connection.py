"""The way to a server: proxies, certificates, and what goes wrong on it."""

import os
import ssl
from urllib.parse import SplitResult

import aiohttp

from runner import net
from runner.models import credentials
from runner.models.chat_errors import Server
from runner.models.protocol import ModelError


def proxy_for(url: SplitResult) -> SplitResult | None:
    proxy = net.proxy_for(url.scheme, credentials.host_of(url))
    return credentials.checked_url(proxy, f"{url.scheme.upper()}_PROXY or ALL_PROXY") if proxy else None


def tls_context() -> ssl.SSLContext | bool:
    try:
        return net.tls_context()
    except ValueError as error:
        raise ModelError(str(error)) from None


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
