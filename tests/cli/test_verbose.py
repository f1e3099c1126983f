"""The diagnostic log: `--verbose` and `RUNNER_LOG_LEVEL`."""

import json
import logging
import re
from datetime import datetime

import pytest

from runner import log
from runner.cli import log_setup
from runner.cli.help_text import COMMANDS
from runner.secrets import SECRETS
from tests.cli.command import cli
from tests.cli.test_terminal import Terminal
from tests.control.shop import AGENT, flow, pay, tool
from tests.models.providers import plain
from tests.project import KEY, calls, said

VALUE = {"nodes": {"a": {"value": "result"}}}
CRASH = flow({"a": {"tool": "crash", "args": {"to": "ann"}}}, {"crash": tool("crash", "read", retry={"attempts": 1})})
COLOR = re.compile(r"\x1b\[[\d;]*m")


def records(finished, event=None):
    parsed = [json.loads(line) for line in finished.err.splitlines() if line.startswith("{")]
    return [record for record in parsed if event in (None, record["event"])]


def test_retries_fallbacks_and_tool_calls_are_logged_with_their_run_node_and_attempt(project, model):
    model.says(plain("busy", 429), plain("busy", 429), calls(("look", {"item": "x"})), "ok", "ok")
    default = {"name": "openai/a", "retry": {"attempts": 2, "wait": 0}, "fallback": "b"}
    project.write("flow.yaml", flow(AGENT, models={"default": default, "b": "openai/b"}))
    finished = cli("run", "flow.yaml", "--verbose", "--json")
    requests = [(record["model"], record["attempt"]) for record in records(finished, "model request")]
    assert requests[:3] == [("openai/a", 1), ("openai/a", 2), ("openai/b", 1)]
    for event in ("model request", "model request failed", "waiting to retry", "model fallback", "tool call"):
        assert {(record["run"], record["node"]) for record in records(finished, event)} == {
            (finished.json["run"], "agent")
        }
    assert [record["attempt"] for record in records(finished, "waiting to retry")] == [1]
    assert [(record["tool"], record["attempt"]) for record in records(finished, "tool call")] == [("look", 1)]


def test_parallel_nodes_keep_their_own_fields(project, model):
    model.answers(said, delay=lambda body: 0.3 if said(body) == "a" else 0.1)
    nodes = {name: {"prompt": name, "model": name} for name in "ab"}
    project.write("flow.yaml", {"models": {"a": "openai/a", "b": "openai/b"}, "nodes": nodes})
    finished = cli("run", "flow.yaml", "-v")
    assert model.most_at_once == 2
    for event in ("model request", "model reply"):
        fields = sorted((record["node"], record["model"]) for record in records(finished, event))
        assert fields == [("a", "openai/a"), ("b", "openai/b")]
    assert "node" not in records(finished, "run finished")[0]


def test_a_python_tool_shows_its_traceback_only_with_verbose(project):
    project.write("flow.yaml", CRASH)
    (failure,) = records(cli("run", "flow.yaml", "--verbose"), "tool failed")
    assert 'raise RuntimeError("the till is broken")' in failure["exception"]
    assert "Traceback" not in cli("run", "flow.yaml").err


def test_an_error_that_ends_a_command_shows_its_cause_only_with_verbose(project):
    words = ("approve", "a-1", "--args", "{")
    verbose = cli(*words, "--verbose")
    (failure,) = records(verbose, "command failed")
    assert "JSONDecodeError" in failure["exception"] and "direct cause" in failure["exception"]
    normal = cli(*words)
    assert (verbose.code, normal.code) == (2, 2)
    assert "Traceback" not in normal.err and verbose.err.endswith(normal.err)


def test_secrets_in_a_prompt_an_error_and_a_traceback_are_masked(project, model):
    project.write("leaky.py", f"def leak():\n    raise RuntimeError('{KEY}')")
    model.says(plain(f"bad key {KEY}", 500), calls(("leak", {})), "ok")
    nodes = {"a": {"prompt": f"Use {KEY}.", "tools": ["leak"]}}
    models = {"default": {"name": "openai/fake", "retry": {"wait": 0}}}
    project.write("flow.yaml", flow(nodes, {"leak": {"python": "leaky.py:leak", "risk": "read"}}, models=models))
    finished = cli("run", "flow.yaml", "--verbose")
    assert finished.code == 0 and KEY not in finished.err
    assert "[secret:OPENAI_API_KEY]" in records(finished, "model request failed")[0]["error"]
    assert "raise RuntimeError('[secret:OPENAI_API_KEY]')" in records(finished, "tool failed")[0]["exception"]


@pytest.mark.parametrize("formatter", [log_setup._JsonFormatter, log_setup._ConsoleFormatter])
def test_any_object_is_masked_and_control_characters_are_escaped(project, formatter):
    SECRETS.refresh()
    odd = "a\x1b[2J\r\x9b\u202e"
    fields = {"event": odd, "text": odd, "object": ValueError(KEY), "exception": f"first\n{odd}"}
    for record in ({"fields": fields}, {"msg": odd + KEY}):
        line = COLOR.sub("", formatter().format(logging.makeLogRecord(record | {"levelname": "DEBUG"})))
        assert KEY not in line and not set(line) & set("\x1b\r\x9b\u202e")


