"""Tests that need a real process: signals, streams, imports and concurrent commands."""

import signal
import subprocess
import sys
import threading
import time

import pytest

import runner
from tests.cli.command import cli
from tests.control.shop import ALLOW, each, flow, pay, waiting
from tests.models.providers import HANG_UP
from tests.project import said

SLOW = {"tool": "pay", "args": {"to": "ann", "seconds": 60}}


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(("how", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_a_stopped_run_repeats_only_the_model_call_in_flight_and_its_write_is_in_doubt(project, model, how, code):
    release = threading.Event()
    model.says("quick", lambda seen: release.wait(60) and HANG_UP)
    fan = each("[0, 1]", {"b": SLOW | {"if": "item == 0"}, "c": {"prompt": "slow"}})
    project.write("flow.yaml", flow({"a": {"prompt": "a"}, "fan": fan}, approvals=ALLOW))
    process = project.start("run", "flow.yaml", "--json")
    until(lambda: project.effects and len(model.requests) == 2)
    assert cli("runs", "--json").json[0]["status"] == "running"
    assert (cli("resume", "last").code, cli("prune", "--older-than", "0s", "--unfinished", "--json").json["runs"]) == (
        2,
        [],
    )
    process.send_signal(how)
    ended = project.finish(process)
    release.set()
    assert ended.code == code and (code < 0 or ended.json["status"] == "interrupted")
    assert cli("runs", "--json").json[0]["status"] == "interrupted"
    assert "may or may not have happened" in cli("show", "last").out
    assert "fan[0]/b: this call of `pay` may or may not have happened" in cli("pending").out
    assert "may or may not have happened" in cli("show", "last").out
    model.answers(said)
    result = runner.resume("last")
    assert waiting(result) == [("in_doubt", "fan[0]/b")]
    assert runner.resume(runner.approve(result.pending[0].id, value="paid")).output == ["slow", "slow"]
    assert ([said(body) for body in model.requests].count("a"), project.effects) == (1, ["pay ann 1"])


def test_of_concurrent_approvals_one_wins_and_each_approved_write_runs_once(project):
    ann, bob = project.run(flow({"fan": each("['ann', 'bob']", {"a": pay("{{ item }}")})})).pending
    approvers = [project.start("approve", item.id) for item in (ann, ann, bob)]
    codes = [project.finish(process).code for process in approvers]
    assert codes[:2].count(2) == 1 and codes[2] in (0, 3)
    assert (cli("runs", "--json").json[0]["status"], sorted(project.effects)) == ("done", ["pay ann 1", "pay bob 1"])


def test_many_processes_start_one_journal_together(project):
    project.write("flow.yaml", flow({"fan": each("range(10) | list", {"a": pay("ann")})}, approvals=ALLOW))
    assert [project.finish(process).code for process in [project.start("run", "flow.yaml") for _ in range(4)]] == [
        0
    ] * 4
    assert [run["usage"]["tool_calls"] for run in cli("runs", "--json").json] == [10] * 4


def test_what_a_tool_prints_is_masked_and_kept_off_standard_output(project):
    project.write(
        "noisy.py",
        """
        import atexit, os, sys
        print("on import")
        atexit.register(print, "at exit", os.environ["MY_TOKEN"])

        def talk():
            for letter in os.environ["MY_TOKEN"]:
                print(letter, end="", flush=True)
            os.system("echo child $MY_TOKEN; echo $MY_TOKEN >&2")
            os.write(1, b"raw \\xff")
            return "result"
        """,
    )
    project.write("flow.yaml", flow({"a": {"tool": "t"}}, {"t": {"python": "noisy.py:talk", "risk": "safe"}}))
    ended = project.cli("run", "flow.yaml", env={"MY_TOKEN": "t0ps3cr3t-value"})
    assert ended.out == "result\n" and "child [secret:MY_TOKEN]" in ended.err
    assert "t0ps3cr3t" not in ended.err


def test_what_a_tool_prints_appears_between_its_call_and_its_result(project):
    project.write("noisy.py", "import os\ndef talk(): os.write(1, b'line\\n' * 5000); return 'result'")
    nodes = {name: {"tool": "t"} for name in "abc"}
    project.write("flow.yaml", flow(nodes, {"t": {"python": "noisy.py:talk"}}, approvals=ALLOW))
    lines = cli("run", "flow.yaml").err.splitlines()
    results = [number for number, line in enumerate(lines) if "→ result" in line]
    assert [lines[:number].count("line") for number in results] == [5000, 10000, 15000]


@pytest.mark.parametrize("redirection", ["| true", "> /dev/full", ">&-", "2>&-", "2> /dev/full", "<&-"])
def test_a_closed_or_full_stream_neither_stops_a_run_nor_shows_a_traceback(project, redirection):
    project.write("flow.yaml", flow({"a": pay("ann"), "b": pay("bob")}, approvals=ALLOW))
    ended = subprocess.run(
        ["sh", "-c", f'"$0" -m runner run flow.yaml {redirection}', sys.executable], capture_output=True
    )
    assert b"Traceback" not in ended.stderr and b"Exception" not in ended.stderr
    assert project.effects == ["pay ann 1", "pay bob 1"]


def test_any_locale_works(project):
    project.write("흐름.yaml", {"inputs": {"x": "string"}, "nodes": {"a": {"value": "{{ inputs.x }}"}}})
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": "ascii"}
    assert project.cli("run", "흐름.yaml", "-i", "x=비", env=env).out == "비\n"


@pytest.mark.parametrize("words", ["--help", "validate flow.yaml"])
def test_help_and_validate_load_no_model_library_and_no_user_code(project, words):
    project.write("mine.py", "open('effects.txt', 'w').write('ran')\ndef f(): ...")
    models = {"default": "anthropic/claude-haiku-4-5", "small": "local/some/model"}
    nodes = {"a": {"prompt": "a", "tools": ["f"]}, "b": {"prompt": "b", "model": "small"}}
    project.write("flow.yaml", flow(nodes, {"f": {"python": "mine.py:f"}}, models=models, budget={"usd": 1}))
    ended = project.cli(*words.split(), env={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in ended.err.splitlines()}
    assert "runner" in loaded and not loaded & {"litellm", "torch", "transformers", "llguidance"}
    assert not loaded & {"logging", "structlog"}
    assert (ended.code, project.effects, (project.folder / ".runner").exists()) == (0, [], False)
