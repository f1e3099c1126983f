import json
import signal
import tempfile
import threading

import pytest

from tests.cli.command import cli
from tests.models.providers import anthropic, completion, gemini, openai, plain
from tests.project import KEY

PROMPT = {"a": {"prompt": "a"}}
ALL_WORK = dict.fromkeys(["key", "text", "stream", "typed reply", "tool call", "second turn"], "ok")


def answer_well(body, reply=openai):
    text = json.dumps(body)
    if "17 degrees" in text:
        return reply("It is 17.")
    if "get_temperature" in text:
        return reply("", [("get_temperature", {"city": "Oslo"})])
    return reply('{"name": "cat", "legs": 4}' if "legs" in text else "Hello, Ada.")


def refuse(message, status=400):
    return plain({"error": {"message": message}}, status)


def check_live(project, models, *words):
    project.write("flow.yaml", {"models": models, "nodes": PROMPT})
    return cli("doctor", "flow.yaml", "--live", "--json", *words)


def by_check(finished, field="status", name=""):
    return {found["check"]: found[field] for found in finished.json["checks"] if name in found["subject"]}


@pytest.mark.parametrize(
    ("name", "reply"),
    [("openai/fake", openai), ("anthropic/claude-haiku-4-5", anthropic), ("gemini/gemini-3.5-flash-lite", gemini)],
)
def test_a_working_model_passes_in_seven_calls(project, model, name, reply):
    model.answers(lambda body: answer_well(body, reply))
    finished = check_live(project, {"default": {"name": name, "base_url": model.server.url, "api_key": KEY}})
    assert (finished.code, by_check(finished)) == (0, ALL_WORK)
    assert len(model.requests) == finished.json["usage"]["model_calls"] == 7


def test_it_prints_the_cost_and_leaves_no_journal(project, model, monkeypatch):
    temporary = project.folder / "temporary"
    temporary.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    model.answers(answer_well)
    spec = {"temperature": 0.25, "price": {"input": 100, "output": 100, "cached": 100}}
    project.write("flow.yaml", {"models": {"default": spec}, "nodes": PROMPT})
    finished = cli("doctor", "flow.yaml", "--live")
    assert finished.code == 0 and "Used 7 model calls, 1 tool call, 210 + 49 tokens, $0.0259" in finished.out
    assert {body["temperature"] for body in model.requests} == {0.25}
    assert [bool(body.get("stream")) for body in model.requests] == [False, True] + [False] * 5
    assert (list(temporary.iterdir()), (project.folder / ".runner").exists()) == ([], False)


def test_a_fallback_neither_hides_a_failure_nor_is_hidden_by_it(project, model):
    model.answers(lambda body: refuse(f"bad key {KEY}", 401) if body["model"] == "main" else answer_well(body))
    models = {
        "default": {"name": "openai/main", "fallback": ["spare", "same"]},
        "spare": "openai/spare",
        "same": "openai/spare",
    }
    finished = check_live(project, models)
    assert finished.code == 1 and KEY not in finished.out + finished.err
    assert by_check(finished, name="openai/main") == {"key": "ok", "text": "failed", "other calls": "skipped"}
    assert by_check(finished, "message", "openai/main")["text"].endswith("check OPENAI_API_KEY")
    assert by_check(finished, name="openai/spare") == ALL_WORK
    assert [body["model"] for body in model.requests] == ["main"] + ["spare"] * 7


@pytest.mark.parametrize(
    ("trigger", "reply", "check", "status", "fix"),
    [
        ('"stream": true', refuse("no streams"), "stream", "failed", "check the model's name and settings"),
        ("legs", "A cat has four.", "typed reply", "failed", "use a stronger model"),
        ("get_temperature", "It is cold.", "tool call", "failed", "use a model that supports tools"),
        ("17 degrees", refuse("bad role"), "tool call", "failed", "check the model's name and settings"),
        ("17 degrees", "It is cold.", "tool call", "warning", "use a stronger model"),
        ("What is my name", refuse("bad turn"), "second turn", "failed", "check the model's name and settings"),
        ("What is my name", "Bob", "second turn", "warning", "use a stronger model"),
        ('"stream": true', plain(completion({"content": "Hi."})), "stream", "note", "one piece"),
    ],
)
def test_each_problem_is_found_alone_and_has_a_fix(project, model, trigger, reply, check, status, fix):
    model.answers(lambda body: reply if trigger in json.dumps(body) else answer_well(body))
    finished = check_live(project, {})
    assert (finished.code, by_check(finished)) == (int(status == "failed"), ALL_WORK | {check: status})
    message = by_check(finished, "message")[check]
    assert fix in message and not message.startswith("node")


def test_the_budget_stops_a_costly_model_until_it_is_raised(project, model):
    model.answers(answer_well)
    models = {"default": {"price": {"input": 20_000, "output": 0}}}
    finished = check_live(project, models)
    assert (finished.code, model.requests) == (1, [])
    assert "--budget usd=MORE" in by_check(finished, "message")["text"]
    assert check_live(project, models, "--budget", "usd=100").code == 0


def test_keys_of_the_same_alias_in_two_files_stay_masked(project, model):
    model.answers(lambda body: lambda seen: refuse(seen.headers["Authorization"], 401))
    project.write("inner.yaml", {"models": {"default": {"api_key": "inner-secret"}}, "nodes": PROMPT})
    nodes = PROMPT | {"b": {"workflow": "inner.yaml"}}
    project.write("flow.yaml", {"models": {"default": {"api_key": "outer-secret"}}, "nodes": nodes})
    for words in ([], ["--json"]):
        finished = project.cli("doctor", "flow.yaml", "--live", *words)
        assert finished.out.count("Bearer [secret:") == 2 and "-secret" not in finished.out


def test_ctrl_c_stops_it_and_deletes_the_journal(project, model):
    temporary = project.folder / "temporary"
    temporary.mkdir()
    was_called = threading.Event()
    model.answers(lambda body: was_called.set() or "Hello.", delay=lambda body: 20)
    process = project.start("doctor", "--live", env={"TMPDIR": str(temporary)})
    assert was_called.wait(60)
    process.send_signal(signal.SIGINT)
    assert (project.finish(process).code, list(temporary.iterdir())) == (130, [])
