import pytest

from tests.cli.command import cli
from tests.control.shop import AGENT, STOP, each, flow, pay, tool
from tests.project import calls
from tests.tools.kinds import wait_until


def paused(project, workflow):
    return project.run(workflow).pending[0].id


def test_a_pause_prints_the_command_that_answers_it(project):
    project.write("flow.yaml", flow({"a": pay("ann")}))
    err = cli("run", "flow.yaml", "--quiet").err
    assert '  to: "ann"\n  amount: 1 (its default)\n' in err
    (item,) = cli("pending", "--json").json
    assert item.items() >= {"kind": "tool", "node": "a", "tool": "pay", "args": {"to": "ann"}, "risk": "write"}.items()
    assert all(f"runner approve {item['id']}" in text for text in (err, cli("pending").out, cli("show", "last").out))
    assert (cli("approve", item["id"]).out, cli("pending", "--json").json) == ("paid ann 1\n", [])


def test_no_resume_only_records_and_a_decision_is_made_once(project):
    id = paused(project, flow({"a": pay("ann")}))
    assert (cli("approve", id, "--no-resume").code, project.effects) == (0, [])
    assert (cli("deny", id).code, cli("approve", id).code, project.effects) == (2, 2, [])
    assert (cli("resume", "last").out, cli("resume", "last").out) == ("paid ann 1\n",) * 2
    assert len(project.events("approval.decided")) == len(project.effects) == 1


@pytest.mark.parametrize(
    "words", [["--args", "{"], ["--args", "null"], ["--args", "[]"], ["--args", ""], ["--value", "1"], ["--log", "."]]
)
def test_a_bad_decision_records_nothing(project, words):
    assert cli("approve", paused(project, flow({"a": pay("ann")})), *words).code == 2
    assert project.events("approval.decided") == []


@pytest.mark.parametrize(("verb", "exit_code"), [("approve", 0), ("deny", 1)])
def test_a_decision_still_applies_if_the_run_cannot_continue(project, verb, exit_code):
    id = paused(project, workflow := flow({"a": pay("ann")}))
    project.write("flow.yaml", "nodes: {a: {promt: x}}")
    ended, run = cli(verb, id, "--json"), id.partition("-")[0]
    assert (ended.code, ended.json["run"], ended.json["status"], ended.json["pending"]) == (1, run, "paused", [])
    assert "promt" in ended.json["error"] and "is recorded" in ended.err and f"runner resume {run}" in ended.err
    project.write("flow.yaml", workflow)
    assert cli("resume", run).code == exit_code


@pytest.mark.parametrize("how", [[], ["--no-resume"]])
def test_a_run_that_is_still_running_picks_up_the_decision_itself(project, how):
    slow = {"tool": "look", "args": {"item": "x", "seconds": 60}}
    project.write("flow.yaml", flow({"fan": each("[0, 1]", {"s": slow | {"if": "item"}, "a": pay("ann")})}))
    project.start("run", "flow.yaml")
    items = wait_until(lambda: cli("pending", "--json").json)
    ended = cli("approve", items[0]["id"], "--json", *how)
    assert ended.code == 0 and "runner resume" not in ended.err, ended.err
    assert ended.json["status"] == "running"


@pytest.mark.parametrize(
    ("nodes", "final"),
    [
        ({"a": pay("ann")}, True),
        ({"fan": each("[1]", {"q": {"ask": "On?"}})}, True),
        ({"q": {"ask": "On?", "on_error": "continue"}} | STOP, False),
        ({"a": {"tool": "send"}}, False),
    ],
)
def test_a_failure_says_whether_a_denial_is_final(project, nodes, final):
    tools = {"send": {"command": ["sh", "-c", "kill -9 $$"], "approval": "allow"}}
    denied = cli("deny", paused(project, flow(nodes, tools)), "--note", "not today")
    assert (denied.code, "denial is final" in denied.err, "Fix the error" in denied.err) == (1, final, not final)
    assert ("denial is final" in cli("resume", "last").err) == final


@pytest.mark.parametrize(
    ("form", "typed", "value"),
    [
        ({"returns": "string"}, "42", "42"),
        ({"returns": "integer"}, "42", 42),
        ({"returns": "any"}, "[1]", [1]),
        ({"returns": {"n": "integer", "m": {"type": "string", "default": "x"}}}, '{"n": 1}', {"n": 1, "m": "x"}),
        ({"choices": ["1", "true"]}, "true", "true"),
        ({"choices": [1, 2]}, "2", 2),
        ({"choices": ["all", "1", 2]}, "2", 2),
        ({"choices": ["all", "1", 2]}, "1", "1"),
    ],
)
def test_a_value_is_read_as_the_declared_type(project, form, typed, value):
    id = paused(project, {"nodes": {"q": {"ask": "Which?", **form}}})
    assert cli("approve", id, "--value", typed, "--json").json["output"] == value


@pytest.mark.parametrize(("typed", "value"), [('{"id": 7}', {"id": 7}), ("sent", "sent")])
def test_the_result_of_a_write_in_doubt_is_json_or_else_text(project, typed, value):
    tools = {"send": {"command": ["sh", "-c", "kill -9 $$"], "approval": "allow"}}
    id = paused(project, flow({"a": {"tool": "send"}}, tools))
    assert "may or may not" in cli("pending").out
    assert cli("approve", id, "--value", typed, "--json").json["output"] == value


@pytest.mark.parametrize("view", ["show", "logs"])
def test_the_audit_trail_says_why_who_each_attempt_and_the_result(project, model, view):
    model.says(calls(("look", {"to": "x"}), ("pay", {"to": "ann"}), text="She is owed."), "ok")
    id = paused(project, flow(AGENT, {"look": tool("crash", "read", retry={"attempts": 2, "wait": 0})}))
    cli("approve", id, "--args", '{"to": "bob"}', "--note", "wrong name")
    out, by = cli(view, "last").out, project.events("approval.decided")[0]["by"]
    assert [
        word for word in ("She is owed.", f"by {by}", "wrong name", "ann", "attempt 2", "paid bob") if word not in out
    ] == []


@pytest.mark.parametrize("words", ["run flow.yaml", "pending", "show last", "logs last", "runs"])
def test_no_view_passes_control_characters_on(project, model, words):
    odd = "a\x1b[2J\r\x9b\u202e[red]"
    model.answers(lambda body: calls((odd, {}), ("look", {"item": odd}), ("pay", {"to": odd}), text=odd))
    project.run(flow(AGENT))
    shown = cli(*words.split())
    assert not set(shown.out + shown.err) & set("\x1b\r\x9b\u202e")
