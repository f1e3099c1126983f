"""The budget of a batch, shared by its runs in every process: on workers, or resumed by an approval.

It is one row in the journal's database, updated by compare-and-swap, so no lock is ever held. A call whose worker died
is charged in full, because the provider may have billed it.
"""

import asyncio
import json
import random
import time
import uuid
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass, field
from typing import Self

from runner.control.budget import MODEL_BUDGET_KEYS, BudgetTracker, Reservation, affordable_tokens
from runner.control.interrupts import BATCH_PATH, BudgetExceeded
from runner.errors import InvalidError, format_names
from runner.journal.spend import Spend
from runner.journal.store import Store
from runner.json_data import Json

_POLL_INTERVAL = (0.05, 0.2)


@dataclass
class BudgetRow:
    """The stored state of a shared budget. The names of its fields are part of the journal's format."""

    limits: dict[str, float] = field(default_factory=dict)
    since: float = 0.0
    """When the latest command started. A `time` budget counts from then."""
    holds: dict[str, dict[str, float]] = field(default_factory=dict)
    """The reservations of the calls in flight, by `RUN/ID`."""
    basis: Json = None
    """What identified the batch's rows in the latest command."""
    spent: Spend = field(default_factory=Spend)

    @classmethod
    def parse(cls, text: str) -> Self:
        data = json.loads(text)
        return cls(data["limits"], data["since"], data["holds"], data["basis"], Spend(**data["spent"]))

    def to_text(self) -> str:
        return json.dumps(asdict(self))

    def reserved(self) -> dict[str, float]:
        return {key: sum(amounts[key] for amounts in self.holds.values()) for key in MODEL_BUDGET_KEYS}

    def charge_in_full(self, hold_ids: Collection[str]) -> None:
        for hold_id in hold_ids:
            if amounts := self.holds.pop(hold_id, None):
                self.spent.add(Spend(model_calls=1, input_tokens=int(amounts["tokens"]), usd=amounts["usd"]))


class SharedBudget:
    """Reads and updates a `BudgetRow`. Its methods block, so use them through `Store.call`."""

    def __init__(self, store: Store, name: str) -> None:
        self.store = store
        self.name = name

    def read(self) -> BudgetRow:
        _, text = self.store.read_budget(self.name)
        return BudgetRow.parse(text)

    def read_basis(self) -> Json:
        return self.read().basis if self.store.has_budget(self.name) else None

    def update(self, change: Callable[[BudgetRow], None]) -> BudgetRow:
        """Apply `change` atomically. It is applied again if another process was first, or if a reply was lost."""
        while True:
            version, before = self.store.read_budget(self.name)
            row = BudgetRow.parse(before)
            change(row)
            after = row.to_text()
            if after == before or self.store.swap_budget(self.name, version, after):
                return row

    def start_command(
        self, limits: Mapping[str, float], recorded: Spend, basis: Json, *, is_remote: bool, workers_are_busy: bool
    ) -> None:
        """Create or update the row for a batch command. `recorded` is what the journal shows for the batch's runs."""

        def reset(row: BudgetRow) -> None:
            new_keys = limits.keys() - row.limits.keys()
            if workers_are_busy and new_keys:  # A run counts only the kinds of budget that were set when it started.
                raise InvalidError(
                    f"workers are running rows of this batch, and a new budget of {format_names(sorted(new_keys))} "
                    "would not apply to them; repeat the command as it was, stop it with Ctrl-C, then add the budget"
                )
            row.limits = dict(limits)
            row.since = time.time()
            row.basis = basis
            row.spent = _larger_of(row.spent, recorded)
            if not is_remote:  # As in a single run, calls that a kill cut off are not counted.
                for hold_id in self._orphaned_holds(row):
                    del row.holds[hold_id]

        self.store.add_budget(self.name, BudgetRow().to_text())
        self.update(reset)

    def charge_orphaned_holds(self) -> None:
        self.update(lambda row: row.charge_in_full(self._orphaned_holds(row)))

    def _orphaned_holds(self, row: BudgetRow) -> list[str]:
        live_runs = self.store.locked_among({_run_of(hold_id) for hold_id in row.holds})
        return [hold_id for hold_id in row.holds if _run_of(hold_id) not in live_runs]


