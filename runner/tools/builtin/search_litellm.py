"""Queries a web search provider through LiteLLM."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any

from pydantic import ValidationError

from runner.blocking import run_in_thread
from runner.litellm_setup import close_clients_with_loop, load_litellm
from runner.tools.builtin.search_errors import convert_status, unreadable_reply_error
from runner.tools.builtin.search_provider import SearchHit, SearchProvider
from runner.tools.output_limits import quote_start
from runner.tools.protocol import ToolError


async def search_with_litellm(provider: SearchProvider, query: str, max_results: int) -> list[SearchHit]:
    litellm = await run_in_thread(_load_patched_litellm)
    close_clients_with_loop()
    try:
        response = await litellm.asearch(
            query=query,
            search_provider=provider.name,
            max_results=max_results,
            api_key=provider.api_key or None,
            api_base=provider.base_url or None,
        )
    except Exception as error:
        raise _convert_error(error, provider) from None  # The cause can contain the API key.
    return [SearchHit(hit.title or "", hit.url, hit.snippet or "") for hit in response.results if hit.url]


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


def _convert_error(error: Exception, provider: SearchProvider) -> ToolError:
    """Build a tool error from the causes of a LiteLLM error, whose own status code is only a guess."""
    causes = list(_iter_causes(error))
    for cause in reversed(causes):
        response = getattr(cause, "response", None)
        if type(cause).__name__.endswith("HTTPStatusError") and response is not None:
            return convert_status(provider, response.status_code, response.headers, response.text)
    for cause in causes:
        if isinstance(cause, ValidationError):
            return unreadable_reply_error(provider)
        if isinstance(cause, ValueError) and not isinstance(cause, OSError):
            return unreadable_reply_error(provider, quote_start(str(cause)))
    hint = "check its address, and that it is up"
    return ToolError(f"{provider.label} cannot be reached, or gave no whole reply; {hint}")


def _iter_causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an exception and the chain of exceptions behind it, outermost first."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
