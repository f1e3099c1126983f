"""Enforce budgets. What has been spent comes from the run's state; only reservations are kept here."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from runner import log
from runner.control.interrupts import BudgetExceeded
from runner.journal.spend import Spend

DEFAULT_MAX_TOKENS = 4096
MIN_REPLY_TOKENS = 16
"""A call is not worth making if fewer output tokens than this fit the budget."""

MODEL_BUDGET_KEYS = ("model_calls", "tokens", "usd")
_ROUNDING_TOLERANCE = 1e-12
_TIME_RESOLUTION = 0.002


@dataclass(frozen=True, kw_only=True)
class CallEstimate:
    """The most that one model call can use."""

    input_tokens: int = 0
    output_tokens: int = 0
    input_usd: float = 0
    usd_per_output_token: float = 0
    thinking_tokens: int = 0
    """The output tokens that come before the answer, so that a lower limit would give no answer."""

    @property
    def min_output_tokens(self) -> int:
        return min(MIN_REPLY_TOKENS + self.thinking_tokens, self.output_tokens)

    def amounts(self, output_tokens: float) -> dict[str, float]:
        """Return what the call uses with a reply of this length, by kind of budget."""
        return {
            "model_calls": 1,
            "tokens": self.input_tokens + output_tokens,
            "usd": self.input_usd + output_tokens * self.usd_per_output_token,
        }


@dataclass(frozen=True, eq=False)
class Reservation:
    """The part of the budgets that is set aside for one model call."""

    estimate: CallEstimate
    output_tokens: int
    lowered_by: BudgetExceeded | None = None
    """The budget that allowed fewer output tokens than the call asked for."""

    @property
    def amounts(self) -> dict[str, float]:
        return self.estimate.amounts(self.output_tokens)


def affordable_tokens(
    estimate: CallEstimate, limits: Mapping[str, float], spent: Spend, reserved: Mapping[str, float]
) -> tuple[float, str]:
    """Return how many output tokens fit, and the kind of budget that decides it. If the input does not fit, -1."""
    used = {"model_calls": spent.model_calls, "tokens": spent.input_tokens + spent.output_tokens, "usd": spent.usd}
    per_token = {"model_calls": 0, "tokens": 1, "usd": estimate.usd_per_output_token}
    candidates = [(math.inf, "")]
    for key, input_amount in estimate.amounts(output_tokens=0).items():
        if key not in limits:
            continue
        left = limits[key] - used[key] - reserved.get(key, 0) - input_amount + _ROUNDING_TOLERANCE
        if left < 0:
            candidates.append((-1, key))
        elif per_token[key]:
            candidates.append((left // per_token[key], key))
    return min(candidates)


class BudgetTracker:
    """The budget of a run, a batch, or one visit of a node, within this process.

    The async methods do not suspend here. They are async for `SharedBudgetTracker`, which uses the database.
    """

    def __init__(self, path: str, limits: Mapping[str, float], spent: Spend) -> None:
        self.path = path
        self.limits = limits
        self.spent = spent
        self.charged = spent
        """For a batch's budget: where its runs add what they spend."""
        self.deadline = time.monotonic() + limits.get("time", math.inf) - spent.seconds
        self.reserved = dict.fromkeys(MODEL_BUDGET_KEYS, 0.0)
        self.calls_in_flight = 0
        self.unrecorded_tool_calls = 0
        """The tool calls that are admitted, and not yet counted in `spent`."""
        self.reached: BudgetExceeded | None = None
        """For a batch's budget: set once it has stopped a run."""
        self._waiters: list[asyncio.Future[None]] = []

    @property
    def counts_tokens(self) -> bool:
        return "usd" in self.limits or "tokens" in self.limits

    @property
    def seconds_left(self) -> float:
        left = self.deadline - time.monotonic()
        # Recorded times are rounded, and that must not give a resumed run a moment more.
        return left if left > _TIME_RESOLUTION else 0

    def exceeded(self, key: str) -> BudgetExceeded:
        return BudgetExceeded(self.path, key, self.limits[key])

    async def refresh(self) -> None:
        """Read what other processes have spent and reserved."""

    async def hold(self, reservation: Reservation) -> bool:
        """Add a reservation. Return False if another call has taken the room since `refresh`."""
        self.calls_in_flight += 1
        for key, amount in reservation.amounts.items():
            self.reserved[key] += amount
        return True

    async def release(self, reservation: Reservation, *, was_cut_off: bool) -> None:
        self.calls_in_flight -= 1
        for key, amount in reservation.amounts.items():
            # Reset to zero when possible, so that rounding errors do not add up.
            self.reserved[key] = self.reserved[key] - amount if self.calls_in_flight else 0.0
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)
        self._waiters.clear()

    async def wait_for_release(self) -> None:
        waiter = asyncio.get_running_loop().create_future()
        self._waiters.append(waiter)
        await waiter

    async def admit_tool_call(self) -> None:
        if self.spent.tool_calls + self.unrecorded_tool_calls >= self.limits.get("tool_calls", math.inf):
            raise self.exceeded("tool_calls")


