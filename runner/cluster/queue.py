"""The queue of runs, in Temporal. Only a run's id passes through it.

One activity takes a run as far as it can go, and nothing is open in Temporal while a run waits for a person. An
activity for each node would cost about 128 ms, and would cap a run at Temporal's limit of 51,200 events.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from functools import cache

from temporalio import workflow
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import RetryPolicy
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import ApplicationError
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode

from runner import log
from runner.errors import InvalidError

ACTIVITY = "advance"

_HEARTBEAT_TIMEOUT = timedelta(seconds=10)
"""A worker that is silent for this long counts as dead."""
_CONNECT_TIMEOUT = 20
_PERMANENT_ERRORS = (RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.INVALID_ARGUMENT)
_SETTINGS = "TEMPORAL_ADDRESS, TEMPORAL_NAMESPACE and Temporal's other settings"


@workflow.defn(name="runner.run", sandboxed=False)
class TemporalWorkflow:
    """Runs the activity, and runs it again if it was signalled in the meantime."""

    def __init__(self) -> None:
        self._has_work = True

    @workflow.run
    async def run(self, run: str) -> None:
        while self._has_work:
            self._has_work = False
            await workflow.execute_activity(
                ACTIVITY,
                run,
                start_to_close_timeout=timedelta(days=3650),
                heartbeat_timeout=_HEARTBEAT_TIMEOUT,
                retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=5)),
                cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
            )

    @workflow.signal(name="wake")
    def wake(self) -> None:
        self._has_work = True


async def connect() -> Client:
    """Connect to Temporal, or raise `InvalidError`."""
    address = "its address"
    try:
        config = ClientConfig.load_client_connect_config()
        address = config.get("target_host") or "localhost:7233"
        config["target_host"] = address
        client = await asyncio.wait_for(Client.connect(**config, runtime=_quiet_runtime()), _CONNECT_TIMEOUT)
        await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=client.namespace))
    except (RuntimeError, RPCError, ValueError, OSError) as error:
        message = f"cannot use Temporal at {address} ({_summarize(error)}); start it, or check {_SETTINGS}"
        raise InvalidError(message) from error
    return client


@cache
def _quiet_runtime() -> Runtime:
    """Switch off the library's own log, which repeats itself every second during an outage."""
    return Runtime(telemetry=TelemetryConfig(logging=None))


def _summarize(error: Exception) -> str:
    for cause in ("Connection refused", "dns error"):
        if cause in str(error):
            return cause
    return str(error) or "no answer"


class RunQueue:
    def __init__(self, client: Client, name: str, notify: Callable[[str], None]) -> None:
        self.name = name
        self._client = client
        self._notify = notify

    async def dispatch(self, run: str) -> None:
        """Have a worker execute the run, and return when no worker has it any more."""
        await self._retry_during_outage(
            lambda: self._client.start_workflow(
                TemporalWorkflow.run, run, id=run, task_queue=self.name, start_signal="wake"
            )
        )
        try:
            await self._retry_during_outage(self._client.get_workflow_handle(run).result)
        except WorkflowFailureError as failure:
            activity_error = getattr(failure.cause, "cause", None)
            if isinstance(activity_error, ApplicationError):
                raise InvalidError(activity_error.message) from failure

    async def cancel(self, run: str) -> None:
        """Ask the worker that has the run to interrupt it."""
        with suppress(RPCError):
            await self._client.get_workflow_handle(run).cancel()

    async def terminate(self, run: str) -> None:
        """Remove the run from the queue."""
        with suppress(RPCError):
            await self._client.get_workflow_handle(run).terminate()

    async def _retry_during_outage(self, call: Callable[[], Awaitable[object]]) -> None:
        while True:
            try:
                await call()
                return
            except RPCError as error:
                if error.status in _PERMANENT_ERRORS:
                    raise InvalidError(f"Temporal rejected the request ({error.message}); check {_SETTINGS}") from error
                if error.status == RPCStatusCode.NOT_FOUND:  # Temporal has lost its data. The journal has not.
                    return
                log.info("Temporal unavailable, retrying", error=error.message)
                self._notify("Temporal is not responding. Runs continue when it does.")
                await asyncio.sleep(1)
