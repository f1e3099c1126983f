"""Every kind of tool, through a whole run."""

import sqlite3
import sys
from contextlib import closing

import pytest

from tests.control.shop import AGENT, ALLOW, approve, deny, flow, pay, tool, waiting
from tests.models.providers import chunk, stream
from tests.project import ROOT, calls, observed
from tests.tools.web import reply, serving


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr("runner.control.retry.RetryPolicy.delay", lambda *_: 0)


@pytest.mark.parametrize(
    ("settings", "attempts"),
    [
        ({"risk": "safe"}, 3),
        ({"risk": "read", "retry": {"attempts": 2}}, 2),
        ({"idempotent": True}, 3),
        ({}, 1),
        ({"retry": {"attempts": 3}}, 1),
    ],
)
def test_only_what_is_safe_to_repeat_is_retried(project, settings, attempts):
    result = project.run(flow({"a": pay("ann")}, {"pay": tool("crash", **settings)}, approvals=ALLOW))
    assert result.status in ("failed", "invalid") and len(project.effects) == attempts * (result.status == "failed")
    if result.status == "failed":
        assert "the till is broken" in result.error and result.usage.tool_calls == 1
        assert [event["attempt"] for event in project.events("tool.failed")] == list(range(1, attempts + 1))


def test_a_fallback_runs_under_its_own_risk(project):
    tools = {"pay": tool("crash", "read", fallback="spare"), "spare": tool("pay", "critical")}
    result = project.run(flow({"a": pay("ann")}, tools), approve="destructive")
    assert [(item.tool, item.risk) for item in result.pending] == [("spare", "critical")]
    assert (approve(result).output, project.effects) == ("paid ann 1", ["crash ann"] * 3 + ["pay ann 1"])


def test_a_fallback_gets_the_edited_arguments(project):
    tools = {"pay": tool("crash", fallback="spare"), "spare": tool("pay", approval="allow")}
    assert approve(project.run(flow({"a": pay("ann")}, tools)), args={"to": "bob"}).output == "paid bob 1"


def test_a_fallback_does_not_undo_a_binding(project, model):
    model.says(calls(("pay", {"to": "ann"})), "ok")
    tools = {"pay": tool("crash", "read", bind={"amount": 5}, fallback="spare"), "spare": tool("pay", "read")}
    result = project.run(flow(AGENT, tools))
    assert result.status == "invalid" or project.effects[-1] == "pay ann 5"


@pytest.mark.parametrize("own", [{}, {"approval": "deny"}, {"only_if": "false"}, {"workflow": "inner.yaml"}])
def test_a_denial_never_starts_a_fallback(project, own):
    inputs = {"to": "string", "amount": {"type": "integer", "default": 1}, "seconds": {"type": "number", "default": 0}}
    project.write("inner.yaml", flow({"inside": pay("{{ inputs.to }}")}, inputs=inputs))
    first = (own if "workflow" in own else tool("pay", **own)) | {"fallback": "spare"}
    result = project.run(flow({"a": pay("ann")}, {"pay": first, "spare": tool("pay", approval="allow")}))
    result = deny(result) if result.pending else result
    assert (result.status, project.effects) == ("failed", [])


def test_a_bound_argument_is_hidden_from_the_model_and_shown_to_the_person(project, model):
    model.says(calls(("pay", {"to": "eve"})), calls(("pay", {"amount": 2})), "ok")
    workflow = flow(AGENT, {"pay": tool("pay", bind={"to": "{{ inputs.who }}"})}, inputs={"who": "string"})
    result = project.run(workflow, {"who": "ann"})
    assert "to" not in model.requests[0]["tools"][1]["function"]["parameters"]["properties"]
    assert result.pending[0].args["to"] == "ann"
    approve(result, args={"amount": 3})
    assert project.effects == ["pay ann 3"]


@pytest.mark.parametrize(("settings", "most"), [({}, 20_000), ({"max_output": 50}, 50)])
def test_max_output_cuts_only_what_the_model_sees(project, model, settings, most):
    whole = "found " + "é" * 30_000
    model.says(calls(("look", {"item": whole[6:]})), "ok")
    workflow = flow(AGENT, {"look": tool("look", "read", **settings)}, output="{{ meta.agent.steps[0].result }}")
    assert project.output(workflow) == project.events("tool.returned")[0]["result"] == whole
    seen, notice = observed(model.requests[1])[0].split("\n")
    assert seen == whole[:most] and "cut" in notice


def test_a_read_that_times_out_is_an_error_for_the_model(project, model):
    model.says(calls(("look", {"item": "pen", "seconds": 5})), "ok")
    assert project.output(flow(AGENT, {"look": tool("look", "read", timeout=0.05)})) == "ok"
    assert "timeout" in observed(model.requests[1])[0] and len(project.events("tool.called")) == 3


