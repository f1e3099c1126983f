"""Turns failed chat requests into errors that name the cause and the fix."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from runner.json_data import Json, from_json, replace_surrogates, to_text
from runner.models.protocol import ModelError
from runner.net import parse_retry_after

_CONTEXT_OVERFLOW = re.compile(
    r"context_length_exceeded|maximum context length|exceeds? the context window"  # OpenAI, vLLM
    r"|exceed_context_size_error|exceeds the available context size"  # llama-server
    r"|longer than the maximum model length|context length is only"  # vLLM
    r"|(prompt|input) is too long|exceed context limit"  # Anthropic
    r"|reduce the length of the messages|`inputs` tokens \+ `max_new_tokens` must be"  # Groq, TGI
    r"|exceeds the maximum number of tokens",  # Gemini
    re.IGNORECASE,
)
_INVALID_KEY = re.compile(r"API_KEY_INVALID|API key not valid")  # Gemini reports this with status 400.
_MENTIONS_RESPONSE_FORMAT = re.compile(
    r"response_?(format|schema|mime)|json_?schema|output_(config\.)?format|grammar", re.IGNORECASE
)
_MARKUP = re.compile(r"\s*<(!doctype|html|head|body|\?xml)", re.IGNORECASE)
_HTML_TITLE = re.compile(r"<title>([^<]*)</title>", re.IGNORECASE)
_MAX_DETAIL_LENGTH = 500
_RETRY_HINT = "try again later, or give the model a `fallback`"


@dataclass(frozen=True)
class ModelServer:
    """A server as error messages describe it. Each method builds the error for one kind of failure."""

    name: str
    """Its URL or its provider's name, without credentials."""
    key_source: str
    """Where the user sets its API key, such as an environment variable."""

    def status_error(
        self, status: int, body: str, headers: Mapping[str, str], *, sent_response_format: bool
    ) -> ModelError:
        """Build the error for an HTTP status other than success."""
        cause = f"{self.name} answered {status}{format_detail(_extract_reason(body))}"
        if status != 429 and _CONTEXT_OVERFLOW.search(body):
            return _context_overflow_error(cause)
        message = f"{cause}; {self._suggest_fix(status, body, sent_response_format)}"
        if is_transient_status(status):
            return ModelError(message, transient=True, retry_after=parse_retry_after(headers))
        return ModelError(message)

    def unreachable_error(self, reason: str) -> ModelError:
        message = f"cannot reach {self.name}{format_detail(reason)}; start the server, or fix `base_url`"
        return ModelError(message, transient=True)

    def incomplete_reply_error(self, detail: str) -> ModelError:
        """Build the error for a reply that ended early, or that reported an error partway through."""
        cause = f"{self.name} did not finish its reply{format_detail(_extract_reason(detail))}"
        if _CONTEXT_OVERFLOW.search(detail):
            return _context_overflow_error(cause)
        return ModelError(f"{cause}; {_RETRY_HINT}", transient=True)

    def malformed_reply_error(self, body: str) -> ModelError:
        if _MARKUP.match(body):
            title = _extract_reason(body)
            message = f"{self.name} sent a web page{format_detail(title)}, so `base_url` is probably wrong"
        else:
            message = f"{self.name} sent no chat completion{format_detail(body)}; try again later, or check `base_url`"
        return ModelError(message, transient=True)

    def declined_error(self, reason: str) -> ModelError:
        return ModelError(
            f"the model declined to answer{format_detail(reason)}; reword the prompt, or use another model"
        )

    def _suggest_fix(self, status: int, body: str, sent_response_format: bool) -> str:
        if status in (401, 403) or _INVALID_KEY.search(body):
            return f"check {self.key_source}"
        if status == 407:
            return "check the proxy's credentials in HTTP_PROXY or HTTPS_PROXY"
        if status in (404, 405):
            return "check the model's name and its `base_url`"
        if status < 400:
            return "set `base_url` to the address that it redirects to"
        if status in (402, 429):
            return "check the account's quota, or lower the model's `rpm` or `concurrency`"
        if sent_response_format and _MENTIONS_RESPONSE_FORMAT.search(body):
            return "set `params: {response_format: null}` on the model, to ask for JSON in the prompt only"
        if is_transient_status(status):
            return _RETRY_HINT
        return "check the model's name and settings"


def is_transient_status(status: int) -> bool:
    """Return whether a request that failed with this HTTP status is worth retrying."""
    return status in (408, 409, 429) or status >= 500


def format_detail(text: str) -> str:
    """Return `text` on one line and in parentheses, to append to a message. Empty text gives an empty string.

    Long text is truncated only between words, because half of a secret would not be masked.
    """
    text = " ".join(replace_surrogates(text).split())
    if len(text) > _MAX_DETAIL_LENGTH:
        whole_words = text[: _MAX_DETAIL_LENGTH + 1].rpartition(" ")[0]
        text = f"{whole_words} …".strip()
    return f" ({text})" if text else ""


def _context_overflow_error(cause: str) -> ModelError:
    message = f"{cause}; shorten the prompt, lower `max_tokens`, or use a model with a larger context window"
    return ModelError(message, too_long=True)


def _extract_reason(body: str) -> str:
    """Return the human-readable part of an error body, which may be HTML, JSON or plain text."""
    if _MARKUP.match(body):
        title = _HTML_TITLE.search(body)
        return title[1] if title else ""
    try:
        value: Json = from_json(body)
    except ValueError:
        return body
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    while isinstance(value, dict):
        nested = value.get("message") or value.get("error") or value.get("detail")
        if not nested:
            break
        value = nested
    return to_text(value)
