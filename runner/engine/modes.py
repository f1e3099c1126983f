"""Everything that the engine does differently in a `--mock` run."""

from pathlib import Path
from typing import Protocol

from runner.control.approvals import denial_message, require_decision
from runner.control.call_context import CallContext
from runner.errors import NodeError
from runner.journal.events import ABSENT, ApprovalRequested
from runner.journal.writer import Journal
from runner.json_data import Json
from runner.language.inputs import check_inputs
from runner.language.mock_values import mock_value
from runner.language.nodes import Loop, PromptNode
from runner.language.template_output import MOCK_TEXT
from runner.language.templates import Scope
from runner.language.workflow import Workflow
from runner.models.structured_output import parse_reply


class ExecutionMode(Protocol):
    def check_inputs(self, workflow: Workflow, inputs: Json, folder: Path) -> Json:
        """Return the inputs of a called workflow, with their defaults."""

    def attachment_paths(self, node: PromptNode, scope: Scope) -> Json:
        """Return what a node attaches to its prompt."""

    def check_reply(self, node: PromptNode, text: str, scope: Scope) -> tuple[Json, list[str]]:
        """Return the result in a reply, and the errors to send back to the model."""

    async def answer(self, request: ApprovalRequested, journal: Journal, context: CallContext) -> Json:
        """Return the result of an `ask` node."""

    def as_items(self, value: Json) -> Json:
        """Return what a `for_each` iterates over, given the value of its `over`."""

    def as_score(self, value: Json) -> Json:
        """Return a round's score, given the value of its loop's `best`."""

    def must_succeed(self, loop: Loop) -> bool:
        """Return whether a loop fails if it ends without reaching its goal."""


class RealMode:
    def check_inputs(self, workflow: Workflow, inputs: Json, folder: Path) -> Json:
        return check_inputs(workflow, inputs, folder)

    def attachment_paths(self, node: PromptNode, scope: Scope) -> Json:
        return node.attach.value(scope) if node.attach else None

    def check_reply(self, node: PromptNode, text: str, scope: Scope) -> tuple[Json, list[str]]:
        result, errors = _parse_result(node, text)
        if errors or not node.check:
            return result, errors
        return result, _failed_checks(node, {**scope, "result": result})

    async def answer(self, request: ApprovalRequested, journal: Journal, context: CallContext) -> Json:
        decision = await require_decision(journal, context, request)
        if decision.decision == "denied":
            raise NodeError(denial_message(decision), refused=True)
        return True if decision.value is ABSENT else decision.value

    def as_items(self, value: Json) -> Json:
        return value

    def as_score(self, value: Json) -> Json:
        return value

    def must_succeed(self, loop: Loop) -> bool:
        return loop.on_limit == "fail"


class MockMode:
    """Mock values cannot be expected to pass checks or to name real files, so this mode accepts them as they are."""

    def check_inputs(self, workflow: Workflow, inputs: Json, folder: Path) -> Json:
        completed, _ = workflow.inputs.conform(inputs)
        return completed

    def attachment_paths(self, node: PromptNode, scope: Scope) -> Json:
        return None

    def check_reply(self, node: PromptNode, text: str, scope: Scope) -> tuple[Json, list[str]]:
        result, _ = _parse_result(node, text)
        return result, []

    async def answer(self, request: ApprovalRequested, journal: Journal, context: CallContext) -> Json:
        return True if request.returns is ABSENT else mock_value(request.returns)

    def as_items(self, value: Json) -> Json:
        return [value] if value == MOCK_TEXT else value

    def as_score(self, value: Json) -> Json:
        return 0 if value == MOCK_TEXT else value

    def must_succeed(self, loop: Loop) -> bool:
        return False


def _parse_result(node: PromptNode, text: str) -> tuple[Json, list[str]]:
    return parse_reply(text, node.returns) if node.returns else (text, [])


def _failed_checks(node: PromptNode, scope: Scope) -> list[str]:
    errors: list[str] = []
    for check in node.check:
        try:
            if not check.that.is_true(scope):
                errors.append(check.else_.render(scope).strip())
        except NodeError:
            if not errors:  # Otherwise, this check may depend on one that has already failed.
                raise
    return errors
