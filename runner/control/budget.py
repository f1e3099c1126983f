"""Budgets as ceilings. What is spent is read from the record; only reservations are kept here."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from runner.control.interrupts import BudgetExceeded
from runner.journal.run_state import Spend

DEFAULT_MAX_TOKENS = 4096
MIN_REPLY_TOKENS = 16
"""A call is not worth making where fewer output tokens than this fit."""


@dataclass(frozen=True)
class CallEstimate:
    """The most that one model call can take."""

    input_tokens: int
    output_tokens: int
    input_usd: float = 0
    usd_per_output_token: float = 0
    thinking: int = field(default=0, kw_only=True)
    """Output tokens that come before the answer, so that it is of no use to ask for fewer."""

    def amounts(self, output_tokens: float) -> dict[str, float]:
        usd = self.input_usd + output_tokens * self.usd_per_output_token
        return {"model_calls": 1, "tokens": self.input_tokens + output_tokens, "usd": usd}


class BudgetTracker:
    """The budget of a run, or of one visit of a node."""

    def __init__(self, path: str, limits: Mapping[str, float], spent: Spend) -> None:
        self.path = path
        self.limits = limits
        self.spent = spent
        self.charged = spent
        """Where the runs of a batch add what they spend."""
        self.deadline = time.monotonic() + limits.get("time", math.inf) - spent.seconds
        self.held = {"model_calls": 0.0, "tokens": 0.0, "usd": 0.0}
        self.in_flight = 0
        self.reached: BudgetExceeded | None = None
        """Set once it has stopped a run."""
        self._waiting: list[asyncio.Future[None]] = []

    @property
    def counts_tokens(self) -> bool:
        return "usd" in self.limits or "tokens" in self.limits

    @property
    def seconds_left(self) -> float:
        left = self.deadline - time.monotonic()
        return left if left > 0.002 else 0  # recorded times are rounded, and a resumed run must not get a moment more

    def limit(self, key: str) -> BudgetExceeded:
        return BudgetExceeded(self.path, key, self.limits[key])

    def room(self, share: CallEstimate, *, alone: bool) -> tuple[float, str]:
        """How many output tokens fit, and the key that decides it. Negative where not even the request does."""
        spent = self.spent
        used = {"model_calls": spent.model_calls, "tokens": spent.input_tokens + spent.output_tokens, "usd": spent.usd}
        rates = {"model_calls": 0, "tokens": 1, "usd": share.usd_per_output_token}
        rooms = [(math.inf, "")]
        for key, fixed in share.amounts(0).items():
            if key in self.limits:
                left = self.limits[key] - used[key] - (0 if alone else self.held[key]) - fixed + 1e-12
                rooms.append((-1 if left < 0 else left // rates[key] if rates[key] else math.inf, key))
        return min(rooms)

    def refresh(self) -> None:
        """Takes in what other machines have spent and hold."""

    def hold(self, amounts: Mapping[str, float]) -> bool:
        """False where another machine came in between. That can happen only to the outermost allowance."""
        self._shift(amounts, +1)
        return True

    def abandon(self, amounts: Mapping[str, float]) -> None:
        """Before the release of a call that was cut off."""

    def release(self, amounts: Mapping[str, float]) -> None:
        self._shift(amounts, -1)
        waiting, self._waiting = self._waiting, []
        for waiter in waiting:
            if not waiter.done():
                waiter.set_result(None)

    async def freed(self) -> None:
        self._waiting.append(waiter := asyncio.get_running_loop().create_future())
        await waiter

    def admit_tool_call(self) -> None:
        """A tool call counts from its intent on, so it needs no reservation."""
        if self.spent.tool_calls >= self.limits.get("tool_calls", math.inf):
            raise self.limit("tool_calls")

    def _shift(self, amounts: Mapping[str, float], sign: int) -> None:
        self.in_flight += sign
        for key, amount in amounts.items():
            self.held[key] = self.held[key] + sign * amount if self.in_flight else 0.0


@dataclass(frozen=True)
class Reservation:
    output_tokens: int
    lowered_by: BudgetExceeded | None = None
    """The budget that left less room than the call asked for."""


@asynccontextmanager
async def reserve(allowances: Sequence[BudgetTracker], share: CallEstimate) -> AsyncIterator[Reservation]:
    """Holds a call's share, waiting for calls in flight to give back what they do not use. Raises `Limit`."""
    while True:
        if isinstance(grant := _grant(allowances, share), BudgetTracker):
            await grant.freed()
            continue
        amounts = share.amounts(grant.output_tokens)
        if all(allowance.hold(amounts) for allowance in allowances):
            break
    try:
        yield grant
    except asyncio.CancelledError:
        for allowance in allowances:
            allowance.abandon(amounts)
        raise
    finally:
        for allowance in reversed(allowances):
            allowance.release(amounts)


def _grant(allowances: Sequence[BudgetTracker], share: CallEstimate) -> Reservation | BudgetTracker:
    """The grant, or the allowance to wait for."""
    grant, busy = Reservation(share.output_tokens), None
    for allowance in reversed(allowances):  # innermost first: a loop that reaches its own budget ends well
        allowance.refresh()
        room, key = allowance.room(share, alone=True)
        if room < min(MIN_REPLY_TOKENS + share.thinking, share.output_tokens):
            raise allowance.limit(key)
        if allowance.in_flight and allowance.room(share, alone=False)[0] < share.output_tokens:
            busy = busy or allowance
        elif room < grant.output_tokens:
            grant = Reservation(int(room), allowance.limit(key))
    return busy or grant


@asynccontextmanager
async def time_limit(allowances: Sequence[BudgetTracker]) -> AsyncIterator[None]:
    """Interrupts what runs inside it when a time budget is used up, and raises `Limit`."""
    first = min(reversed(allowances), key=lambda allowance: allowance.deadline, default=None)
    if first is None or first.deadline == math.inf:
        yield
        return
    if not (left := first.seconds_left):
        raise first.limit("time")
    try:
        async with asyncio.timeout(left) as clock:
            yield
    except TimeoutError:
        if not clock.expired():
            raise
        raise first.limit("time") from None
