"""Work that runs side by side, and what becomes of it when parts stop short."""

import asyncio
from collections.abc import Coroutine, Mapping, Sequence
from typing import Any

from runner.control.interrupts import BudgetExceeded, Paused
from runner.errors import NodeError


async def run_in_parallel(work: Sequence[Coroutine[Any, Any, None]]) -> None:
    """Each part catches its own failures and stops. Anything else, such as a full disk, abandons them all."""
    try:
        async with asyncio.TaskGroup() as group:
            for part in work:
                group.create_task(part)
    except BaseExceptionGroup as errors:
        raise errors.exceptions[0] from None


def most_severe(stops: Mapping[int, Exception]) -> Exception:
    """The one that speaks for all, by their positions. Nothing may hide a write in doubt."""
    ordered = [stops[position] for position in sorted(stops)]
    pauses = [stop for stop in ordered if isinstance(stop, Paused)]
    failures = [stop for stop in ordered if isinstance(stop, NodeError)]
    in_doubt = any(pause.in_doubt for pause in pauses)
    if pauses and (in_doubt or not failures):
        return Paused([waiting for pause in pauses for waiting in pause.ids], in_doubt=in_doubt)
    limits = sorted((stop for stop in ordered if isinstance(stop, BudgetExceeded)), key=lambda limit: len(limit.path))
    return next(iter([*failures, *limits, *ordered]))
