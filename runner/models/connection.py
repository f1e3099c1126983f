"""Proxy and TLS settings for model servers, and the errors for failed connections."""

import os
import ssl
from urllib.parse import SplitResult

import aiohttp

from runner import net
from runner.models import credentials
from runner.models.protocol import ModelError
from runner.models.server_errors import ModelServer


def resolve_proxy(url: SplitResult) -> SplitResult | None:
    """Return the proxy that the environment sets for `url`, if any. Raises `ModelError` if it is not a valid URL."""
    proxy = net.find_proxy(url.scheme, credentials.get_host(url))
    if not proxy:
        return None
    return credentials.parse_url(proxy, f"{url.scheme.upper()}_PROXY or ALL_PROXY")


def resolve_tls(url: SplitResult, proxy: SplitResult | None) -> ssl.SSLContext | bool:
    """Return aiohttp's `ssl` argument for requests to `url`. Raises `ModelError` if the certificates cannot be read."""
    uses_tls = url.scheme == "https" or (proxy is not None and proxy.scheme == "https")
    if not uses_tls:
        return True
    try:
        return net.get_tls_context()
    except ValueError as error:
        raise ModelError(str(error)) from error


def convert_connection_error(error: aiohttp.ClientError, server: ModelServer) -> ModelError:
    """Describe an aiohttp error without using `str(error)`, which may quote a URL with its credentials."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        reason = getattr(error.certificate_error, "verify_message", "it is not valid")
        return ModelError(
            f"the certificate of {server.name} is not trusted ({reason}); "
            "set SSL_CERT_FILE to the certificate of its authority, or fix `base_url`"
        )
    if isinstance(error, aiohttp.ClientSSLError):
        return server.unreachable_error("the TLS handshake failed; the server may only support plain http")
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return server.unreachable_error("the host name is unknown")
    if isinstance(error, aiohttp.ClientConnectorError):
        return server.unreachable_error(os.strerror(error.errno) if error.errno else "")
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return server.status_error(error.status, "the proxy did not open a tunnel", error.headers or {}, sent={})
    if isinstance(error, aiohttp.ClientResponseError):
        return server.malformed_reply_error("the reply is not HTTP")
    return server.incomplete_reply_error("the connection dropped")
