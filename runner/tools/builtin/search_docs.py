"""`search_docs`: ranked passages from a folder."""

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
from runner.tools.builtin.search_index import Index
from runner.tools.builtin.settings import folder_of
from runner.tools.protocol import Scope, ToolContext


class _Shelf:
    """A folder, indexed at its first search. A search that times out leaves that work going for the next one."""

    def __init__(self, folder: Path, notify: Callable[[str], None]) -> None:
        self._folder, self._notify = folder, notify
        self._index = Index()
        self._filled: asyncio.Task[None] | None = None

    async def search(self, query: str, most: int) -> Json:
        self._filled = self._filled or asyncio.create_task(self._fill())
        await asyncio.shield(self._filled)
        return await run_in_thread(lambda: self._index.search(query, most))

    async def _fill(self) -> None:
        for notice in await run_in_thread(lambda: self._index.fill(self._folder)):
            self._notify(notice)

    def close(self) -> None:
        if self._filled:
            self._filled.cancel()
        self._index.close()


_SHELVES: WeakKeyDictionary[AsyncExitStack, dict[Path, _Shelf]] = WeakKeyDictionary()


async def open_call(spec: SearchDocs, host: ToolContext, scope: Scope) -> Callable[[Scope], Awaitable[Json]]:
    return open_folder(spec.with_.folder, spec.with_.max_results, host, scope)


def open_folder(name: Template, most: int, host: ToolContext, scope: Scope) -> Callable[[Scope], Awaitable[Json]]:
    """All tools of a run that search one folder share its index."""
    folder, shelves = folder_of(name, host, scope), _SHELVES.setdefault(host.exits, {})
    if folder not in shelves:
        try:
            shelves[folder] = _Shelf(folder, host.notify)
        except sqlite3.OperationalError:
            raise InvalidError(f"{name.location}: this Python's SQLite lacks FTS5; use a Python that has it") from None
        host.exits.callback(lambda: shelves.pop(folder).close())
    shelf = shelves[folder]
    return lambda scope: shelf.search(scope["args"]["query"], most)
