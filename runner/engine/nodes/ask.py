"""The `ask` node: a gate, or a question to a person."""

from runner.control.approvals import decision_on, denial
from runner.engine.context import Context, Meta
from runner.errors import NodeError
from runner.json_data import Json, abbreviate
from runner.language.mock_values import mock_value
from runner.language.nodes import AskNode


async def run(node: AskNode, context: Context, meta: Meta) -> Json:
    item: dict[str, Json] = {"kind": "ask", "question": node.ask.render(context.scope).strip()}
    if node.returns:
        item["returns"] = node.returns.json
    if node.choices:
        choices = node.choices.value(context.scope)
        if not isinstance(choices, list) or not choices:
            raise NodeError(f"`choices` has to give a list with something in it, not {abbreviate(choices)}")
        item |= {"choices": choices, "returns": {"enum": choices}}
    if context.walk.mock:
        return mock_value(item["returns"]) if "returns" in item else True
    decision = decision_on(context.walk.journal, context.spot, [item, _results_above(context)], item)
    if decision["decision"] == "denied":
        raise NodeError(denial(decision), refused=True)
    return decision.get("value", True)


def _results_above(context: Context | None) -> list[Json]:
    return [context.values_of(), *_results_above(context.file.caller)] if context else []
