"""LiteLLM itself: imported late, kept offline and quiet, and tidied up after."""

import asyncio
import logging
import os
import warnings
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

_SETTINGS = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_OFFLINE_MODE": "true", "LITELLM_MODE": "PRODUCTION"}
_closers: dict[asyncio.AbstractEventLoop, asyncio.Task[None]] = {}


@cache
def load_litellm() -> Any:
    """The module. This blocks for seconds, so call it in a thread, and then `close_with_loop` before a request."""
    for name, value in _SETTINGS.items():
        os.environ.setdefault(name, value)  # else it downloads tables, and loads any `.env` file that it finds
    if "LITELLM_LOG" not in os.environ:
        logging.getLogger("LiteLLM").disabled = True
    for noise in ("Pydantic serializer warnings", ".*`ReadOnly` qualifier"):
        warnings.filterwarnings("ignore", message=noise)
    litellm: Any = import_module("litellm")
    litellm.suppress_debug_info = True
    return litellm


def close_with_loop() -> None:
    """Has LiteLLM's connections closed when the running loop ends. No sooner, since all runs on a loop share them."""
    loop = asyncio.get_running_loop()
    if loop not in _closers:
        _closers[loop] = loop.create_task(_close_when_cancelled())
        _closers[loop].add_done_callback(lambda _: _closers.pop(loop))


def loop_client() -> object:
    """An HTTP client of the running loop's own, which `close_with_loop` closes."""
    return import_module("litellm.llms.custom_httpx.http_handler").get_async_httpx_client("gemini")


async def _close_when_cancelled() -> None:
    try:
        await asyncio.Event().wait()
    finally:
        clients = load_litellm().in_memory_llm_clients_cache
        this_loop = clients.update_cache_key_with_event_loop("")
        for key in [key for key in list(clients.cache_dict) if key.endswith(this_loop)]:
            with suppress(Exception):  # the cache holds clients of many kinds, and the work is done by now
                await clients.cache_dict.pop(key).close()
