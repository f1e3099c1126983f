"""Server URLs and API keys. They are validated before the first request, so that a typo is not retried."""

import os
from collections.abc import Sequence
from urllib.parse import SplitResult, urlsplit

from runner.models.protocol import Model, ModelError

OPENAI_URL = "https://api.openai.com/v1"


def parse_base_url(model: Model) -> SplitResult | None:
    """Return the model's own `base_url`, or None if it has none."""
    if not model.base_url:
        return None
    return parse_url(model.base_url, f"the `base_url` of `{model.name}`")


def resolve_url(model: Model, variables: Sequence[str], default: str) -> SplitResult:
    """Return the base URL from the model, the first variable that is set, or the default, in that order."""
    if url := parse_base_url(model):
        return url
    for variable in variables:
        if text := os.environ.get(variable):
            return parse_url(text, variable)
    return urlsplit(default)


def resolve_openai_url(model: Model) -> SplitResult:
    return resolve_url(model, ("OPENAI_BASE_URL",), OPENAI_URL)


def resolve_openai_key(model: Model, url: SplitResult) -> str:
    """Return the key from the model or the environment. It may be empty unless the server is OpenAI's own."""
    source = describe_key_source(model, "OPENAI_API_KEY")
    key = validate_key(model.api_key or os.environ.get("OPENAI_API_KEY", ""), source)
    if not key and is_openai(url):
        raise missing_key_error(model, "OPENAI_API_KEY")
    return key


def is_openai(url: SplitResult) -> bool:
    """Return whether the host is OpenAI's own, including its regional hosts."""
    return f".{url.hostname}".endswith(".api.openai.com")


def describe_key_source(model: Model, variable: str) -> str:
    """Say where the model's key comes from, for error messages."""
    return f"the `api_key` of `{model.name}`" if model.api_key else variable


def missing_key_error(model: Model, variable: str) -> ModelError:
    return ModelError(f"`{model.name}` needs a key; set {variable}, or the model's `api_key`")


def validate_key(key: str, source: str) -> str:
    """Return the key without surrounding whitespace, or raise a `ModelError` that names `source`."""
    key = key.strip()
    if not (key.isascii() and key.isprintable()):
        raise ModelError(f"{source} contains a line break or another invalid character; copy the key again")
    return key


def parse_url(text: str, source: str) -> SplitResult:
    """Parse an http(s) URL, or raise a `ModelError` that names `source`.

    The error neither quotes `text` nor has a cause, because any part of a malformed URL may be a password.
    """
    try:
        url = urlsplit(text.strip())
        host = (url.hostname or "").encode("idna")
        if url.scheme in ("http", "https") and host and b" " not in host and url.port != 0:
            return url
    except ValueError:
        pass
    raise ModelError(f"{source} is not an http(s) URL; write it like `http://localhost:8080/v1`")


def get_host(url: SplitResult) -> str:
    """Return `HOST[:PORT]`, without the user name and password."""
    return url.netloc.rpartition("@")[2]


def redact_url(url: SplitResult) -> str:
    """Return the URL without its user name, password and query, which may contain a key."""
    return f"{url.scheme}://{get_host(url)}{url.path}"


def identify_server(url: SplitResult) -> str:
    """Return the provider id that `Message.native` records for an OpenAI-compatible server.

    Each server counts as a separate provider, because one rejects the fields that another expects back.
    """
    return f"openai@{get_host(url)}"