@asynccontextmanager
async def reserve(budgets: Sequence[BudgetTracker], estimate: CallEstimate) -> AsyncIterator[Reservation]:
    """Reserve room for a model call in every budget, or raise `BudgetExceeded`.

    If the call does not fit beside those in flight, wait for them to release what they did not use.
    """
    reservation = await _acquire(budgets, estimate)
    was_cut_off = False
    try:
        yield reservation
    except asyncio.CancelledError:
        was_cut_off = True
        raise
    finally:
        await _release(budgets, reservation, was_cut_off=was_cut_off)


async def _acquire(budgets: Sequence[BudgetTracker], estimate: CallEstimate) -> Reservation:
    while True:
        for budget in budgets:
            await budget.refresh()
        reservation = _largest_reservation(budgets, estimate)
        if busy := _first_busy(budgets, estimate):
            log.debug("waiting for budget", budget=busy.path, calls_in_flight=busy.calls_in_flight)
            await busy.wait_for_release()
        elif await _hold(budgets, reservation):
            return reservation


def _largest_reservation(budgets: Sequence[BudgetTracker], estimate: CallEstimate) -> Reservation:
    """Return the reservation that fits with no other call in flight."""
    reservation = Reservation(estimate, estimate.output_tokens)
    for budget in reversed(budgets):  # Innermost first: a loop that reaches its own budget still has a result.
        tokens, key = affordable_tokens(estimate, budget.limits, budget.spent, reserved={})
        if tokens < estimate.min_output_tokens:
            raise budget.exceeded(key)
        if tokens < reservation.output_tokens:
            reservation = Reservation(estimate, int(tokens), budget.exceeded(key))
    return reservation


def _first_busy(budgets: Sequence[BudgetTracker], estimate: CallEstimate) -> BudgetTracker | None:
    """Return the innermost budget in which the full estimate does not fit beside the calls in flight."""
    for budget in reversed(budgets):
        if budget.calls_in_flight:
            tokens, _ = affordable_tokens(estimate, budget.limits, budget.spent, budget.reserved)
            if tokens < estimate.output_tokens:
                return budget
    return None


async def _hold(budgets: Sequence[BudgetTracker], reservation: Reservation) -> bool:
    """Hold the reservation in all budgets or in none.

    Only the outermost budget can suspend or fail. It comes last, so no other task runs before the others are held.
    """
    is_held = False
    try:
        results = [await budget.hold(reservation) for budget in reversed(budgets)]
        is_held = all(results)
    finally:
        if not is_held:
            await _release(budgets, reservation, was_cut_off=False)
    return is_held


async def _release(budgets: Sequence[BudgetTracker], reservation: Reservation, *, was_cut_off: bool) -> None:
    for budget in reversed(budgets):
        await budget.release(reservation, was_cut_off=was_cut_off)


async def admit_tool_call(budgets: Sequence[BudgetTracker]) -> None:
    """Raise `BudgetExceeded` unless one more tool call fits. Write its `ToolCalled` before any other `await`."""
    admitted = []
    try:
        for budget in reversed(budgets):
            await budget.admit_tool_call()
            budget.unrecorded_tool_calls += 1
            admitted.append(budget)
    finally:
        for budget in admitted:
            budget.unrecorded_tool_calls -= 1


@asynccontextmanager
async def time_limit(budgets: Sequence[BudgetTracker]) -> AsyncIterator[None]:
    """Cancel the block and raise `BudgetExceeded` when a `time` budget runs out."""
    earliest = min(reversed(budgets), key=lambda budget: budget.deadline, default=None)
    if earliest is None or earliest.deadline == math.inf:
        yield
        return
    seconds = earliest.seconds_left
    if not seconds:
        raise earliest.exceeded("time")
    try:
        async with asyncio.timeout(seconds) as timeout:
            yield
    except TimeoutError as error:
        if timeout.expired():
            raise earliest.exceeded("time") from error
        raise
