"""Failures, and those that a run goes on after."""

from collections.abc import Awaitable, Callable
from typing import Self

from runner.engine.context import Context, Meta
from runner.errors import NodeError
from runner.journal.histories import parse_turns, turns_added
from runner.json_data import Json, digest
from runner.language.nodes import Node, PromptNode


class StepError(NodeError):
    """A failure that knows where it began."""

    def __init__(self, path: str, message: str, *, refused: bool = False) -> None:
        super().__init__(f"node `{path}`: {message}", refused=refused)
        self.path, self.message = path, message

    @classmethod
    def of(cls, error: NodeError, path: str) -> Self:
        return error if isinstance(error, cls) else cls(path, str(error), refused=error.refused)

    def seen_from(self, path: str) -> str:
        return self.message if path == self.path else str(self)


async def caught(node: Node, context: Context, meta: Meta, work: Callable[[], Awaitable[Json]]) -> Json:
    """Runs work whose failure the run goes on after.

    All that follows builds on that failure. So a later walk takes it from the journal instead of trying again, for as
    long as the node, its models and what it reads are unchanged.
    """
    journal, path = context.walk.journal, context.spot.path
    histories = {name: context.histories.get(name, ()) for name in node.histories}
    recorded = journal.record.caught.get(path)
    if recorded and recorded["fingerprint"] == _fingerprint(node, context):
        context.walk.tools.writes.passed_all_in(path)
        meta |= recorded["meta"]
        for name, added in parse_turns(recorded["turns"], journal.store).items():
            context.histories[name] = histories[name] + added
        raise StepError(recorded["origin"], recorded["error"])
    try:
        return await work()
    except NodeError as error:
        failure = StepError.of(error, path)
        fields = {"fingerprint": _fingerprint(node, context), "origin": failure.path, "error": failure.message}
        turns = turns_added(histories, {name: context.histories.get(name, ()) for name in histories})
        journal.write("error.caught", context.spot.location | fields | {"meta": meta, "turns": turns})
        raise failure from None


def _fingerprint(node: Node, context: Context) -> str:
    metas = context.scope["meta"]
    read = [context.values_of(node.reads), {name: metas[name] for name in node.reads if name in metas}]
    workflow, endpoints = context.file.workflow, context.file.endpoints
    aliases = {inner.model for inner in node.walk() if isinstance(inner, PromptNode)}
    models = [endpoints.definition_of(alias) for alias in sorted(aliases)]
    models += [endpoints.definition_of("default")] if workflow.files_of(node.walk()) else []
    return digest(workflow.definition_of([node]), read, *models)
