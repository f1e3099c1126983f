"""Failed requests, as errors that name the cause and the mend."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from runner.json_data import Json, from_json, replace_surrogates, to_text
from runner.models.protocol import ModelError
from runner.net import retry_after

_TOO_LONG = re.compile(
    r"context_length_exceeded|maximum context length|exceeds? the context window"  # OpenAI, vLLM
    r"|exceed_context_size_error|exceeds the available context size"  # llama-server
    r"|longer than the maximum model length|context length is only"  # vLLM
    r"|(prompt|input) is too long|exceed context limit"  # Anthropic
    r"|reduce the length of the messages|`inputs` tokens \+ `max_new_tokens` must be"  # Groq, TGI
    r"|exceeds the maximum number of tokens",  # Gemini
    re.IGNORECASE,
)
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key not valid")  # Gemini's comes with status 400
_FORMAT = re.compile(r"response_?(format|schema|mime)|json_?schema|output_(config\.)?format|grammar", re.IGNORECASE)
_MARKUP = re.compile(r"\s*<(!doctype|html|head|body|\?xml)", re.IGNORECASE)
_TITLE = re.compile(r"<title>([^<]*)</title>", re.IGNORECASE)
_WIDTH = 500


@dataclass(frozen=True)
class Server:
    """How messages speak of the other end."""

    name: str
    """Such as its URL. Holds no credentials."""
    key_source: str
    """Where the user sets its key."""

    def refused(self, status: int, body: str, headers: Mapping[str, str], *, formatted: bool) -> ModelError:
        """`formatted` says whether the request had a `response_format`."""
        cause = f"{self.name} answered {status}{aside(_reason(body))}"
        if status != 429 and _TOO_LONG.search(body):
            return _too_long(cause)
        transient = status in (408, 409, 429) or status >= 500
        return ModelError(
            f"{cause}; {self._mend(status, body, formatted)}",
            transient=transient,
            retry_after=retry_after(headers) if transient else None,
        )

    def _mend(self, status: int, body: str, formatted: bool) -> str:
        if status in (401, 403) or _BAD_KEY.search(body):
            return f"check {self.key_source}"
        if status == 407:
            return "check the proxy's credentials in HTTP_PROXY or HTTPS_PROXY"
        if status in (404, 405):
            return "check the model's name and its `base_url`"
        if status < 400:
            return "set `base_url` to the address that it redirects to"
        if status in (402, 429):
            return "check the account's quota, or lower the model's `rpm` or `concurrency`"
        if formatted and _FORMAT.search(body):
            return "set `params: {response_format: null}` on the model, to ask for JSON in words alone"
        if status in (408, 409) or status >= 500:
            return "try again later, or give the model a `fallback`"
        return "check the model's name and settings"

    def unreachable(self, reason: str) -> ModelError:
        message = f"cannot reach {self.name}{aside(reason)}; start the server, or mend `base_url`"
        return ModelError(message, transient=True)

    def broke_off(self, report: str) -> ModelError:
        """For a reply that ended early, or with an error in place of its rest."""
        cause = f"{self.name} did not finish its reply{aside(_reason(report))}"
        if _TOO_LONG.search(report):
            return _too_long(cause)
        return ModelError(f"{cause}; try again later, or give the model a `fallback`", transient=True)

    def garbled(self, body: str) -> ModelError:
        if _MARKUP.match(body):
            message = f"{self.name} sent a web page{aside(_reason(body))}, so `base_url` is probably wrong"
        else:
            message = f"{self.name} sent no chat completion{aside(body)}; try again later, or check `base_url`"
        return ModelError(message, transient=True)

    def declined(self, reason: str) -> ModelError:
        return ModelError(f"the model declined to answer{aside(reason)}; reword the prompt, or use another model")


def _too_long(cause: str) -> ModelError:
    message = f"{cause}; shorten the prompt, lower `max_tokens`, or use a model with a larger context window"
    return ModelError(message, too_long=True)


def _reason(body: str) -> str:
    """The sentence for people, out of whatever a server wrapped it in."""
    if _MARKUP.match(body):
        return title[1] if (title := _TITLE.search(body)) else ""
    try:
        value: Json = from_json(body)
    except ValueError:
        return body
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    while isinstance(value, dict) and (inner := value.get("message") or value.get("error") or value.get("detail")):
        value = inner
    return to_text(value)


def aside(text: str) -> str:
    """`text` in brackets, cut only between words: half of a secret would slip past the masking."""
    text = " ".join(replace_surrogates(text).split())
    if len(text) > _WIDTH:
        text = text[: _WIDTH + 1].rpartition(" ")[0] + " …"
    return f" ({text.strip()})" if text else ""
