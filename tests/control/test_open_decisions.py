"""What `runner pending` shows after a kill or a decision, and edits that cannot be used."""

import pytest

import runner
from tests.control.shop import approve, each, flow, pay, tool
from tests.tools.kinds import wait_until


@pytest.mark.parametrize(("idempotent", "kinds"), [(False, ["in_doubt"]), (True, [])])
def test_a_write_that_was_cut_off_is_pending_without_a_resume(project, idempotent, kinds):
    nodes = {"a": {"tool": "pay", "args": {"to": "ann", "seconds": 60}}}
    paused = project.run(flow(nodes, {"pay": tool("pay", idempotent=idempotent)}))
    process = project.start("approve", paused.pending[0].id)
    wait_until(lambda: project.effects)
    assert runner.pending() == []
    process.kill()
    process.wait()
    items = runner.pending()
    assert ([item.kind for item in items], runner.pending()) == (kinds, items)
    for item in items:
        finished = project.cli("approve", item.id, "--value", "42", "--json")
        assert (finished.json["output"], project.effects) == ("42", ["pay ann 1"])


def test_a_decision_that_no_run_has_acted_on_is_shown(project):
    run = runner.approve(project.run(flow({"a": pay("ann")})).pending[0].id)
    assert f"runner resume {run}" in project.cli("pending").err


def test_an_edit_that_only_if_forbids_leaves_the_request_open(project):
    tools = {"pay": tool("pay", only_if="args.amount <= inputs.limit")}
    paused = project.run(flow({"a": pay("ann")}, tools, inputs={"limit": "integer"}), {"limit": 5})
    with pytest.raises(runner.InvalidError, match="called only if"):
        runner.approve(paused.pending[0].id, args={"to": "ann", "amount": 6})
    assert approve(paused, args={"to": "ann", "amount": 5}).output == "paid ann 5"


def test_an_edit_that_only_the_run_can_test_is_asked_about_again(project, monkeypatch):
    monkeypatch.setenv("BLOCKED", "eve")
    paused = project.run(flow({"a": pay("ann")}, {"pay": tool("pay", only_if="args.to != env.BLOCKED")}))
    again = approve(paused, args={"to": "eve"})
    assert ("cannot be used" in again.pending[0].warning, project.effects) == (True, [])
    assert approve(again).output == "paid ann 1"


def test_nodes_that_still_wait_add_no_events_when_another_is_decided(project):
    paused = project.run({"nodes": {"all": each(list(range(20)), {"q": {"ask": "{{ item }}?"}})}})
    before = len(project.events())
    assert len(approve(paused, 7).pending) == 19
    added = [(event["event"], event.get("path")) for event in project.events()[before:] if "node." in event["event"]]
    inner = [("node.started", "all[7]/q"), ("node.finished", "all[7]/q")]
    assert added == [("node.started", "all"), *inner, ("node.finished", "all")]