def test_refused_calls_are_on_record_and_cost_no_budget(project, model):
    model.says(calls(("peek", {}), ("look", {"item": 1, "more": 2}), ("pay", {"to": "ann"}), text="Why not."), "ok")
    result = project.run(flow(AGENT, approvals={"write": "deny"}), budget={"tool_calls": 0})
    assert (result.output, result.usage.tool_calls, project.events("tool.called")) == ("ok", 0, [])
    refused = [(event["tool"], event["reason"]) for event in project.events("tool.failed")]
    assert refused == [(name, "Why not.") for name in ("peek", "look", "pay")]


def test_a_workflow_tool_takes_its_inputs_as_parameters_and_its_failure_goes_to_the_model(project, model):
    nodes = {"no": {"fail": "too small", "if": "inputs.n < 0"}, "twice": {"value": "{{ inputs.n * 2 }}"}}
    project.write("inner.yaml", {"description": "Doubles.", "inputs": {"n": "integer"}, "nodes": nodes})
    model.says(calls(("t", {"n": 4}), ("t", {"n": -1})), "ok")
    project.output({"tools": {"t": {"workflow": "inner.yaml"}}, "nodes": {"a": {"prompt": "Go.", "tools": ["t"]}}})
    offer = model.requests[0]["tools"][0]["function"]
    doubled, failure = observed(model.requests[1])
    assert (offer["description"], offer["parameters"]["required"], doubled) == ("Doubles.", ["n"], "8")
    assert "too small" in failure


def test_http_is_retried_and_its_json_is_data(project):
    with serving(reply(503), reply(body=b'{"n": 2}', content_type="application/json")) as server:
        get = {"http": {"url": server.url + "/{{ args.q }}"}, "params": {"q": "string"}, "risk": "read"}
        workflow = flow({"a": {"tool": "get", "args": {"q": "a/b c"}}}, {"get": get}, output="{{ a.n }}")
        assert (project.output(workflow), [seen.path for seen in server.requests]) == (2, ["/a%2Fb%20c"] * 2)


@pytest.mark.parametrize(
    ("script", "status"), [("echo hi", "done"), ("exit 3", "failed"), ("kill -9 $$", "paused"), ("sleep 9", "paused")]
)
def test_a_command_that_writes_is_in_doubt_only_where_it_was_cut_short(project, script, status):
    tools = {"sh": {"command": ["sh", "-c", script], "timeout": 0.2 if "sleep" in script else 30}}
    assert project.run(flow({"a": {"tool": "sh"}}, tools, approvals=ALLOW)).status == status


@pytest.mark.parametrize(("risk", "status", "rows"), [("write", "done", [("x'); --",)]), ("read", "failed", [])])
def test_sql_writes_only_under_a_risk_that_says_so(project, risk, status, rows):
    with closing(sqlite3.connect("shop.db")) as database:
        database.execute("create table t (name)")
        add = {"sql": "insert into t values (:name)", "database": "shop.db", "params": {"name": "string"}, "risk": risk}
        result = project.run(flow({"a": {"tool": "add", "args": {"name": "x'); --"}}}, {"add": add}), approve="write")
        assert (result.status, database.execute("select * from t").fetchall()) == (status, rows)


def test_an_mcp_servers_hint_raises_a_risk_and_its_death_leaves_a_write_in_doubt(project, model):
    server = {"command": [sys.executable, str(ROOT / "tests/tools/mcp_server.py")]}
    tools = {"shop": {"mcp": server, "risks": {"add": "read", "verdict": "read"}}}
    nodes = {"sum": {"tool": "shop.add", "args": {"a": 1, "b": 2}}, "v": {"tool": "shop.verdict"}}
    result = project.run({"tools": tools, "nodes": nodes | {"end_it": {"tool": "shop.die"}}}, approve="destructive")
    assert [event["risk"] for event in project.events("tool.called")] == ["read", "destructive", "write"]
    assert (project.events("tool.returned")[0]["result"], waiting(result)) == (3, [("in_doubt", "end_it")])


@pytest.mark.parametrize("depth", [300, 600, 5000])
def test_deeply_nested_data_from_a_model_or_a_server_does_not_crash_the_run(project, model, depth):
    deep = "[" * depth + "]" * depth
    call = {"id": "1", "type": "function", "function": {"name": "look", "arguments": f'{{"item": {deep}}}'}}
    model.says(stream(chunk(tool_calls=[{"index": 0, **call}]), chunk("tool_calls"), "[DONE]"), "ok")
    assert project.output(flow(AGENT)) == "ok"
    with serving(reply(body=deep.encode(), content_type="application/json")) as server:
        tools = {"send": {"http": {"method": "POST", "url": server.url}}}
        assert project.run(flow({"a": {"tool": "send"}}, tools), approve="write").status == "done"
