import pytest

import runner
from tests.control.shop import AGENT, ALLOW, approve, deny, each, edit, flow, pay, tool, waiting
from tests.project import calls, observed


@pytest.mark.parametrize(
    ("risk", "own", "approvals", "flag", "status"),
    [
        ("safe", {}, {}, None, "done"),
        ("read", {}, {"read": "ask"}, None, "paused"),
        ("read", {}, {"read": "ask"}, "write", "done"),
        ("read", {"approval": "ask"}, {}, "safe", "paused"),
        (None, {}, {}, "read", "paused"),
        ("write", {}, ALLOW, None, "done"),
        ("write", {"approval": "ask"}, ALLOW, None, "paused"),
        ("write", {"approval": "allow"}, {}, None, "done"),
        ("write", {"approval": "allow"}, {"write": "deny"}, "write", "failed"),
        ("write", {"approval": "deny"}, ALLOW, "write", "failed"),
        ("write", {"ask_if": "args.amount == 1", "approval": "allow"}, ALLOW, "destructive", "paused"),
        ("write", {"ask_if": "args.amount > 1"}, ALLOW, None, "done"),
        ("write", {"ask_if": "true", "only_if": "false"}, {}, None, "failed"),
        ("destructive", {}, ALLOW, "write", "paused"),
        ("destructive", {}, {}, "destructive", "done"),
        ("critical", {}, {}, "destructive", "paused"),
        ("critical", {"approval": "deny"}, {}, None, "failed"),
        ("critical", {"approval": "allow"}, {}, None, "invalid"),
        ("critical", {}, {"critical": "allow"}, None, "invalid"),
        ("critical", {}, {}, "critical", "invalid"),
    ],
)
def test_what_allows_a_call(project, risk, own, approvals, flag, status):
    result = project.run(flow({"a": pay("ann")}, {"pay": tool("pay", risk, **own)}, approvals=approvals), approve=flag)
    assert (result.status, project.effects) == (status, ["pay ann 1"] * (status == "done"))


@pytest.mark.parametrize("as_tool", [False, True])
@pytest.mark.parametrize(
    ("outer", "inner", "own", "status"),
    [
        (ALLOW, ALLOW, {}, "done"),
        (ALLOW, {}, {}, "paused"),
        ({}, ALLOW, {}, "paused"),
        ({}, {}, {"approval": "allow"}, "paused"),
        ({"write": "deny"}, ALLOW, {"approval": "allow"}, "failed"),
    ],
)
def test_a_called_file_gets_the_stricter_answer(project, as_tool, outer, inner, own, status):
    project.write("inner.yaml", flow({"a": pay("ann")}, {"pay": tool("pay", **own)}, approvals=inner))
    node = {"tool": "inner"} if as_tool else {"workflow": "./inner.yaml"}
    result = project.run(flow({"b": node}, {"inner": {"workflow": "./inner.yaml"}}, approvals=outer))
    assert (result.status, project.effects) == (status, ["pay ann 1"] * (status == "done"))


def test_a_gate_deep_down_waits_and_nothing_is_paid_twice(project, model):
    project.write("inner.yaml", flow({"fan": each("['ann']", {"a": pay("{{ item }}")})}))
    project.write("middle.yaml", flow({"agent": {"prompt": "Go.", "tools": ["t"]}}, {"t": {"workflow": "inner.yaml"}}))
    model.says(calls(("t", {})), "all paid")
    result = project.run({"nodes": {"again": {"loop": {"max": 1, "nodes": {"m": {"workflow": "middle.yaml"}}}}}})
    assert waiting(result) == [("tool", "again[1]/m/agent#1.1/fan[0]/a")]
    assert (approve(result).output, project.effects, len(model.requests)) == ("all paid", ["pay ann 1"], 2)


def test_several_wait_at_once_and_are_decided_in_any_order(project):
    fan = each("['a', 'b', 'c']", {"one": pay("{{ item }}")}, concurrency=1, on_item_error="skip")
    result = project.run(flow({"fan": fan}))
    first, second, _ = result.pending
    result = approve(result, 2, args={"to": "c", "amount": 5})
    assert (result.pending, runner.pending(), project.effects) == ([first, second], [first, second], ["pay c 5"])
    assert approve(deny(result, 1)).output == ["paid a 1", "paid c 5"]


def test_equal_calls_in_later_rounds_each_need_a_decision(project):
    result = approve(project.run(flow({"twice": {"loop": {"max": 2, "nodes": {"a": pay("ann")}}}})))
    assert (waiting(result), project.effects) == ([("tool", "twice[2]/a")], ["pay ann 1"])


def test_an_agent_is_told_of_an_edit_and_of_a_denial(project, model):
    model.says(calls(("pay", {"to": "ann", "amount": 90}), ("pay", {"to": "bob"}), text="They are owed."), "ok")
    result = project.run(flow(AGENT))
    assert result.pending[0].reason == "They are owed."
    result = deny(approve(result, args={"to": "ann", "amount": 9}, by="kim"), note="not bob", by="lee")
    edited, denied = observed(model.requests[1])
    assert (result.output, project.effects) == ("ok", ["pay ann 9"])
    assert '"amount": 9}' in edited and denied == "Error: denied by lee: not bob"
    decided = project.events("approval.decided")[0]
    assert (decided["by"], decided["args_before"]["amount"], decided["args"]["amount"]) == ("kim", 90, 9)


