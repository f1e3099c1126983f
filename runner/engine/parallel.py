"""Run work in parallel, and combine the errors and interrupts of its branches."""

import asyncio
from collections.abc import Coroutine, Mapping, Sequence
from typing import Any

from runner.control.interrupts import BudgetExceeded, Paused
from runner.errors import NodeError


async def run_in_parallel(branches: Sequence[Coroutine[Any, Any, None]]) -> None:
    """Run branches that catch their own failures and interrupts. Any other error, such as a full disk, cancels all."""
    try:
        async with asyncio.TaskGroup() as group:
            for branch in branches:
                group.create_task(branch)
    except BaseExceptionGroup as errors:
        first = errors.exceptions[0]
        raise first from first.__cause__  # Keep its own cause. The group adds nothing.


def most_severe(errors_by_position: Mapping[int, Exception]) -> Exception:
    """Return the exception that stands for all of them.

    In order of priority: a write in doubt, the first failure, any other pause, the outermost budget, a cancellation.
    """
    errors = [errors_by_position[position] for position in sorted(errors_by_position)]
    pauses = [error for error in errors if isinstance(error, Paused)]
    failures = [error for error in errors if isinstance(error, NodeError)]
    budgets = [error for error in errors if isinstance(error, BudgetExceeded)]
    in_doubt = any(pause.in_doubt for pause in pauses)
    if failures and not in_doubt:
        return failures[0]
    if pauses:
        ids = [request_id for pause in pauses for request_id in pause.ids]
        return Paused(ids, in_doubt=in_doubt)
    if budgets:
        return min(budgets, key=lambda budget: len(budget.path))
    return errors[0]
