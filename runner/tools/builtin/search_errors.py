"""Names the failures of a web search provider, and decides whether a retry can help."""

import re
from collections.abc import Mapping

from runner.json_data import Json, to_text
from runner.net import parse_retry_after
from runner.tools.builtin.search_provider import SearchProvider
from runner.tools.kinds.http_reply import parse_body, status_error
from runner.tools.output_limits import quote_start
from runner.tools.protocol import ToolError

_QUOTA_STATUSES = (402, 432, 433)
"""Tavily uses 432 for the limit of a plan or a key, and 433 for the pay-as-you-go limit."""
_QUOTA_TEXT = re.compile(r"QUOTA_LIMITED|quota limit exceeded|usage.limit|pay-as-you-go limit", re.IGNORECASE)
"""Brave uses 429 both for a spent quota and for a burst of requests."""
_BAD_KEY_TEXT = re.compile(r"subscription.token|invalid api key", re.IGNORECASE)
"""Brave uses 422 both for a bad key and for a bad query."""
_SEARXNG_LIMITER_BODIES = ("Too Many Requests", "IP is on BLOCKLIST")
_BLOCKED_ENGINE = re.compile(r"CAPTCHA|too many requests|access denied")
"""SearXNG suspends such an engine for minutes or days."""


def convert_status(provider: SearchProvider, status: int, headers: Mapping[str, str], body: str) -> ToolError:
    """Return the error for a status of 400 or above."""
    detail = find_error_text(parse_body(body, "")) or body
    answered = f"{provider.label} answered {status}"
    if provider.name == "searxng" and (error := _convert_searxng_status(answered, status, headers, body)):
        return error
    if status < 500 and (error := _convert_account_error(provider, answered, status, detail)):
        return error
    generic = status_error(provider.label, status, headers, detail)
    wait = generic.retry_after
    if status == 429 and wait is None and provider.name == "brave":
        wait = _read_brave_wait(headers)
    return ToolError(str(generic), transient=generic.transient, retry_after=wait)  # A search is never in doubt.


def convert_error_body(provider: SearchProvider, detail: str) -> ToolError:
    """Return the error for a reply that has a successful status, but reports a failure."""
    answered = f"{provider.label} answered with an error"
    if error := _convert_account_error(provider, answered, 200, detail):
        return error
    if "RATE_LIMITED" in detail:
        return ToolError(f"{answered} ({quote_start(detail)}); try again later")
    return ToolError(f"{answered} ({quote_start(detail)}); check the query and its settings", transient=False)


def unreadable_reply_error(provider: SearchProvider, detail: str = "its reply has another form") -> ToolError:
    hint = "check `base_url` and the provider's settings"
    if provider.name == "searxng":
        hint = "check `base_url`, and that `search.formats` in its settings.yml has `json`"
    return ToolError(f"{provider.label} sent a reply that cannot be read ({detail}); {hint}", transient=False)


def unresponsive_engines_error(provider: SearchProvider, engines: list[Json]) -> ToolError:
    """`engines` are SearXNG's pairs of a name and a reason."""
    failures = [": ".join(map(to_text, engine)) if isinstance(engine, list) else to_text(engine) for engine in engines]
    return ToolError(
        f"{provider.label} has unresponsive engines ({quote_start(', '.join(failures))}), so the search is incomplete; "
        "try again later, or enable other engines in its settings.yml",
        transient=not all(_BLOCKED_ENGINE.search(failure) for failure in failures),
    )


def find_error_text(body: Json) -> str:
    """Return the code and the message of the error in a parsed body, or an empty string if it has none."""
    match body:
        case {"error": {"code": str(code), "detail": str(message)}}:
            return f"{code}: {message}"
        case {"detail": {"error": str(message)}}:
            return message
        case dict():
            return to_text(body.get("error") or body.get("errors") or body.get("detail") or "")
        case _:
            return ""


def _convert_account_error(provider: SearchProvider, answered: str, status: int, detail: str) -> ToolError | None:
    excerpt = f" ({quote_start(detail)})" if detail.strip() else ""
    if status in _QUOTA_STATUSES or _QUOTA_TEXT.search(detail):
        hint = "raise the plan's limit, wait until it resets, or use another provider"
        return ToolError(f"{answered}{excerpt}: the quota is spent; {hint}", transient=False)
    if status in (401, 403) or _BAD_KEY_TEXT.search(detail):
        # The body is left out, because it may quote a part of the key, which would not be masked.
        return ToolError(f"{answered}; check {provider.key_source}, which it refused", transient=False)
    return None


def _convert_searxng_status(answered: str, status: int, headers: Mapping[str, str], body: str) -> ToolError | None:
    if status == 401:
        return ToolError(f"{answered}; put its user and password in `base_url`, or set `api_key`", transient=False)
    if status == 403:
        return ToolError(f"{answered}; add `json` to `search.formats` in its settings.yml", transient=False)
    if status == 429:
        wait = parse_retry_after(headers)
        return ToolError(
            f"{answered} (too many requests); turn off `server.limiter` in its settings.yml, "
            "or add this machine to `pass_ip` in its limiter.toml",
            transient=wait is not None or not body.startswith(_SEARXNG_LIMITER_BODIES),  # It allows 4 an hour.
            retry_after=wait,
        )
    return None


def _read_brave_wait(headers: Mapping[str, str]) -> float | None:
    """The header lists the seconds until each limit resets, starting with the limit per second."""
    seconds = headers.get("X-RateLimit-Reset", "").partition(",")[0].strip()
    return float(seconds) if seconds.isdecimal() else None