@pytest.mark.parametrize(
    "answer",
    [
        {"args": {"to": "ann", "amount": "lots"}},
        {"args": {"to": "ann", "extra": 1}},
        {"args": {"to": "ann", "seconds": 9}},
        {"args": {}},
        {"value": "yes"},
    ],
)
def test_a_decision_that_does_not_fit_records_nothing(project, answer):
    result = project.run(flow({"a": pay("ann")}, {"pay": tool("pay", bind={"seconds": 0})}))
    with pytest.raises(runner.InvalidError):
        runner.approve(result.pending[0].id, **answer)
    assert (project.events("approval.decided"), runner.pending()) == ([], result.pending)


@pytest.mark.parametrize(
    "changed", [flow({"a": pay("bob")}), flow({"a": pay("ann")}, {"pay": tool("crash")}), flow({"b": pay("ann")})]
)
def test_an_approval_does_not_carry_over_to_another_call(project, changed):
    runner.approve(project.run(flow({"a": pay("ann")})).pending[0].id)
    assert (edit(project, changed).status, project.effects) == ("paused", [])


def test_an_approval_does_not_carry_over_to_other_inputs_of_the_tools_templates(project):
    send = {"command": ["sh", "-c", 'echo "$0" >> effects.txt', "to {{ inputs.who }}"]}
    project.write(
        "inner.yaml", {"inputs": {"who": "string"}, "tools": {"send": send}, "nodes": {"a": {"tool": "send"}}}
    )
    runner.approve(project.run({"nodes": {"b": {"workflow": "inner.yaml", "with": {"who": "ann"}}}}).pending[0].id)
    result = edit(project, {"nodes": {"b": {"workflow": "inner.yaml", "with": {"who": "bob"}}}})
    assert (result.status, project.effects) == ("paused", [])


def test_a_deny_added_after_an_approval_wins(project):
    runner.approve(project.run(flow({"a": pay("ann")})).pending[0].id)
    assert edit(project, flow({"a": pay("ann")}, approvals={"write": "deny"})).status == "failed"
    assert project.effects == []


def test_a_denial_outlasts_a_later_flag_or_setting(project):
    assert deny(project.run(flow({"a": pay("ann")}))).status == "failed"
    runner.resume("last", approve="write")
    edit(project, flow({"a": pay("ann")}, approvals=ALLOW))
    assert project.effects == []


def test_a_question_that_an_edit_did_away_with_cannot_be_answered(project):
    old = project.run(flow({"a": pay("ann")})).pending[0]
    assert runner.pending() != [] and edit(project, flow({"a": pay("bob")})).pending == runner.pending()
    with pytest.raises(runner.InvalidError, match="moved past"):
        runner.approve(old.id)


def test_such_a_question_is_not_listed_again_while_the_run_goes_on(project):
    project.run(flow({"a": pay("ann")}))
    runner.approve(edit(project, flow({"a": pay("bob")})).pending[0].id)
    listed = []
    runner.resume("last", on_event=lambda event: listed.extend(runner.pending()))
    assert listed == []


@pytest.mark.parametrize(
    ("form", "wrong", "right"),
    [
        ({"choices": ["red", "blue"]}, "green", "blue"),
        ({"choices": [0, 1]}, True, 0),
        ({"returns": "boolean"}, "perhaps", False),
        ({"returns": {"n": "integer"}}, {"m": 1}, {"n": 0}),
    ],
)
def test_an_ask_takes_only_an_answer_that_fits(project, form, wrong, right):
    result = project.run({"nodes": {"q": {"ask": "Which?", **form}}}, approve="destructive")
    for answer in ({}, {"value": wrong}, {"args": {"n": 1}}):
        with pytest.raises(runner.InvalidError):
            approve(result, **answer)
    assert approve(result, value=right).output == right


def test_a_denied_ask_fails_with_the_note_which_on_error_can_read(project):
    nodes = {"q": {"ask": "Go?", "on_error": {"to": "why"}}, "a": pay("ann", next="end")}
    result = deny(project.run(flow(nodes | {"why": {"value": "{{ meta.q.error }}"}}, approvals=ALLOW)), note="too dear")
    assert "too dear" in result.output and project.effects == []


@pytest.mark.parametrize(
    ("draft", "question", "below", "status"),
    [("new", "Go?", 1, "paused"), ("old", "Really?", 1, "paused"), ("old", "Go?", 2, "done")],
)
def test_an_answer_is_bound_to_the_question_and_the_results_above(project, draft, question, below, status):
    def workflow(draft, question, below):
        return {"nodes": {"draft": {"value": draft}, "q": {"ask": question}, "below": {"value": below}}}

    runner.approve(project.run(workflow("old", "Go?", 1)).pending[0].id)
    assert edit(project, workflow(draft, question, below)).status == status


def test_a_denial_that_the_run_went_on_after_is_bound_to_the_results_above_too(project):
    def workflow(draft):
        return {"nodes": {"draft": {"value": draft}, "q": {"ask": "Go?", "on_error": "continue"}, "r": {"ask": "End?"}}}

    deny(project.run(workflow("old")))
    assert waiting(edit(project, workflow("new"))) == [("ask", "q")]