def test_every_line_is_json_and_standard_output_is_unchanged(project):
    project.write("flow.yaml", flow({"a": {"tool": "look", "args": {"item": "x"}}}))
    finished = cli("run", "flow.yaml", "--verbose", "--quiet")
    assert finished.out == cli("run", "flow.yaml").out == "found x\n"
    lines = [json.loads(line) for line in finished.err.splitlines()]
    assert {tuple(line)[:3] for line in lines} == {("timestamp", "level", "event")}
    assert {line["level"] for line in lines} == {"debug", "info"}
    assert all(datetime.fromisoformat(line["timestamp"]).tzinfo for line in lines)


@pytest.mark.parametrize(
    ("variable", "words", "levels"),
    [
        ("", "run flow.yaml", set()),
        ("", "--verbose run flow.yaml", {"debug", "info"}),
        ("", "-v run flow.yaml -v", {"debug", "info"}),
        ("debug", "run flow.yaml", {"debug", "info"}),
        ("Info", "run flow.yaml", {"info"}),
        ("WARNING", "run flow.yaml", set()),
        ("error", "run flow.yaml -v", {"debug", "info"}),
        ("loud", "run flow.yaml -v", {"debug", "info"}),
    ],
)
def test_the_flag_or_else_the_variable_sets_the_level(project, monkeypatch, variable, words, levels):
    monkeypatch.setenv("RUNNER_LOG_LEVEL", variable)
    project.write("flow.yaml", CRASH)
    assert {record["level"] for record in records(cli(*words.split()))} == levels


def test_an_unknown_level_is_an_error(project, monkeypatch):
    monkeypatch.setenv("RUNNER_LOG_LEVEL", "loud")
    finished = cli("runs")
    assert finished.code == 2 and all(word in finished.err for word in ("RUNNER_LOG_LEVEL", "`loud`", "`debug`"))
    assert cli("runs", "--help").code == 0


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_the_flag_once(name):
    cli(name, "--help")
    assert cli(name, "--help").out.count("--verbose") == 1


@pytest.mark.parametrize("words", ["resume last", "batch flow.yaml rows.csv --out out.csv", "test"])
def test_other_commands_log_their_runs(project, words):
    project.run({"inputs": {"x": {"type": "string", "default": ""}}, "nodes": {"a": {"fail": "no"}}})
    project.write("rows.csv", "x\n1\n")
    project.write("tests.yaml", {"workflow": "flow.yaml", "cases": {"fails": {"expect": {"status": "failed"}}}})
    assert records(cli(*words.split(), "--verbose"), "run finished")


def test_a_call_leaves_the_logging_setup_as_it_was(project, caplog):
    caplog.set_level(logging.DEBUG)
    project.write("flow.yaml", VALUE)
    root_handlers = list(logging.root.handlers)
    assert records(cli("run", "flow.yaml", "--verbose"))
    assert (log.LOGGER.handlers, log.LOGGER.level, log.LOGGER.propagate) == ([], logging.NOTSET, True)
    assert records(cli("run", "flow.yaml")) == []
    assert logging.root.handlers == root_handlers
    assert [record for record in caplog.records if record.name == "runner"] == []


def test_without_the_flag_structlog_is_not_imported_even_if_a_tool_turns_logging_on(project):
    project.write("chatty.py", "import logging\nlogging.basicConfig(level='DEBUG')\ndef f(): return 1")
    project.write("flow.yaml", flow({"a": {"tool": "f"}}, {"f": {"python": "chatty.py:f", "risk": "read"}}))
    finished = project.cli("run", "flow.yaml", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert finished.code == 0 and "runner.log" in finished.err
    assert "structlog" not in finished.err and "run finished" not in finished.err


def test_records_are_printed_after_a_prompt_and_not_during_it(project, monkeypatch):
    with (project.folder / "err").open("w+") as stream:
        monkeypatch.setattr(log_setup, "ERR", stream)
        with log_setup.configure_log("info"), log_setup.defer_log():
            log.info("reconnected")
            assert stream.tell() == 0
        stream.seek(0)
        assert json.load(stream)["event"] == "reconnected"


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_readable_lines_and_no_live_tree(project, no_color):
    workflow = flow({"a": pay("ann")})
    terminal = Terminal(project, workflow, RUNNER_LOG_LEVEL="debug", NO_COLOR=no_color)
    terminal.type("n\n")
    terminal.type("\n", after="(optional): ")
    terminal.read_to_end()
    screen = terminal.screen.decode()
    text = COLOR.sub("", screen)
    assert (text == screen) == bool(no_color)
    assert "\x1b" not in text
    assert re.search(r"\[info *\] run started +run=\w+", text)
    assert "\nTraceback (most recent call last):\r\n" in text
