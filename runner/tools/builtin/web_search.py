"""`web_search`: a provider's results through LiteLLM, or else passages of bundled documents."""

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
from runner.litellm_setup import close_with_loop, load_litellm
from runner.tools.builtin.search_docs import open_folder
from runner.tools.builtin.search_provider import Provider, provider_of
from runner.tools.builtin.settings import setting
from runner.tools.kinds.http_reply import status_error
from runner.tools.output_limits import start_of
from runner.tools.protocol import Scope, ToolContext, ToolError

_HOW = "set RUNNER_SEARCH to a provider such as `tavily`, `brave` or `searxng`"
_HIGHLIGHT = re.compile(r"</?(?:strong|b|em|mark)>")
_ENTITY = re.compile(r"&#?\w+;")


async def open_call(spec: WebSearch, host: ToolContext, scope: Scope) -> Callable[[Scope], Awaitable[Json]]:
    settings = spec.with_
    if provider := await provider_of(spec, scope):
        return lambda scope: _search(provider, scope["args"]["query"], settings.max_results)
    if not settings.offline or not (folder := setting(settings.offline, scope)):
        raise InvalidError(
            f"{spec.at('builtin')}: `web_search` has no provider; {_HOW}, or give `provider` or `offline` under `with`"
        )
    call = open_folder(settings.offline, settings.max_results, host, scope)
    host.notify(f"`web_search` searches the bundled documents in {folder}, not the web; for the web, {_HOW}")
    return call


async def _search(provider: Provider, query: str, most: int) -> Json:
    """Some providers ignore `max_results`."""
    litellm = await run_in_thread(_lenient_litellm)
    close_with_loop()
    try:
        response = await litellm.asearch(
            query=replace_surrogates(query),
            search_provider=provider.name,
            max_results=most,
            api_key=provider.key or None,
            api_base=provider.url or None,
        )
    except Exception as error:
        raise _failure(error, provider) from None
    found = [result for result in response.results if result.url][:most]
    return [
        {"title": _plain(it.title or it.url), "source": replace_surrogates(it.url), "text": _plain(it.snippet)}
        for it in found
    ]


@cache
def _lenient_litellm() -> Any:
    """Providers send null for a missing title or text, and LiteLLM would lose all results for one such."""
    litellm = load_litellm()
    result = import_module("litellm.llms.base_llm.search.transformation").SearchResult
    for name in ("title", "url", "snippet"):
        result.model_fields[name].annotation = str | None
    result.model_rebuild(force=True)
    return litellm


def _plain(text: str | None) -> str:
    """Brave marks the query's words with HTML. Other angle brackets are the page's own text."""
    return replace_surrogates(
        _ENTITY.sub(lambda entity: html.unescape(entity[0]), _HIGHLIGHT.sub("", text or ""))
    ).strip()


def _failure(error: Exception, provider: Provider) -> ToolError:
    """LiteLLM's own error guesses at a status, so what happened is read from the errors behind it."""
    server, causes = f"the search provider `{provider.name}`", list(_causes(error))
    for cause in reversed(causes):
        if type(cause).__name__.endswith("HTTPStatusError"):
            return _refused(server, getattr(cause, "response", None), provider)
    unfit = next((cause for cause in causes if isinstance(cause, ValueError) and not isinstance(cause, OSError)), None)
    if unfit:
        mend = "check `base_url` and the provider's settings"
        said = "its reply has another form" if isinstance(unfit, ValidationError) else start_of(str(unfit))
        return ToolError(f"{server} gave no search results ({said}); {mend}", transient=False)
    return ToolError(f"{server} cannot be reached, or gave no whole reply; check its address, and that it is up")


def _refused(server: str, response: Any, provider: Provider) -> ToolError:
    status = response.status_code
    if status == 403 and provider.name == "searxng":
        return ToolError(f"{server} answered 403; add `json` to `search.formats` in its settings.yml", transient=False)
    if status in (401, 403):
        return ToolError(f"{server} answered {status}; check {provider.key_source}", transient=False)
    error = status_error(server, status, response.headers, response.text)
    return ToolError(str(error), transient=error.transient, retry_after=error.retry_after)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
