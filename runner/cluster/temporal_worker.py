"""Takes runs from the queue."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import timedelta

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from runner.cluster.queue import ACTIVITY, RunWorkflow
from runner.control.interrupts import CancelFlag
from runner.errors import InvalidError

Advance = Callable[[str, CancelFlag], Awaitable[bool]]
"""Whether the run has ended or paused. Once the flag is raised it starts nothing new, and gives the run back."""

_BEAT = timedelta(seconds=1)


async def serve(client: Client, queue: str, advance: Advance, *, slots: int, grace: float) -> None:
    """When cancelled, it takes no more runs, and gives its own back once their calls in flight have ended."""
    draining = CancelFlag()

    @activity.defn(name=ACTIVITY)
    async def one(run: str) -> None:
        try:
            if await _attended(asyncio.ensure_future(advance(run, halt := CancelFlag(draining))), halt):
                return
        except InvalidError as error:
            raise ApplicationError(str(error), non_retryable=True, category=ApplicationErrorCategory.BENIGN) from None
        raise ApplicationError("given back", next_retry_delay=_BEAT, category=ApplicationErrorCategory.BENIGN)

    async with Worker(
        client,
        task_queue=queue,
        workflows=[RunWorkflow],
        activities=[one],
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_cached_workflows=0,  # a cache would tie a run to a worker that may have died
        max_concurrent_activities=slots,
        max_concurrent_activity_task_polls=2,  # each open poll of a frozen worker swallows one attempt
        max_concurrent_workflow_task_polls=2,
        max_heartbeat_throttle_interval=_BEAT,
        graceful_shutdown_timeout=timedelta(seconds=grace),
    ):
        try:
            await asyncio.Future()
        finally:
            draining.raised = True


async def _attended(work: asyncio.Future[bool], halt: CancelFlag) -> bool:
    while not work.done():
        try:
            await asyncio.wait([work], timeout=_BEAT.total_seconds())
            activity.heartbeat()
        except asyncio.CancelledError:
            why = activity.cancellation_details()
            if why is None or why.cancel_requested or activity.is_worker_shutdown():
                work.cancel()
                await asyncio.wait([work])
                if why and why.cancel_requested:
                    raise
            halt.raised = True  # Temporal has lost sight of this worker, which is no reason to drop a write
    return not work.cancelled() and work.result()