class SharedBudgetTracker(BudgetTracker):
    """One run's view of a shared budget."""

    def __init__(self, shared: SharedBudget, row: BudgetRow, run: str, *, on_worker: bool) -> None:
        super().__init__(BATCH_PATH, row.limits, Spend(seconds=time.time() - row.since))
        self.charged = Spend()
        self._shared = shared
        self._store = shared.store
        self._run = run
        self._on_worker = on_worker
        self._limits_models = any(key in row.limits for key in MODEL_BUDGET_KEYS)
        self._hold_ids: dict[Reservation, str] = {}

    @classmethod
    async def join(cls, shared: SharedBudget, run: str, *, on_worker: bool) -> Self:
        """Create the tracker for a run's new owner, and charge what the previous owner left reserved."""

        def charge_own_holds(row: BudgetRow) -> None:
            row.charge_in_full([hold_id for hold_id in row.holds if _run_of(hold_id) == run])

        row = await shared.store.call(shared.update, charge_own_holds)
        return cls(shared, row, run, on_worker=on_worker)

    async def refresh(self) -> None:
        if self._limits_models:
            row = await self._store.call(self._shared.read)
            self.limits = {**self.limits, **row.limits}
            self.spent = row.spent
            self.reserved = row.reserved()
            self.calls_in_flight = len(row.holds)

    async def hold(self, reservation: Reservation) -> bool:
        if not self._limits_models:
            return True
        hold_id = f"{self._run}/{uuid.uuid4().hex[:8]}"

        def add_if_it_fits(row: BudgetRow) -> None:
            limits = {**self.limits, **row.limits}
            tokens, _ = affordable_tokens(reservation.estimate, limits, row.spent, row.reserved())
            if tokens >= reservation.output_tokens:
                row.holds[hold_id] = reservation.amounts

        self._hold_ids[reservation] = hold_id  # Before the update, so that a cancelled one is released too.
        row = await self._update(add_if_it_fits)
        if hold_id not in row.holds:
            del self._hold_ids[reservation]
        return hold_id in row.holds

    async def release(self, reservation: Reservation, *, was_cut_off: bool) -> None:
        hold_id = self._hold_ids.pop(reservation, None)
        if hold_id is None or self._store.has_lost_lock(self._run):
            return
        if was_cut_off and self._on_worker:
            await self._update(lambda row: row.charge_in_full([hold_id]))
            return
        used = self._take_model_charges()

        def replace_hold_with_charges(row: BudgetRow) -> None:
            if row.holds.pop(hold_id, None):
                row.spent.add(used)

        await self._update(replace_hold_with_charges)

    async def wait_for_release(self) -> None:
        await asyncio.sleep(random.uniform(*_POLL_INTERVAL))
        await self._store.call(self._shared.charge_orphaned_holds)

    async def admit_tool_call(self) -> None:
        if "tool_calls" not in self.limits:
            return

        def count_call(row: BudgetRow) -> None:
            limit = row.limits.get("tool_calls", self.limits["tool_calls"])
            if row.spent.tool_calls >= limit:
                raise BudgetExceeded(BATCH_PATH, "tool_calls", limit)
            row.spent.tool_calls += 1

        await self._update(count_call)

    async def _update(self, change: Callable[[BudgetRow], None]) -> BudgetRow:
        return await self._store.call(self._shared.update, change)

    def _take_model_charges(self) -> Spend:
        """Return what the run has spent on models since the last release, and reset that."""
        charged = self.charged
        taken = Spend(
            model_calls=charged.model_calls,
            input_tokens=charged.input_tokens,
            output_tokens=charged.output_tokens,
            usd=charged.usd,
        )
        charged.model_calls = 0
        charged.input_tokens = 0
        charged.output_tokens = 0
        charged.usd = 0
        return taken


def _run_of(hold_id: str) -> str:
    return hold_id.partition("/")[0]


def _larger_of(first: Spend, second: Spend) -> Spend:
    return Spend(
        model_calls=max(first.model_calls, second.model_calls),
        tool_calls=max(first.tool_calls, second.tool_calls),
        input_tokens=max(first.input_tokens, second.input_tokens),
        output_tokens=max(first.output_tokens, second.output_tokens),
        usd=max(first.usd, second.usd),
    )
