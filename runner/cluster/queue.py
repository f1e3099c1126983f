"""The queue, in Temporal. Only a run's id passes through it.

One activity takes a run as far as it can go. Nothing is open in Temporal while a run waits for a person, and a step for
each node would cost about 128 ms and cap a run at Temporal's 51,200 events.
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

from runner.errors import InvalidError

ACTIVITY = "advance"
SILENCE = timedelta(seconds=10)
"""After which a worker counts as dead."""

_LASTING = (RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.INVALID_ARGUMENT)
_SETTINGS = "TEMPORAL_ADDRESS, TEMPORAL_NAMESPACE and Temporal's other settings"


@workflow.defn(name="runner.run", sandboxed=False)
class RunWorkflow:
    def __init__(self) -> None:
        self.is_woken = True

    @workflow.run
    async def run(self, run: str) -> None:
        while self.is_woken:
            self.is_woken = False
            await workflow.execute_activity(
                ACTIVITY,
                run,
                start_to_close_timeout=timedelta(days=3650),
                heartbeat_timeout=SILENCE,
                retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=5)),
                cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
            )

    @workflow.signal
    def wake(self) -> None:
        self.is_woken = True


@cache
def _runtime() -> Runtime:
    """Without the library's own log, which repeats itself every second of an outage."""
    return Runtime(telemetry=TelemetryConfig(logging=None))


async def connect() -> Client:
    """Raises `InvalidError`."""
    address = "its address"
    try:
        config = ClientConfig.load_client_connect_config()
        address = config["target_host"] = config.get("target_host") or "localhost:7233"
        client = await asyncio.wait_for(Client.connect(**config, runtime=_runtime()), 20)
        await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=client.namespace))
    except (RuntimeError, RPCError, ValueError, OSError) as error:
        cause = next((sign for sign in ("Connection refused", "dns error") if sign in str(error)), str(error))
        raise InvalidError(
            f"cannot use Temporal at {address} ({cause or 'no answer'}); start it, or check {_SETTINGS}"
        ) from None
    return client


class RunQueue:
    def __init__(self, client: Client, name: str, notify: Callable[[str], None]) -> None:
        self.client, self.name, self.notify = client, name, notify

    async def see_through(self, run: str) -> None:
        """Wakes the run, and returns once no worker has it any more. It waits out an outage of Temporal."""
        await self._patiently(
            lambda: self.client.start_workflow(RunWorkflow.run, run, id=run, task_queue=self.name, start_signal="wake")
        )
        try:
            await self._patiently(self.client.get_workflow_handle(run).result)
        except WorkflowFailureError as failure:
            if isinstance(cause := getattr(failure.cause, "cause", None), ApplicationError):
                raise InvalidError(cause.message) from None

    async def cancel(self, run: str) -> None:
        """Asks the worker that has the run to interrupt it."""
        with suppress(RPCError):
            await self.client.get_workflow_handle(run).cancel()

    async def drop(self, run: str) -> None:
        with suppress(RPCError):
            await self.client.get_workflow_handle(run).terminate()

    async def _patiently(self, call: Callable[[], Awaitable[object]]) -> None:
        while True:
            try:
                await call()
                return
            except RPCError as error:
                if error.status in _LASTING:
                    raise InvalidError(f"Temporal refuses ({error.message}); check {_SETTINGS}") from None
                if error.status == RPCStatusCode.NOT_FOUND:  # it has lost its data, and the journal has not
                    return
                self.notify("Temporal does not answer. Runs go on once it does.")
                await asyncio.sleep(1)
