"""Take runs from the Temporal queue."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import timedelta

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from runner.cluster.queue import ACTIVITY, TemporalWorkflow
from runner.control.interrupts import CancelFlag
from runner.errors import InvalidError

Advance = Callable[[str, CancelFlag], Awaitable[bool]]
"""Executes a run, and returns whether it has ended or paused. Once the flag is set, it requeues the run."""

_HEARTBEAT_INTERVAL = timedelta(seconds=1)
_BENIGN = ApplicationErrorCategory.BENIGN


async def serve(client: Client, queue: str, advance: Advance, *, slots: int, grace: float) -> None:
    """Serve until cancelled. Then take no more runs, and requeue the current ones once their calls have finished."""
    draining = CancelFlag()

    @activity.defn(name=ACTIVITY)
    async def advance_run(run: str) -> None:
        cancel_flag = CancelFlag(draining)
        task = asyncio.ensure_future(advance(run, cancel_flag))
        try:
            has_stopped = await _heartbeat_until_done(task, cancel_flag)
        except InvalidError as error:
            raise ApplicationError(
                str(error), non_retryable=True, category=_BENIGN
            ) from None  # Temporal stores causes.
        if not has_stopped:
            raise ApplicationError("requeued", next_retry_delay=_HEARTBEAT_INTERVAL, category=_BENIGN)

    async with Worker(
        client,
        task_queue=queue,
        workflows=[TemporalWorkflow],
        activities=[advance_run],
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_cached_workflows=0,  # A cache would tie a run to a worker that may have died.
        max_concurrent_activities=slots,
        max_concurrent_activity_task_polls=2,  # Each open poll of a frozen worker wastes one attempt.
        max_concurrent_workflow_task_polls=2,
        max_heartbeat_throttle_interval=_HEARTBEAT_INTERVAL,
        graceful_shutdown_timeout=timedelta(seconds=grace),
    ):
        try:
            await asyncio.Future()
        finally:
            draining.set()


async def _heartbeat_until_done(task: asyncio.Future[bool], cancel_flag: CancelFlag) -> bool:
    while not task.done():
        try:
            await asyncio.wait([task], timeout=_HEARTBEAT_INTERVAL.total_seconds())
            activity.heartbeat()
        except asyncio.CancelledError:
            details = activity.cancellation_details()
            # Otherwise Temporal has only lost contact with this worker, which is no reason to interrupt a write.
            if details is None or details.cancel_requested or activity.is_worker_shutdown():
                task.cancel()
                await asyncio.wait([task])
                if details and details.cancel_requested:
                    raise
            cancel_flag.set()
    return not task.cancelled() and task.result()
