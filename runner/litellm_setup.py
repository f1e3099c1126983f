"""Imports LiteLLM lazily, keeps it offline and quiet, and closes its connections."""

import asyncio
import logging
import os
import warnings
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

_ENVIRONMENT_DEFAULTS = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_MODE": "PRODUCTION",
}
"""Without these, LiteLLM downloads tables and loads any `.env` file that it finds."""
_IGNORED_WARNINGS = ("Pydantic serializer warnings", ".*`ReadOnly` qualifier")

_cleanup_tasks: dict[asyncio.AbstractEventLoop, asyncio.Task[None]] = {}


@cache
def load_litellm() -> Any:
    """Import and return the `litellm` module.

    This blocks for seconds, so call it in a thread. Call `close_clients_with_loop` before making a request.
    """
    for name, value in _ENVIRONMENT_DEFAULTS.items():
        os.environ.setdefault(name, value)
    if "LITELLM_LOG" not in os.environ:
        logging.getLogger("LiteLLM").disabled = True
    for pattern in _IGNORED_WARNINGS:
        warnings.filterwarnings("ignore", message=pattern)
    litellm: Any = import_module("litellm")
    litellm.suppress_debug_info = True
    return litellm


def close_clients_with_loop() -> None:
    """Arrange for LiteLLM's connections to be closed when the running event loop shuts down.

    They cannot be closed sooner, because all runs on a loop share them.
    """
    loop = asyncio.get_running_loop()
    if loop in _cleanup_tasks:
        return
    task = loop.create_task(_close_clients_on_shutdown())
    _cleanup_tasks[loop] = task
    task.add_done_callback(lambda _: _cleanup_tasks.pop(loop))


def get_loop_client() -> object:
    """Return an HTTP client that belongs to the running event loop. `close_clients_with_loop` closes it."""
    http_handler = import_module("litellm.llms.custom_httpx.http_handler")
    return http_handler.get_async_httpx_client("gemini")


async def _close_clients_on_shutdown() -> None:
    try:
        await asyncio.Event().wait()  # Waits until the loop cancels its remaining tasks.
    finally:
        clients = load_litellm().in_memory_llm_clients_cache
        loop_suffix = clients.update_cache_key_with_event_loop("")
        all_keys = list(clients.cache_dict)  # A copy, because loops in other threads change the cache.
        for key in all_keys:
            if key.endswith(loop_suffix):
                with suppress(Exception):  # The cache holds many kinds of client, and the work is already done.
                    await clients.cache_dict.pop(key).close()
