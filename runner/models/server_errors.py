"""Turns failed requests to a model server into errors that name the cause and the fix."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from runner.json_data import Json, from_json, replace_surrogates, to_text
from runner.models.adjustments import IMAGES, find_rejected_part
from runner.models.protocol import ModelError
from runner.net import parse_retry_after

_CONTEXT_OVERFLOW = re.compile(
    r"(exceed|longer than|greater than|larger than|overflow).{0,60}context[ _](length|window|size|limit)"
    r"|context[ _](length|window|size)[ _](is only|has been exceeded|exceeded)"
    r"|maximum (context|model|prompt) length"  # OpenAI, vLLM, Mistral, xAI
    r"|(prompt|input) (is )?too long|too many input tokens"  # Anthropic, Ollama, Bedrock
    r"|tokens when context (the )?overflows|n_keep.{0,20}>=.{0,5}n_ctx"  # LM Studio
    r"|reduce the length of the messages|`inputs` tokens \+ `max_new_tokens` must be"  # Groq, TGI
    r"|exceeds? the (maximum number of tokens|configured limit)",  # Gemini, OpenAI
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(
    r"insufficient[_ ](quota|balance|credits?|funds)|credit balance is too low|billing_(hard_limit|not_active)"
    r"|credits are depleted",
    re.IGNORECASE,
)
_MODEL_IS_LOADING = re.compile(r"loading (the )?model|model\b.{0,100}\bis (still |currently )?loading", re.IGNORECASE)
_UNPARSED_TOOL_CALL = re.compile(r"tool_use_failed|error parsing tool call|failed to parse tool call", re.IGNORECASE)
_WAIT_IN_BODY = re.compile(
    r"""(?:retry_?delay|retry[ _-]?(?:after|in)|try again (?:after|in))["':\s]+(\d[\d.hms]*(?: [a-z]+)?)""",
    re.IGNORECASE,
)
_DURATION_PART = re.compile(r"(\d+(?:\.\d+)?) ?(ms|mil|m|h)?", re.IGNORECASE)
_SECONDS_PER_UNIT = {"ms": 0.001, "mil": 0.001, "": 1, "m": 60, "h": 3600}
_INVALID_KEY = re.compile(r"API_KEY_INVALID|API key not valid")  # Gemini reports this with status 400.
_MARKUP = re.compile(r"\s*<(!doctype|html|head|body|\?xml)", re.IGNORECASE)
_HTML_TITLE = re.compile(r"<title>([^<]*)</title>", re.IGNORECASE)
_REJECTION_STATUSES = (400, 404, 422, 500)
"""llama.cpp answers 500 to a request that it does not support."""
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
        self, status: int, body: str, headers: Mapping[str, str], *, sent: Mapping[str, Json]
    ) -> ModelError:
        """Build the error for an HTTP status other than success. `sent` is the body of the request."""
        reason = _extract_reason(body)
        cause = f"{self.name} answered {status}{format_detail(reason)}"
        if error := _recognize_error(cause, body, may_be_overflow=status != 429):
            return error
        rejected = find_rejected_part(body, sent) if status in _REJECTION_STATUSES else None
        error = ModelError(f"{cause}; {self._suggest_fix(status, body, rejected)}")
        error.rejected = rejected
        if is_transient_status(status):
            error.transient = True
            header_wait = parse_retry_after(headers)
            error.retry_after = _parse_wait(body) if header_wait is None else header_wait
            error.is_loading = status == 503 and bool(_MODEL_IS_LOADING.search(reason))
        return error

    def unreachable_error(self, reason: str) -> ModelError:
        message = f"cannot reach {self.name}{format_detail(reason)}; start the server, or fix `base_url`"
        return ModelError(message, transient=True)

    def incomplete_reply_error(self, detail: str) -> ModelError:
        """Build the error for a reply that ended early, or that reported an error partway through."""
        cause = f"{self.name} did not finish its reply{format_detail(_extract_reason(detail))}"
        if error := _recognize_error(cause, detail, may_be_overflow="rate_limit" not in detail):
            return error
        return ModelError(f"{cause}; {_RETRY_HINT}", transient=True, retry_after=_parse_wait(detail))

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

    def _suggest_fix(self, status: int, body: str, rejected: str | None) -> str:
        if status in (401, 403) or _INVALID_KEY.search(body):
            return f"check {self.key_source}"
        if status == 407:
            return "check the proxy's credentials in HTTP_PROXY or HTTPS_PROXY"
        if rejected == "chat":
            return "set `api: responses` on the model"
        if rejected == IMAGES:
            return "use a model that reads images"
        if status in (404, 405):
            return "check the model's name and its `base_url`"
        if status < 400:
            return "set `base_url` to the address that it redirects to"
        if status in (402, 429):
            return "check the account's quota, or lower the model's `rpm` or `concurrency`"
        if rejected in ("json_schema", "json_object"):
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


def unparsed_call_error(cause: str, detail: str) -> ModelError:
    """Build the error for a tool call that the model wrote and the server could not parse."""
    error = ModelError(f"{cause}; simplify the tool's parameters, or use a model that is better at calling tools")
    error.feedback = (
        f"Your last tool call could not be used{format_detail(detail)}. "
        "Call one of the listed tools with valid JSON arguments, or give your answer."
    )
    return error


def _recognize_error(cause: str, body: str, *, may_be_overflow: bool) -> ModelError | None:
    """Return the error for a failure that servers report with various statuses, or in the middle of a stream."""
    if _UNPARSED_TOOL_CALL.search(body):  # First, because the body quotes the model's own text.
        return unparsed_call_error(cause, _extract_reason(body))
    if _NO_CREDIT.search(body):
        return ModelError(f"{cause}; the account has no credit left, so add some or use another provider")
    if may_be_overflow and _CONTEXT_OVERFLOW.search(body):
        message = f"{cause}; shorten the prompt, lower `max_tokens`, or use a model with a larger context window"
        return ModelError(message, too_long=True)
    return None


def _parse_wait(body: str) -> float | None:
    """Return the longest wait that the body asks for, in a field or in words, such as `try again in 1m2.5s`."""
    waits = []
    for duration in _WAIT_IN_BODY.findall(body):
        parts = _DURATION_PART.findall(duration)
        waits.append(sum(float(number) * _SECONDS_PER_UNIT[unit.lower()] for number, unit in parts))
    return max(waits, default=None)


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
    match value:
        case {"error": {"metadata": {"raw": str(raw)}}} if raw:  # OpenRouter's own message says only that it failed.
            return _extract_reason(raw)
        case _:
            pass
    while isinstance(value, dict):
        nested = value.get("message") or value.get("error") or value.get("detail")
        if not nested:
            break
        value = nested
    return to_text(value)
