import json
import os
import shlex
import sys

import pytest

from tests.cli.command import cli
from tests.control.shop import AGENT, flow, pay
from tests.models.providers import plain
from tests.project import calls

USAGE = {"model_calls", "tool_calls", "input_tokens", "output_tokens", "usd", "seconds"}
CP949 = os.fsdecode("안녕".encode("cp949"))


def echoing(project, kind):
    project.write("flow.yaml", {"inputs": {"x": kind}, "nodes": {"a": {"value": "{{ inputs.x }}"}}})


@pytest.mark.parametrize(
    ("node", "status", "code", "out"),
    [
        ({"value": "비\n\nrain"}, "done", 0, "비\n\nrain\n"),
        ({"value": "line\n"}, "done", 0, "line\n"),
        ({"value": None}, "done", 0, "null\n"),
        ({"value": False}, "done", 0, "false\n"),
        ({"fail": "no"}, "failed", 1, ""),
        ({"promt": "x"}, "invalid", 2, ""),
        ({"ask": "On?"}, "paused", 3, ""),
        ({"prompt": "x"}, "limit", 4, ""),
    ],
)
def test_each_status_has_its_exit_code_and_its_json(project, node, status, code, out):
    project.write("flow.yaml", {"nodes": {"a": node}, "budget": {"model_calls": 0}})
    text, data = cli("run", "flow.yaml"), cli("run", "flow.yaml", "--json")
    assert (text.code, text.out, data.code, data.json["status"]) == (code, out, code, status)
    assert data.json.keys() >= {"run", "output", "error", "pending"} and data.json["usage"].keys() == USAGE
    assert isinstance(data.json["error"], str) == (code in (1, 2, 4))
    if status != "invalid":
        assert cli("resume", data.json["run"][:6]).code == code
        assert [run["status"] for run in cli("runs", "--json").json] == [status] * 2
        assert all(cli(view, "last", *how).code == 0 for view in ("show", "logs") for how in ([], ["--json"]))


def test_quiet_prints_only_the_result_of_a_successful_run(project, model):
    model.says("hello", "hello")
    project.write("flow.yaml", {"nodes": {"a": {"prompt": "Hi."}}})
    assert vars(cli("run", "flow.yaml", "--quiet")) == {"code": 0, "out": "hello\n", "err": ""}
    err = cli("run", "flow.yaml").err
    assert "done: 1 model call, 30 + 7 tokens, cost unknown" in err and "\x1b" not in err


@pytest.mark.parametrize(
    ("kind", "typed", "value"),
    [
        ("string", "007", "007"),
        ("string", "true", "true"),
        ("string", '"a=b"', '"a=b"'),
        ("string", "", ""),
        ("string", "{{ 1 + 1 }}", "{{ 1 + 1 }}"),
        ("string", "@@ann", "@ann"),
        ("string", "@note.txt", "비\nrain"),
        ("string", "@-", "12"),
        ("integer", "@-", 12),
        ("integer", "-3", -3),
        ("number", "1e3", 1000),
        ("boolean", "False", False),
        ("string[]", '["a"]', ["a"]),
        ("object", '{"a": null}', {"a": None}),
        ("any", "[1]", [1]),
        ("any", "rain", "rain"),
    ],
)
def test_an_input_is_read_as_its_type(project, kind, typed, value):
    echoing(project, kind)
    (project.folder / "note.txt").write_bytes("비\r\nrain".encode("utf-16"))
    assert cli("run", "flow.yaml", "-i", f"x={typed}", "--json", stdin=b"12").json["output"] == value


