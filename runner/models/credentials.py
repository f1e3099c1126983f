"""Addresses and keys, checked before the first request so that a slip costs no retries."""

import os
from urllib.parse import SplitResult, urlsplit

from runner.models.protocol import Model, ModelError

OPENAI_URL = "https://api.openai.com/v1"


def openai_url(model: Model) -> SplitResult:
    if model.base_url:
        return checked_url(model.base_url, f"the `base_url` of `{model.name}`")
    return checked_url(os.environ.get("OPENAI_BASE_URL") or OPENAI_URL, "OPENAI_BASE_URL")


def is_openai(url: SplitResult) -> bool:
    """Whether it is OpenAI's own host, or one of its regional ones."""
    return f".{url.hostname}".endswith(".api.openai.com")


def openai_key(model: Model, url: SplitResult) -> str:
    """Empty where there is none, which will do for many servers."""
    source = key_source(model, "OPENAI_API_KEY")
    key = checked_key(model.api_key or os.environ.get("OPENAI_API_KEY", ""), source)
    if not key and is_openai(url):
        raise ModelError(f"`{model.name}` needs a key; set OPENAI_API_KEY, or the model's `api_key`")
    return key


def key_source(model: Model, variable: str) -> str:
    return f"the `api_key` of `{model.name}`" if model.api_key else variable


def checked_key(key: str, source: str) -> str:
    key = key.strip()
    if not (key.isascii() and key.isprintable()):
        raise ModelError(f"{source} holds a line break or another character that no key has; copy the key again")
    return key


def checked_url(text: str, source: str) -> SplitResult:
    """The error does not quote `text`: in a broken URL there is no telling which part is a password."""
    try:
        url = urlsplit(text.strip())
        host = (url.hostname or "").encode("idna")
        if url.scheme in ("http", "https") and host and b" " not in host and url.port != 0:
            return url
    except ValueError:
        pass
    raise ModelError(f"{source} is no http(s) URL; write it like `http://localhost:8080/v1`")


def host_of(url: SplitResult) -> str:
    """With its port, without credentials."""
    return url.netloc.rpartition("@")[2]


def shown(url: SplitResult) -> str:
    """Without credentials or a query, which may hold a key."""
    return f"{url.scheme}://{host_of(url)}{url.path}"


def provider_at(url: SplitResult) -> str:
    """Each OpenAI-compatible server counts as a provider, since one refuses the fields that another wants back."""
    return f"openai@{host_of(url)}"
