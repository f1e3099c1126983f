import pytest

import runner
from tests.control.shop import ALLOW, approve, flow, pay, tool, waiting
from tests.project import SHOP, said

LOOK = {"tool": "look", "args": {"item": "pen"}}
NODES = {"a": LOOK, "b": {"prompt": "{{ a }}"}}


@pytest.fixture(autouse=True)
def echo(model):
    model.answers(said)


def test_reused_calls_cost_nothing_and_can_be_reused_in_turn(project, model):
    project.run(flow(NODES))
    for _ in range(2):
        result = project.run(flow(NODES), reuse="last", budget={"model_calls": 0, "tool_calls": 0})
        assert (result.output, result.usage.input_tokens, result.usage.usd) == ("found pen", 0, 0)
    assert (len(model.requests), project.effects) == (1, ["look pen"])


@pytest.mark.parametrize("changed", ["openai/other", {"name": "openai/fake", "temperature": 1}])
def test_another_model_or_setting_is_asked_anew(project, model, changed):
    project.run(flow(NODES))
    assert project.run(flow(NODES, models={"default": changed}), reuse="last").usage.model_calls == 1


def test_a_changed_function_is_called_anew(project):
    project.run(flow(NODES))
    project.write("shop.py", SHOP.replace("found", "lost"))
    assert project.output(flow(NODES), reuse="last") == "lost pen"


def test_a_tool_that_reads_other_inputs_is_called_anew(project):
    tools = {"weather": {"command": ["printf", "rain in %s", "{{ inputs.city }}"], "risk": "read"}}
    workflow = flow({"a": {"tool": "weather"}}, tools, inputs={"city": "string"})
    project.run(workflow, {"city": "Oslo"})
    assert project.output(workflow, {"city": "Lima"}, reuse="last") == "rain in Lima"


@pytest.mark.parametrize("node", [pay("ann"), {"ask": "On?"}, LOOK])
def test_a_decision_is_never_taken(project, node):
    workflow = flow({"a": node}, {"look": tool("look", "read", approval="ask")})
    approve(project.run(workflow))
    assert project.run(workflow, reuse="last").status == "paused"


def test_a_write_is_never_taken_even_inside_a_workflow_tool(project):
    project.write("inner.yaml", flow({"a": LOOK, "b": pay("ann")}, approvals=ALLOW))
    for reuse in (None, "last"):
        project.output(flow({"c": {"tool": "t"}}, {"t": {"workflow": "inner.yaml"}}, approvals=ALLOW), reuse=reuse)
    assert project.effects == ["look pen", "pay ann 1", "pay ann 1"]


def test_a_mocks_outcomes_are_never_taken(project):
    project.run(flow(NODES), mock=True)
    assert project.output(flow(NODES), reuse="last") == "found pen"


def test_reuse_goes_on_after_a_pause(project, model):
    first = project.run(flow(NODES))
    result = project.run(flow({"q": {"ask": "On?"}} | NODES), reuse=first.run)
    assert waiting(result) == [("ask", "q")] and runner.resume("last").status == "paused"
    assert (approve(result).output, len(model.requests)) == ("found pen", 1)
