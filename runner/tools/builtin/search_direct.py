"""Queries Tavily, Brave and SearXNG. LiteLLM would turn an error in a successful reply into an empty list."""

from base64 import b64encode

import aiohttp
from yarl import URL

from runner.json_data import Json, to_json
from runner.tools.builtin.search_errors import (
    convert_error_body,
    convert_status,
    find_error_text,
    unreadable_reply_error,
    unresponsive_engines_error,
)
from runner.tools.builtin.search_provider import SearchHit, SearchProvider
from runner.tools.kinds.http import send_read
from runner.tools.kinds.http_reply import StatusError
from runner.tools.kinds.http_request import PreparedRequest
from runner.tools.protocol import ToolError

_TAVILY_URL = "https://api.tavily.com"
_BRAVE_URL = "https://api.search.brave.com/res/v1/web/search"
_BRAVE_MAX_COUNT = 20
_BRAVE_SECTIONS = ("web", "discussions", "faq", "news", "videos")


async def search_directly(
    session: aiohttp.ClientSession, provider: SearchProvider, query: str, max_results: int
) -> list[SearchHit]:
    try:
        request = _build_request(provider, query, max_results)
    except ValueError:
        # The cause may quote a URL with its password.
        raise ToolError(f"the address of {provider.label} is not valid; fix `base_url`", transient=False) from None
    body = await _send(session, provider, request)
    if not isinstance(body, dict):
        raise unreadable_reply_error(provider, "it is not a JSON object")

    hits = _read_hits(provider, body)
    if hits:
        return hits
    if detail := find_error_text(body):
        raise convert_error_body(provider, detail)
    engines = body.get("unresponsive_engines")
    if engines and isinstance(engines, list):
        raise unresponsive_engines_error(provider, engines)
    if hits is None:
        raise unreadable_reply_error(provider)
    return []


def _build_request(provider: SearchProvider, query: str, max_results: int) -> PreparedRequest:
    headers = {"Accept": "application/json"}
    body = None
    if provider.name == "brave":
        url = URL(provider.base_url or _BRAVE_URL).update_query(q=query, count=min(max_results, _BRAVE_MAX_COUNT))
        headers["X-Subscription-Token"] = provider.api_key
    elif provider.name == "tavily":
        url = _add_search_path(provider.base_url or _TAVILY_URL)
        headers["Content-Type"] = "application/json"
        body = to_json({"query": query, "max_results": max_results}).encode()
    else:
        url = _add_search_path(provider.base_url).update_query(q=query, format="json")

    if url.user or url.password:
        credentials = f"{url.user or ''}:{url.password or ''}"
        headers["Authorization"] = f"Basic {b64encode(credentials.encode()).decode()}"
    elif provider.api_key and provider.name != "brave":
        headers["Authorization"] = f"Bearer {provider.api_key}"
    return PreparedRequest("POST" if body else "GET", url.with_user(None), headers, body)


def _add_search_path(base_url: str) -> URL:
    url = URL(base_url)
    prefix = url.raw_path.rstrip("/").removesuffix("/search")
    return url.with_path(f"{prefix}/search", encoded=True, keep_query=True)


async def _send(session: aiohttp.ClientSession, provider: SearchProvider, request: PreparedRequest) -> Json:
    try:
        return await send_read(session, request)
    except StatusError as error:
        raise convert_status(provider, error.status, error.headers, error.body) from None  # It may quote the key.
    except ToolError as error:
        if error.in_doubt and error.transient:
            raise ToolError(f"{provider.label} gave no whole reply; try again later") from error
        problem = str(error).replace("`url`", "`base_url`")
        raise ToolError(f"{provider.label} failed: {problem}", transient=error.transient) from error


def _read_hits(provider: SearchProvider, body: dict[str, Json]) -> list[SearchHit] | None:
    """Return the results that have a URL, or None if the body is not a search's reply."""
    if provider.name == "brave":
        sections = [body[name] for name in _BRAVE_SECTIONS if body.get(name)]
        if not sections and body.get("type") != "search" and "query" not in body:  # Empty sections are left out.
            return None
        text_key = "description"
    else:
        sections = [body]
        text_key = "content"

    hits = []
    for section in sections:
        results = section.get("results") if isinstance(section, dict) else None
        if not isinstance(results, list):
            return None
        for result in results:
            if url := _get_text(result, "url"):
                hits.append(SearchHit(_get_text(result, "title"), url, _get_text(result, text_key)))
    return hits


def _get_text(result: Json, key: str) -> str:
    value = result.get(key) if isinstance(result, dict) else None
    return value if isinstance(value, str) else ""
