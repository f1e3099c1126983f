"""Writes that may or may not have happened."""

import pytest

import runner
from tests.control.shop import AGENT, ALLOW, approve, deny, each, edit, flow, pay, tool, waiting
from tests.project import calls, observed
from tests.tools.web import DROP, reply, serving


def post(server, **settings):
    request = {"method": "POST", "url": server.url, "json": {"to": "{{ args.to }}"}}
    return {"http": request, "params": {"to": "string"}, "retry": {"attempts": 3, "wait": 0}, **settings}


@pytest.fixture
def server():
    with serving(reply(503)) as server:
        yield server


@pytest.mark.parametrize("fault", [reply(500), DROP])
def test_nothing_goes_on_until_a_person_decides(project, fault):
    with serving(fault) as server:
        tools = {"pay": post(server, fallback="spare"), "spare": post(server)}
        result = project.run(flow({"a": pay("ann", on_error="continue")}, tools), approve="destructive")
        assert waiting(result) == [("in_doubt", "a")]
        assert runner.resume("last", approve="destructive").pending == result.pending
        assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("decide", "answer", "status", "output", "requests"),
    [
        (approve, {}, "done", "ok", 2),
        (approve, {"args": {"to": "bob"}}, "done", "ok", 2),
        (approve, {"value": {"id": 7}}, "done", {"id": 7}, 1),
        (approve, {"value": None}, "done", None, 1),
        (deny, {}, "failed", None, 1),
    ],
)
def test_each_decision_holds_across_resumes(project, server, decide, answer, status, output, requests):
    nodes = {"a": pay("ann"), "q": {"ask": "On?"}}
    result = decide(project.run(flow(nodes, {"pay": post(server)}, approvals=ALLOW, output="{{ a }}")), **answer)
    result = approve(result) if result.status == "paused" else result
    runner.resume("last")
    assert (result.status, result.output, len(server.requests)) == (status, output, requests)


def test_a_second_doubt_needs_a_second_decision(project, server):
    server.script.append(reply(502))
    first = project.run(flow({"a": pay("ann")}, {"pay": post(server)}, approvals=ALLOW))
    second = approve(first)
    assert waiting(second) == waiting(first) and second.pending != first.pending and len(server.requests) == 2


def test_an_agent_pauses_and_gets_the_stated_result(project, model, server):
    model.says(calls(("pay", {"to": "ann"}), ("look", {"item": "pen"})), "done")
    result = project.run(flow(AGENT, {"pay": post(server)}, approvals=ALLOW))
    assert (waiting(result), project.effects) == ([("in_doubt", "agent")], [])
    approve(result, value="receipt 7")
    assert observed(model.requests[1]) == ["receipt 7", "found pen"]


@pytest.mark.parametrize(
    ("own", "node", "top"),
    [({"timeout": 0.1}, {}, {}), ({}, {"budget": {"time": 0.3}}, {}), ({}, {}, {"budget": {"time": 0.3}})],
)
def test_a_write_that_runs_out_of_time_is_in_doubt(project, own, node, top):
    slow = {"tool": "pay", "args": {"to": "ann", "seconds": 5}, "on_error": "continue", **node}
    result = project.run(flow({"a": slow}, {"pay": tool("pay", **own)}, approvals=ALLOW, **top))
    assert waiting(result) == [("in_doubt", "a")]
    assert (approve(result, value="paid").output, project.effects) == ("paid", ["pay ann 1"])


def test_the_time_out_of_a_workflow_tool_leaves_its_write_in_doubt(project):
    project.write("inner.yaml", flow({"a": {"tool": "pay", "args": {"to": "ann", "seconds": 5}}}, approvals=ALLOW))
    result = project.run(flow({"b": {"tool": "t"}}, {"t": {"workflow": "inner.yaml", "timeout": 0.3}}, approvals=ALLOW))
    assert waiting(result) == [("in_doubt", "b#1/a")]
    assert (approve(result, value="paid").output, project.effects) == ("paid", ["pay ann 1"])


def test_a_failure_beside_it_does_not_hide_it(project):
    slow = {"tool": "pay", "args": {"to": "ann", "seconds": 5}, "if": "index == 0"}
    fan = each(
        "[0, 1]", {"a": slow, "wait": {"tool": "look", "args": {"item": "x", "seconds": 0.1}}, "no": {"fail": "no"}}
    )
    result = project.run(flow({"fan": fan}, {"pay": tool("pay", timeout=0.3)}, approvals=ALLOW))
    assert waiting(result) == waiting(runner.resume("last")) == [("in_doubt", "fan[0]/a")]


@pytest.mark.parametrize("nodes", [{"a": pay("bob")}, {"b": pay("ann")}])
def test_an_edit_does_not_get_round_it(project, server, nodes):
    project.run(flow({"a": pay("ann")}, {"pay": post(server)}, approvals=ALLOW))
    assert edit(project, flow(nodes, {"pay": post(server)}, approvals=ALLOW)).status == "paused"
    assert len(server.requests) == 1


def test_an_idempotent_write_is_retried_on_one_approval(project, server):
    result = approve(project.run(flow({"a": pay("ann")}, {"pay": post(server, idempotent=True)})))
    assert (result.output, len(server.requests), result.usage.tool_calls) == ("ok", 2, 1)


def test_a_clear_refusal_is_a_failure(project):
    with serving(reply(422)) as server:
        result = project.run(flow({"a": pay("ann")}, {"pay": post(server)}, approvals=ALLOW))
    assert (result.status, len(server.requests)) == ("failed", 1)
