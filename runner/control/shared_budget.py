"""The budget of a batch, for its runs in any process: on a worker, or resumed by an approval.

It is one row in the journal's database, changed only from the version that was read, so no lock is ever held. A call
whose worker died counts in full, since the provider may have billed it.
"""

import asyncio
import json
import random
import time
import uuid
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict

from runner.control.budget import BudgetTracker
from runner.control.interrupts import BATCH
from runner.errors import InvalidError, format_names
from runner.journal.run_state import SUMMED, Spend
from runner.journal.store import Store
from runner.json_data import Json

_MODEL_KEYS = frozenset({"model_calls", "tokens", "usd"})


class SharedBudget:
    def __init__(self, store: Store, name: str) -> None:
        self.store, self.name, self.version = store, name, 0
        self.limits: dict[str, float] = {}
        self.since = 0.0
        """When the latest command began, from which `time` counts."""
        self.spent = Spend()
        self.holds: dict[str, Mapping[str, float]] = {}
        """By `RUN/ID`."""
        self.basis: Json = None
        """What the last command knew its rows by."""

    def open(self, limits: Mapping[str, float], recorded: Spend, basis: Json, *, forgive: bool, is_busy: bool) -> None:
        """`recorded` is what the journal shows for the batch's runs.

        With `forgive`, calls that a kill cut off do not count, just as in a single run. `is_busy` says that workers
        have some of its runs, and those count only what they were told to at their start.
        """

        def reopen() -> None:
            if is_busy and (new := limits.keys() - self.limits.keys()):
                raise InvalidError(
                    f"workers have rows of this batch, which a new budget of {format_names(sorted(new))} would not"
                    " bind; repeat the command as it was, stop it with Ctrl-C, and then add the budget"
                )
            self.limits, self.since, self.basis = dict(limits), time.time(), basis
            self.spent = Spend(**{key: max(getattr(self.spent, key), getattr(recorded, key)) for key in SUMMED})
            for hold in self.orphans() if forgive else ():
                del self.holds[hold]

        self.store.add_budget(self.name, self._state())
        self.change(reopen)

    def orphans(self) -> list[str]:
        owned = self.store.owned_among(set(map(_run_of, self.holds)))
        return [hold for hold in self.holds if _run_of(hold) not in owned]

    def read(self) -> None:
        self.version, text = self.store.budget(self.name)
        state = json.loads(text)
        self.limits, self.since, self.holds = state["limits"], state["since"], state["holds"]
        self.spent, self.basis = Spend(**state["spent"]), state["basis"]

    def write(self) -> bool:
        """False where the row has changed since it was read, or where that is not known."""
        return self.store.swap_budget(self.name, self.version, self._state())

    def change(self, how: Callable[[], None]) -> None:
        while True:
            self.read()
            before = self._state()
            how()
            if self._state() == before or self.write():
                return

    def write_off(self, holds: Collection[str]) -> None:
        def count_in_full() -> None:
            for lost in [self.holds.pop(hold) for hold in holds if hold in self.holds]:
                self.spent.add(Spend(model_calls=1, input_tokens=int(lost["tokens"]), usd=lost["usd"]))

        if holds:
            self.change(count_in_full)

    def _state(self) -> str:
        state = {"limits": self.limits, "since": self.since, "holds": self.holds, "basis": self.basis}
        return json.dumps(state | {"spent": asdict(self.spent)})


class SharedBudgetTracker(BudgetTracker):
    """The pool as one run sees it. It is made by the run's owner."""

    def __init__(self, pool: SharedBudget, run: str, *, on_worker: bool) -> None:
        self.on_worker = on_worker
        pool.read()
        pool.write_off([hold for hold in pool.holds if _run_of(hold) == run])
        super().__init__(BATCH, pool.limits, Spend(seconds=time.time() - pool.since))
        self.pool, self.run, self.charged = pool, run, Spend()
        self._counts_models = not _MODEL_KEYS.isdisjoint(pool.limits)
        self._ids: dict[int, str] = {}

    def refresh(self) -> None:
        if self._counts_models:
            self.pool.read()
            self.limits = {**self.limits, **self.pool.limits}
            self.spent, self.in_flight = self.pool.spent, len(self.pool.holds)
            self.held = {key: sum(hold[key] for hold in self.pool.holds.values()) for key in _MODEL_KEYS}

    def hold(self, amounts: Mapping[str, float]) -> bool:
        if self._counts_models:
            self.pool.holds[hold := f"{self.run}/{uuid.uuid4().hex[:8]}"] = amounts
            if not self.pool.write():
                self.pool.read()
                if hold not in self.pool.holds:
                    return False
            self._ids[id(amounts)] = hold
        return True

    def abandon(self, amounts: Mapping[str, float]) -> None:
        if self.on_worker and id(amounts) in self._ids:
            self.pool.write_off([self._ids.pop(id(amounts))])

    def release(self, amounts: Mapping[str, float]) -> None:
        hold, pool, charged = self._ids.pop(id(amounts), None), self.pool, self.charged
        used = Spend(charged.model_calls, 0, charged.input_tokens, charged.output_tokens, charged.usd)
        charged.model_calls = charged.input_tokens = charged.output_tokens = charged.usd = 0

        def settle() -> None:
            if pool.holds.pop(str(hold), None):
                pool.spent.add(used)

        if hold and not pool.store.has_lost(self.run):
            pool.change(settle)

    async def freed(self) -> None:
        await asyncio.sleep(random.uniform(0.05, 0.2))
        self.pool.write_off(self.pool.orphans())

    def admit_tool_call(self) -> None:
        def count() -> None:
            self.limits = {**self.limits, **self.pool.limits}
            if self.pool.spent.tool_calls >= self.limits["tool_calls"]:
                raise self.limit("tool_calls")
            self.pool.spent.tool_calls += 1

        if "tool_calls" in self.limits:
            self.pool.change(count)


def _run_of(hold: str) -> str:
    return hold.partition("/")[0]
