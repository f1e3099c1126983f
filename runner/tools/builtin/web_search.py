"""The `web_search` tool, which queries a search provider through LiteLLM, or bundled documents if none is set."""

import html
import re
from collections.abc import Awaitable, Callable, Iterator
from functools import cache
from importlib import import_module
from typing import Any

from pydantic import ValidationError

from runner.blocking import run_in_thread
from runner.errors import InvalidError
from runner.json_data import Json, replace_surrogates
from runner.language.builtins import WebSearch
from runner.litellm_setup import close_clients_with_loop, load_litellm
from runner.tools.builtin.search_docs import open_folder_search
from runner.tools.builtin.search_provider import SearchProvider, resolve_provider
from runner.tools.builtin.settings import render_setting
from runner.tools.kinds.http_reply import status_error
from runner.tools.output_limits import quote_start
from runner.tools.protocol import Scope, ToolContext, ToolError

_PROVIDER_HINT = "set RUNNER_SEARCH to a provider such as `tavily`, `brave` or `searxng`"
_HIGHLIGHT_TAG = re.compile(r"</?(?:strong|b|em|mark)>")
_HTML_ENTITY = re.compile(r"&#?\w+;")


async def open_call(spec: WebSearch, context: ToolContext, scope: Scope) -> Callable[[Scope], Awaitable[Json]]:
    settings = spec.with_
    provider = await resolve_provider(spec, scope)
    if provider:
        return lambda scope: _search(provider, scope["args"]["query"], settings.max_results)

    folder = render_setting(settings.offline, scope)
    if not settings.offline or not folder:
        hint = f"{_PROVIDER_HINT}, or set `provider` or `offline` under `with`"
        raise InvalidError(f"{spec.locate('builtin')}: `web_search` has no provider; {hint}")
    call = open_folder_search(settings.offline, settings.max_results, context, scope)
    context.notify(
        f"`web_search` searches the bundled documents in {folder}, not the web; for the web, {_PROVIDER_HINT}"
    )
    return call


async def _search(provider: SearchProvider, query: str, max_results: int) -> Json:
    litellm = await run_in_thread(_load_patched_litellm)
    close_clients_with_loop()
    try:
        response = await litellm.asearch(
            query=replace_surrogates(query),
            search_provider=provider.name,
            max_results=max_results,
            api_key=provider.api_key or None,
            api_base=provider.base_url or None,
        )
    except Exception as error:
        raise _convert_error(error, provider) from None  # The cause can contain the API key.
    results = [result for result in response.results if result.url]
    return [_convert_result(result) for result in results[:max_results]]  # Some providers ignore `max_results`.


@cache
def _load_patched_litellm() -> Any:
    """Import LiteLLM, and allow null in the fields of its search results.

    Providers send null for a missing title or text, and LiteLLM would reject the whole response for one such result.
    """
    litellm = load_litellm()
    result_model = import_module("litellm.llms.base_llm.search.transformation").SearchResult
    for name in ("title", "url", "snippet"):
        result_model.model_fields[name].annotation = str | None
    result_model.model_rebuild(force=True)
    return litellm


def _convert_result(result: Any) -> Json:
    return {
        "title": _strip_markup(result.title or result.url),
        "source": replace_surrogates(result.url),
        "text": _strip_markup(result.snippet),
    }


def _strip_markup(text: str | None) -> str:
    """Remove the HTML with which Brave highlights the query's words. Other angle brackets are the page's own text."""
    text = _HIGHLIGHT_TAG.sub("", text or "")
    text = _HTML_ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    return replace_surrogates(text).strip()


def _convert_error(error: Exception, provider: SearchProvider) -> ToolError:
    """Build a tool error from the causes of a LiteLLM error, whose own status code is only a guess."""
    server = f"the search provider `{provider.name}`"
    causes = list(_iter_causes(error))
    for cause in reversed(causes):
        if type(cause).__name__.endswith("HTTPStatusError"):
            return _convert_error_response(server, getattr(cause, "response", None), provider)
    for cause in causes:
        if isinstance(cause, ValueError) and not isinstance(cause, OSError):
            detail = "its reply has another form" if isinstance(cause, ValidationError) else quote_start(str(cause))
            hint = "check `base_url` and the provider's settings"
            return ToolError(f"{server} gave no search results ({detail}); {hint}", transient=False)
    return ToolError(f"{server} cannot be reached, or gave no whole reply; check its address, and that it is up")


def _convert_error_response(server: str, response: Any, provider: SearchProvider) -> ToolError:
    status = response.status_code
    if status == 403 and provider.name == "searxng":
        return ToolError(f"{server} answered 403; add `json` to `search.formats` in its settings.yml", transient=False)
    if status in (401, 403):
        return ToolError(f"{server} answered {status}; check {provider.key_source}", transient=False)
    error = status_error(server, status, response.headers, response.text)
    # Drop `in_doubt`, because a search has no side effects.
    return ToolError(str(error), transient=error.transient, retry_after=error.retry_after)


def _iter_causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an exception and the chain of exceptions behind it, outermost first."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
