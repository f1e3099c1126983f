"""The `web_search` tool, which queries a search provider, or bundled documents if none is set."""

import html
import re
from collections.abc import Awaitable, Callable
from functools import partial

from runner.errors import InvalidError
from runner.json_data import Json, replace_surrogates
from runner.language.builtins import WebSearch
from runner.tools.builtin.search_direct import search_directly
from runner.tools.builtin.search_docs import open_folder_search
from runner.tools.builtin.search_litellm import search_with_litellm
from runner.tools.builtin.search_provider import SearchHit, SearchProvider, resolve_provider
from runner.tools.builtin.settings import render_setting
from runner.tools.kinds.http import get_session
from runner.tools.protocol import Scope, ToolContext

_PROVIDER_HINT = "set RUNNER_SEARCH to a provider such as `tavily`, `brave` or `searxng`"
_HIGHLIGHT_TAG = re.compile(r"</?(?:strong|b|em|mark)>")
_HTML_ENTITY = re.compile(r"&#?\w+;")


async def open_call(spec: WebSearch, context: ToolContext, scope: Scope) -> Callable[[Scope], Awaitable[Json]]:
    settings = spec.with_
    provider = await resolve_provider(spec, scope)
    if provider:
        return _open_provider(provider, settings.max_results, context)

    folder = render_setting(settings.offline, scope)
    if not settings.offline or not folder:
        hint = f"{_PROVIDER_HINT}, or set `provider` or `offline` under `with`"
        raise InvalidError(f"{spec.locate('builtin')}: `web_search` has no provider; {hint}")
    call = open_folder_search(settings.offline, settings.max_results, context, scope)
    context.notify(
        f"`web_search` searches the bundled documents in {folder}, not the web; for the web, {_PROVIDER_HINT}"
    )
    return call


def _open_provider(
    provider: SearchProvider, max_results: int, context: ToolContext
) -> Callable[[Scope], Awaitable[Json]]:
    search = partial(search_with_litellm, provider)
    if provider.is_direct:
        search = partial(search_directly, get_session(context.exits, is_write=False), provider)

    async def call(scope: Scope) -> Json:
        hits = await search(replace_surrogates(scope["args"]["query"]), max_results)
        return [_convert_hit(hit) for hit in hits[:max_results]]  # Some providers ignore `max_results`.

    return call


def _convert_hit(hit: SearchHit) -> Json:
    return {
        "title": _strip_markup(hit.title or hit.url),
        "source": replace_surrogates(hit.url),
        "text": _strip_markup(hit.text),
    }


def _strip_markup(text: str) -> str:
    """Remove the HTML with which Brave highlights the query's words. Other angle brackets are the page's own text."""
    text = _HIGHLIGHT_TAG.sub("", text)
    text = _HTML_ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    return replace_surrogates(text).strip()