@pytest.mark.parametrize(("name", "text"), [("in.json", '{"x": "no"}'), ("in.yaml", "x: no")])
def test_inputs_come_from_a_file_and_options_win(project, name, text):
    echoing(project, "string")
    project.write(name, text)
    assert cli("run", "flow.yaml", "--inputs", name).out == "no\n"
    assert cli("run", "flow.yaml", "--inputs", name, "-i", "x=yes").out == "yes\n"


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        ("run", "FILE"),
        ("rnu", "`run`"),
        ("run nowhere.yaml", "nowhere.yaml"),
        ("run .", "."),
        ("run flow.yaml --bugdet usd=1", "--budget"),
        ("run flow.yaml -i x", "="),
        ("run flow.yaml -i y=1", "`y`"),
        ("run flow.yaml -i x=1.5", "x"),
        ("run flow.yaml -i x=NaN", "x"),
        ("run flow.yaml -i x=1 -i x=2", "twice"),
        ("run flow.yaml -i x=@nowhere", "nowhere"),
        ("run flow.yaml -i x=@.", "."),
        ("run flow.yaml -i x=@" + "n" * 300, "nnn"),
        ("run flow.yaml -i x=@-", "standard input"),
        ("run flow.yaml --inputs nowhere.json", "nowhere.json"),
        ("run flow.yaml --inputs shop.py", "shop.py"),
        ("run flow.yaml --budget cost=1", "usd"),
        ("run flow.yaml --budget usd=-1", "usd"),
        ("run flow.yaml --budget usd=nan", "usd"),
        ("run flow.yaml --budget tokens=1.5", "whole"),
        ("run flow.yaml --budget time=soon", "time"),
        ("run flow.yaml --approve all", "write"),
        ("run flow.yaml --model judge=openai/x", "judge"),
        ("run flow.yaml --model ''", "name"),
        ("run flow.yaml --reuse abc", "abc"),
        ("run flow.yaml --thread ''", "thread"),
        ("run flow.yaml --log nowhere/log", "nowhere/log"),
        ("resume last", "no run"),
        ("show %", "%"),
        ("logs ''", "no run"),
        ("approve abc-1", "pending"),
        ("deny ''", "pending"),
        ("thread nobody", "nobody"),
        ("prune --older-than soon", "--older-than"),
        ("prune --older-than 30", "`30d`"),
        ("prune --older-than 6m", "`30d`"),
        ("prune --older-than -1d", "`30d`"),
        ("runs -n 0", "0"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_is_named_and_costs_nothing(project, model, words, hint):
    project.write("flow.yaml", {"inputs": {"x": {"type": "integer", "default": 1}}, "nodes": {"a": {"prompt": "Hi."}}})
    text, data = (cli(*shlex.split(words), *how, stdin=b"\xff\xff") for how in ([], ["--json"]))
    assert (text.code, text.out, data.code, data.json["status"]) == (2, "", 2, "invalid")
    assert hint in data.json["error"] and data.json["error"] in text.err
    assert (model.requests, cli("runs", "--json").json) == ([], [])


@pytest.mark.parametrize(
    "words",
    [
        "run flow.yaml -i x=%",
        "run flow.yaml -i x=@@%",
        'run flow.yaml -i x={"%":1}',
        "run flow.yaml -i %=1",
        "run flow.yaml --thread %",
        "run flow.yaml --model %",
        "batch flow.yaml rows.csv --out out.csv -i x=%",
        "eval suite.yaml --seed %",
        "approve a-1 --value %",
        "approve a-1 --args %",
        "deny a-1 --note %",
    ],
)
def test_an_argument_that_is_not_utf8_is_rejected(project, words):
    echoing(project, {"type": "any", "default": ""})
    ended = cli(*words.replace("%", CP949).split())
    assert (ended.code, "not UTF-8" in ended.err, cli("runs", "--json").json) == (2, True, [])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
@pytest.mark.parametrize(("kind", "typed"), [("string", "@%"), ("file", "%"), ("file[]", '["%"]')])
def test_the_name_of_a_file_may_be_any_bytes(project, kind, typed):
    echoing(project, kind)
    project.write(CP949, "%PDF")
    (project.folder / "flow.yaml").rename(workflow := f"{CP949}.yaml")
    assert cli("run", workflow, "-i", "x=" + typed.replace("%", CP949), "--log", f"{CP949}.log").code == 0


def test_prune_says_whether_it_was_a_dry_run(project):
    run = project.run({"nodes": {"a": {"value": 1}}}).run
    answers = [cli("prune", "--older-than", "0s", "--json", *how).json for how in (["--dry-run"], [], [])]
    assert answers == [{"runs": runs, "dry_run": dry} for runs, dry in (([run], True), ([run], False), ([], False))]


def test_model_sets_one_alias_or_all(project, model):
    model.answers(lambda body: body["model"])
    nodes = {"a": {"prompt": "a"}, "b": {"prompt": "b", "model": "judge"}}
    project.write("flow.yaml", {"models": {"judge": "openai/own"}, "nodes": nodes, "output": "{{ a }} {{ b }}"})
    assert cli("run", "flow.yaml", "--model", "openai/all").out == "all all\n"
    assert cli("run", "flow.yaml", "--model", "judge=openai/one").out == "fake one\n"
    assert cli("run", "flow.yaml", "--model", "judge=openai/one", "--model", "openai/all").out == "all one\n"


def test_a_mock_passes_gates_calls_nothing_and_is_marked(project, model):
    project.write("flow.yaml", flow({"q": {"ask": "On?"}, "a": pay("ann")} | AGENT, budget={"usd": 1}))
    result = cli("run", "flow.yaml", "--mock", "--json").json
    assert (result["status"], result["mock"], model.requests, project.effects) == ("done", True, [], [])
    assert "mock" in cli("runs").out


def test_the_log_has_every_event_with_its_fields(project, model):
    model.says(plain("busy", 429), calls(("pay", {"to": "ann"}), text="Owed."), "ok")
    project.write("flow.yaml", flow(AGENT, models={"default": {"name": "openai/fake", "retry": {"wait": 0}}}))
    (item,) = cli("run", "flow.yaml", "--log", "log", "--json").json["pending"]
    cli("approve", item["id"], "--log", "log")
    logged = [json.loads(line) for line in (project.folder / "log").read_text().splitlines()]
    events = [json.loads(line) for line in cli("logs", "last", "--json").out.splitlines()]
    fields = {
        "run.finished": "status",
        "node.finished": "node path status",
        "model.called": "node path model attempt",
        "model.failed": "node path model attempt error",
        "model.replied": "node path model attempt reply input_tokens output_tokens usd seconds",
        "tool.called": "node path tool args risk reason attempt",
        "tool.returned": "node path tool args risk reason attempt result seconds",
        "approval.requested": "node path id",
        "approval.decided": "node path id decision by note args args_before",
    }
    assert {event["event"] for event in events} >= {"run.started", "node.started", *fields}
    assert all(e.keys() >= {"time", "run", *fields.get(e["event"], "").split()} for e in events)
    assert logged == events


@pytest.mark.parametrize("name", ["flow.yaml", "rows.jsonl"])
def test_the_log_is_not_appended_to_a_file_that_is_not_a_log(project, name):
    project.run({"nodes": {"a": {"value": 1}}})
    project.write("rows.jsonl", '{"time": "noon", "text": "rain"}\n')
    path = project.folder / name
    before, ended = path.read_bytes(), cli("run", "flow.yaml", "--log", name)
    assert (ended.code, "new file" in ended.err, path.read_bytes() == before) == (2, True, True)


def test_the_log_may_be_an_empty_file_or_standard_error(project):
    project.write("flow.yaml", {"nodes": {"a": {"value": 1}}})
    log = project.write("log", "")
    assert cli("run", "flow.yaml", "--log", log).code == 0 and "run.finished" in log.read_text()
    with (errors := project.write("errors", "earlier words\n")).open("a") as file:
        assert project.start("run", "flow.yaml", "--log", "/dev/stderr", stderr=file).wait(90) == 0
    assert "run.finished" in errors.read_text()


def test_show_has_its_documented_fields(project):
    project.run(flow({"a": pay("ann")}), approve="write")
    shown = cli("show", "last", "--json").json
    assert shown.keys() - cli("runs", "--json").json[0].keys() == {"inputs", "nodes", "calls"}
    assert [(node["event"], node["path"]) for node in shown["nodes"]] == [("node.finished", "a")]
    kinds = ["approval.requested", "approval.decided", "tool.called", "tool.returned"]
    assert [call["event"] for call in shown["calls"]] == kinds
