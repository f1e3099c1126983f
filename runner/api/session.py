"""One process's time with one run: it walks the workflow, and records how that ended."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from typing import Protocol

from runner.api.options import Options
from runner.api.preflight import check_before_run
from runner.api.results import Pending, Result, Usage, result_of
from runner.control.spot import Spot
from runner.control.stops import Limit, Paused
from runner.data import Json
from runner.engine.blocks import run_block
from runner.engine.context import Walk
from runner.engine.files import run_file
from runner.errors import JournalError, NodeError
from runner.journal.events import Event
from runner.journal.histories import Histories, turns_added
from runner.journal.record import Record
from runner.journal.writer import Journal, Listener
from runner.language.loader import Loaded
from runner.models.backends import Backends
from runner.models.endpoints import Choice, Endpoints
from runner.models.gateway import ModelGateway, OnToken
from runner.models.protocol import Backend
from runner.tools.gateway import ToolGateway
from runner.tools.protocol import Host, StandIn
from runner.tools.toolbox import Opener


@dataclass(frozen=True)
class Observers:
    on_event: Sequence[Listener] = ()
    on_token: OnToken | None = None
    on_notice: Callable[[str], None] | None = None
    on_pause: Callable[[list[Pending]], Awaitable[None]] | None = None
    """May have a person decide. The run goes on, with its tools still open, where anything was decided."""


class Script(Backend, StandIn, Protocol):
    """Plays every model, and some tools."""


class Session:
    def __init__(
        self,
        journal: Journal,
        loaded: Loaded,
        inputs: Json,
        options: Options,
        histories: Histories,
        reusable: Record | None,
        observers: Observers,
        script: Script | None = None,
    ) -> None:
        self.journal, self.loaded, self.inputs, self.options = journal, loaded, inputs, options
        self.histories, self.reusable, self.observers = histories, reusable, observers
        budget = loaded.workflow.budget
        self.limits = (budget.limits if budget else {}) | options.budget
        self.endpoints = Endpoints(
            loaded.workflow, inputs, Choice(options.models, options.default_model, options.mock or bool(script))
        )
        self.backends, self.script = Backends(self._notify, script), script
        self._told: set[str] = set()

    def _notify(self, notice: str) -> None:
        if self.observers.on_notice and notice not in self._told:
            self._told.add(notice)
            self.observers.on_notice(notice)

    async def run(self, start: Event | None) -> Result:
        """`start` has the fields of a new run's first event. Raises `InvalidError` before anything is recorded."""
        async with AsyncExitStack() as exits:
            exits.push_async_callback(self.backends.close)
            host = Host(self.loaded.workflow.path.parent, self.journal.store.home, exits, self._notify)
            opener = Opener(host, self.script, mock=self.options.mock)
            await check_before_run(self.endpoints, self.inputs, self.limits, opener, self.backends if start else None)
            models = ModelGateway(self.journal, self.backends, self.observers.on_token, self.reusable)
            self._begin(start)
            try:
                await self._walk(models, opener)
                while await self._was_answered():
                    self._begin(None)
                    await self._walk(models, opener)
            except JournalError as error:
                with suppress(JournalError):
                    self._finish("failed", error=str(error))
                return Result(self.journal.run, "failed", error=str(error), usage=Usage(**self.journal.record.usage()))
        return result_of(self.journal.record)

    def _begin(self, start: Event | None) -> None:
        record = self.journal.record
        edited = {name: text for name, text in self.loaded.texts.items() if record.texts.get(name) != text}
        fields = (start or {}) | {"options": self.options.to_json(), "texts": edited}
        self.journal.write("run.started" if start else "run.resumed", fields)
        self._began, self._seconds_before = time.monotonic(), record.spent[""].seconds

    async def _walk(self, models: ModelGateway, opener: Opener) -> None:
        journal, options, histories = self.journal, self.options, dict(self.histories)
        tools = ToolGateway(journal, options.approve, mock=options.mock, reusable=self.reusable)
        walk = Walk(journal, models, tools, opener, options.mock, run_block)
        try:
            output = await run_file(
                walk, self.endpoints, self.inputs, Spot().under(self.limits, journal.record), histories
            )
        except NodeError as error:
            self._finish("failed", error=str(error))
        except Paused as pause:
            self._finish("paused", pending=pause.ids)
        except Limit as limit:
            self._finish("limit", output=limit.so_far.value if limit.so_far else None, error=str(limit), key=limit.key)
        except asyncio.CancelledError:
            with suppress(JournalError):
                self._finish("interrupted")
            raise
        else:
            thread = {"turns": turns_added(self.histories, histories)} if journal.record.start["thread"] else {}
            self._finish("done", output=output, **thread)

    def _finish(self, status: str, **fields: Json) -> None:
        seconds = round(self._seconds_before + time.monotonic() - self._began, 3)
        usage = self.journal.record.usage() | {"seconds": seconds}
        end: Event = {
            "status": status,
            "output": None,
            "error": None,
            "pending": [],
            "usage": usage,
            "mock": self.options.mock,
        }
        self.journal.write("run.finished", end | fields)

    async def _was_answered(self) -> bool:
        """Whether something that the run has just paused for is decided, here or by another process."""
        record = self.journal.record
        waiting = record.end["pending"] if record.end else []
        if not waiting:
            return False

        def answered() -> bool:
            self.journal.fetch_decisions()
            return not record.decisions.keys().isdisjoint(waiting)

        if self.observers.on_pause and not answered():
            asking = asyncio.ensure_future(self.observers.on_pause(result_of(record).pending))
            try:
                while not (await asyncio.wait([asking], timeout=0.5))[0]:
                    if answered():
                        return True
                asking.result()
            except asyncio.CancelledError:
                self._begin(None)
                self._finish("interrupted")
                raise
            finally:
                asking.cancel()
                await asyncio.wait([asking])
        return answered()
