"""Every tool call goes through here, at any depth: it is validated, replayed or authorized, executed and recorded."""

from dataclasses import dataclass, replace

from runner import log
from runner.journal.events import ABSENT, ToolFailed, ToolReturned
from runner.journal.run_state import RunState, is_write
from runner.journal.writer import Journal
from runner.json_data import Json, digest
from runner.language.risk import Risk
from runner.language.tools import WorkflowTool
from runner.messages import Attachment
from runner.tools.authorization import Authorization, ToolAuthorizer
from runner.tools.calls import PreparedCall, RejectedError, ToolRequest
from runner.tools.executor import RunSubworkflow, ToolExecutor
from runner.tools.toolbox import Toolbox
from runner.tools.write_tracker import WriteTracker


@dataclass(frozen=True)
class ToolOutcome:
    args: Json
    """The arguments without the bound ones, after any edit by a person."""
    edited: bool
    result: Json = None
    error: str | None = None
    refused: bool = False
    files: tuple[Attachment, ...] = ()
    """The images that the tool returned, to show to a model."""
    text: str | None = None
    """What a model reads in place of `result`, if the tool said more than that."""


class ToolGateway:
    """Serves one execution of a run."""

    def __init__(
        self, journal: Journal, approve: Risk | None = None, *, mock: bool = False, reusable: RunState | None = None
    ) -> None:
        """`reusable` is the state of the run that `--reuse` names."""
        self.writes = WriteTracker(journal.state)
        self._journal = journal
        self._mock = mock
        self._reusable = reusable
        self._authorizer = ToolAuthorizer(journal, self.writes, approve)

    async def call(self, request: ToolRequest, toolbox: Toolbox, run_subworkflow: RunSubworkflow) -> ToolOutcome:
        """Call a tool, and its fallback if it fails."""
        call = PreparedCall(self._journal, request, toolbox, mock=self._mock)
        event = await self._replay_or_execute(call, run_subworkflow)
        args = call.without_bound(event.args)
        edited = request.edited or event.edited
        if isinstance(event, ToolReturned):
            return ToolOutcome(args, edited, event.result, files=await self._read_files(event), text=event.text)
        fallback = call.spec.fallback
        if event.how == "refused" or not fallback:
            return ToolOutcome(args, edited, error=event.error, refused=event.how == "refused")

        log.debug("tool fallback", tool=request.name, fallback=fallback)
        fallback_request = replace(
            request,
            name=fallback,
            position=f"{request.position}~{fallback}",
            args=args,
            edited=edited,
            inherited_bound={key: value for key, value in event.args.items() if key not in args},
        )
        outcome = await self.call(fallback_request, toolbox, run_subworkflow)
        if outcome.error is None:
            return outcome
        return replace(outcome, error=f"{event.error}; and then its fallback `{fallback}`: {outcome.error}")

    async def reject(self, request: ToolRequest, error: str, risk: Risk | None = None) -> ToolOutcome:
        """Record a model's call that cannot be prepared, such as one of an unknown tool."""
        fingerprint = digest(request.name, request.args)
        recorded = self._journal.state.tool_calls[request.key].outcomes.get(fingerprint)
        if isinstance(recorded, ToolFailed) and recorded.attempt == 0:
            error = recorded.error  # The model's recorded reply answers these exact words.
        elif recorded is None:
            log.debug("tool call rejected", tool=request.name, error=error)
            event = ToolFailed(
                **request.context.event_fields(),
                call=request.position,
                tool=request.name,
                args=request.args,
                reason=request.reason,
                fingerprint=fingerprint,
                risk=risk,
                attempt=0,
                error=error,
                how="refused",
                final=True,
                seconds=0,
            )
            await self._journal.write(event)
        return ToolOutcome(request.args, edited=False, error=error)

    async def _replay_or_execute(
        self, call: PreparedCall, run_subworkflow: RunSubworkflow
    ) -> ToolReturned | ToolFailed:
        """Return the recorded outcome, or authorize and execute the call."""
        try:
            earlier = await self._authorizer.resolve_earlier_write(call)
            if event := self._replay(call) or await self._reuse(call):
                return event
            authorization = await self._authorizer.authorize(call, earlier)
        except RejectedError as error:
            return await self._record_rejection(call, error)
        if authorization.stated_result is not ABSENT:
            return await self._record_stated_result(call, authorization)
        event = await ToolExecutor(call, authorization, run_subworkflow).execute()
        if isinstance(event, ToolFailed) and event.how == "in_doubt":
            return await self._replay_or_execute(call, run_subworkflow)  # This time it asks a person.
        return event

    def _replay(self, call: PreparedCall) -> ToolReturned | ToolFailed | None:
        event = call.state.outcomes.get(call.fingerprint)
        if event is None or self._is_outdated(event, call):
            return None
        if is_write(event):
            self.writes.mark_reached(call)
        if isinstance(call.spec, WorkflowTool):
            self.writes.mark_all_reached(call.inner_path)
        log.debug("tool result replayed", tool=event.tool, call=event.call)
        return event

    def _is_outdated(self, event: ToolReturned | ToolFailed, call: PreparedCall) -> bool:
        failed_the_run = isinstance(event, ToolFailed) and call.context.path in self._journal.state.paths_to_retry
        if failed_the_run and not call.request.by_model:  # A model has already responded to the failure.
            return True
        has_written = any(write.fingerprint == call.fingerprint for write in call.state.writes)
        if not has_written and event.definition != call.spec.definition:
            return True
        # An edited module counts only until the first write, because the run itself may have changed it then.
        changed_modules = call.tool.modules.keys() & call.changed_since(event)
        return bool(changed_modules) and not self.writes.has_recorded_writes

    async def _reuse(self, call: PreparedCall) -> ToolReturned | None:
        original = self._find_reusable(call)
        if original is None:
            return None
        authorization = await self._authorizer.authorize(call)  # This run's own gates still apply.
        if authorization.edited or authorization.stated_result is not ABSENT:
            return None
        log.debug("tool result reused", tool=original.tool, original_run=original.run)
        event = ToolReturned(
            **call.event_fields(call.args),
            attempt=0,
            result=original.result,
            text=original.text,
            files=original.files,
            seconds=0,
            reused=original.run,
        )
        await self._journal.write(event, files=await self._read_files(original))  # The original run may be pruned.
        return event

    async def _read_files(self, event: ToolReturned) -> tuple[Attachment, ...]:
        store = self._journal.store
        files = []
        for file in event.files or ():
            content = await store.call(store.file_content, file["digest"])
            files.append(Attachment(**file, content=content))
        return tuple(files)

    def _find_reusable(self, call: PreparedCall) -> ToolReturned | None:
        if self._reusable is None or call.is_write or isinstance(call.spec, WorkflowTool):
            return None
        recorded = self._reusable.tool_calls.get(call.request.key)
        event = recorded.outcomes.get(call.fingerprint) if recorded else None
        if not isinstance(event, ToolReturned):
            return None
        if event.definition != call.spec.definition or event.edited or call.changed_since(event):
            return None
        return event

    async def _record_rejection(self, call: PreparedCall, error: RejectedError) -> ToolFailed:
        log.debug("tool call rejected", tool=call.request.name, error=str(error))
        event = ToolFailed(
            **call.event_fields(error.call_args), attempt=0, error=str(error), how="refused", final=True, seconds=0
        )
        await self._journal.write(event)
        return event

    async def _record_stated_result(self, call: PreparedCall, authorization: Authorization) -> ToolReturned:
        event = ToolReturned(
            **call.event_fields(call.args),
            allowed_by=authorization.allowed_by,
            attempt=0,
            result=authorization.stated_result,
            seconds=0,
            settled_by=authorization.allowed_by,
        )
        await self._journal.write(event)
        return event
