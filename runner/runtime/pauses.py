"""A run that has paused, while a person may be at hand."""

import asyncio
from collections.abc import Callable

from runner.journal.run_state import RunState
from runner.runtime.results import result_of
from runner.runtime.runtime import Callbacks


async def was_answered(record: RunState, fetch: Callable[[], None], observers: Callbacks) -> bool:
    """Whether something that the run has just paused for is decided, here or by another process."""
    waiting = record.end["pending"] if record.end else []
    if not waiting:
        return False

    def answered() -> bool:
        fetch()
        return not record.decisions.keys().isdisjoint(waiting)

    if observers.on_pause and not answered():
        asking = asyncio.ensure_future(observers.on_pause(result_of(record).pending))
        try:
            while not (await asyncio.wait([asking], timeout=0.5))[0]:
                if answered():
                    return True
            asking.result()
        finally:
            asking.cancel()
            await asyncio.wait([asking])
    return answered()
