"""The `ask` node: a gate, or a question to a person."""

from runner.control.approvals import request_fields
from runner.engine.context import Context
from runner.errors import NodeError
from runner.journal.events import ABSENT, ApprovalRequested
from runner.json_data import Json, abbreviate
from runner.language.nodes import AskNode


async def run_ask(node: AskNode, context: Context) -> Json:
    question = node.ask.render(context.scope).strip()
    choices = _evaluate_choices(node, context)
    returns: Json = ABSENT
    if choices:
        returns = {"enum": choices}
    elif node.returns:
        returns = node.returns.json

    # A decision applies only while the question and all results before it stay the same.
    asked: dict[str, Json] = {"kind": "ask", "question": question}
    if choices:
        asked["choices"] = choices
    if returns is not ABSENT:
        asked["returns"] = returns
    subject = [asked, _visible_data(context)]

    request = ApprovalRequested(
        **request_fields(context.journal.state, context.call_context, "ask", subject),
        question=question,
        choices=choices,
        returns=returns,
    )
    return await context.execution.mode.answer(request, context.journal, context.call_context)


def _evaluate_choices(node: AskNode, context: Context) -> list[Json] | None:
    if not node.choices:
        return None
    choices = node.choices.value(context.scope)
    if not isinstance(choices, list) or not choices:
        raise NodeError(f"`choices` must be a list with at least one item, not {abbreviate(choices)}")
    return choices


def _visible_data(context: Context | None) -> list[Json]:
    """Return the data in scope here, and in each workflow that called this one."""
    data = []
    while context:
        data.append(context.data_in_scope())
        context = context.workflow_run.caller
    return data
