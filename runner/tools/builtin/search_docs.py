"""The `search_docs` tool, which returns the passages in a folder of documents that best match a query."""

import asyncio
import sqlite3
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from weakref import WeakKeyDictionary

from runner.blocking import run_in_thread
from runner.errors import InvalidError
from runner.json_data import Json
from runner.language.builtins import SearchDocs
from runner.language.templates import Template
from runner.tools.builtin.search_index import SearchIndex
from runner.tools.builtin.settings import resolve_folder
from runner.tools.protocol import Scope, ToolContext


class _FolderSearcher:
    """Searches one folder, which it indexes on first use.

    If a search times out, the indexing continues, so that the next search does not have to start it again.
    """

    def __init__(self, folder: Path, notify: Callable[[str], None]) -> None:
        self._folder = folder
        self._notify = notify
        self._index = SearchIndex()
        self._indexing: asyncio.Task[None] | None = None

    async def search(self, query: str, max_results: int) -> Json:
        if self._indexing is None:
            self._indexing = asyncio.create_task(self._build_index())
        await asyncio.shield(self._indexing)
        return await run_in_thread(lambda: self._index.search(query, max_results))

    async def _build_index(self) -> None:
        notices = await run_in_thread(lambda: self._index.add_folder(self._folder))
        for notice in notices:
            self._notify(notice)

    def close(self) -> None:
        if self._indexing:
            self._indexing.cancel()
        self._index.close()


_SEARCHERS: WeakKeyDictionary[AsyncExitStack, dict[Path, _FolderSearcher]] = WeakKeyDictionary()
"""The searchers of each run, which is identified by its exit stack."""


async def open_call(spec: SearchDocs, context: ToolContext, scope: Scope) -> Callable[[Scope], Awaitable[Json]]:
    return open_folder_search(spec.with_.folder, spec.with_.max_results, context, scope)


def open_folder_search(
    folder_setting: Template, max_results: int, context: ToolContext, scope: Scope
) -> Callable[[Scope], Awaitable[Json]]:
    """Return a tool call that searches a folder. All tools in a run that search the same folder share its index."""
    folder = resolve_folder(folder_setting, context, scope)
    searchers = _SEARCHERS.setdefault(context.exits, {})
    if folder not in searchers:
        try:
            searchers[folder] = _FolderSearcher(folder, context.notify)
        except sqlite3.OperationalError as error:
            problem = "this Python's SQLite was built without FTS5"
            raise InvalidError(f"{folder_setting.location}: {problem}; use a Python that has it") from error
        context.exits.callback(lambda: searchers.pop(folder).close())
    searcher = searchers[folder]

    async def call(scope: Scope) -> Json:
        return await searcher.search(scope["args"]["query"], max_results)

    return call
