"""Locate failures, and record those that a run continues after."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import cast

from runner import log
from runner.engine.context import Context, Meta
from runner.errors import NodeError
from runner.journal.events import ErrorCaught
from runner.journal.histories import Histories, parse_turns, turns_added
from runner.json_data import Json, digest
from runner.language.nodes import Node, PromptNode


class StepError(NodeError):
    """A failure, with the path of the node where it began."""

    def __init__(self, path: str, message: str, *, refused: bool = False) -> None:
        super().__init__(f"node `{path}`: {message}", refused=refused)
        self.path = path
        self.message = message

    def message_for(self, path: str) -> str:
        """Return the message for the node at `path`. It names the failed node only if that is another one."""
        return self.message if path == self.path else str(self)


@contextmanager
def locate_errors(path: str) -> Iterator[None]:
    """Turn a `NodeError` that has no path yet into a `StepError` at this path."""
    try:
        yield
    except StepError:
        raise
    except NodeError as error:
        raise StepError(path, str(error), refused=error.refused) from error


async def run_recording_failure(
    node: Node, context: Context, work: Callable[[], Awaitable[Json]], meta: Meta | None = None
) -> Json:
    """Run work whose failure the run continues after. Raise `StepError` if it fails, now or in the recorded past.

    Everything that follows builds on the failure. So a resume replays it instead of trying again, as long as the node,
    its models and the values that it reads are unchanged.
    """
    recorded = context.journal.state.caught_errors.get(context.path)
    if recorded and recorded.fingerprint == _fingerprint(node, context):
        await _restore(recorded, context, meta)
        raise StepError(recorded.origin, recorded.error)

    histories_before = _histories_of(node, context)
    try:
        with locate_errors(context.path):
            return await work()
    except StepError as error:
        log.debug("error caught", origin=error.path, exception=error)
        caught = ErrorCaught(
            **context.call_context.event_fields(),
            fingerprint=_fingerprint(node, context),
            origin=error.path,
            error=error.message,
            meta=dict(meta or {}),
            turns=turns_added(histories_before, _histories_of(node, context)),
        )
        await context.journal.write(caught)
        raise


async def _restore(recorded: ErrorCaught, context: Context, meta: Meta | None) -> None:
    """Repeat the changes that the failed work made to the execution's state."""
    context.execution.tools.writes.mark_all_reached(context.path)
    if meta is not None:
        meta.update(cast(Meta, recorded.meta))
    if recorded.turns:
        store = context.journal.store
        added = await store.call(parse_turns, recorded.turns, store)
        for name, turns in added.items():
            context.histories[name] = context.histories.get(name, ()) + turns


def _histories_of(node: Node, context: Context) -> Histories:
    return {name: context.histories.get(name, ()) for name in node.histories}


def _fingerprint(node: Node, context: Context) -> str:
    workflow = context.workflow_run.workflow
    metas = context.scope["meta"]
    values_read = [context.data_in_scope(node.reads), {name: metas[name] for name in node.reads if name in metas}]
    aliases = sorted({inner.model for inner in node.walk() if isinstance(inner, PromptNode)})
    if workflow.find_called_workflows(node.walk()):  # A called workflow can inherit the default model.
        aliases.append("default")
    models = [context.workflow_run.endpoints.definition_of(alias) for alias in aliases]
    return digest(workflow.definition_of([node]), values_read, *models)
