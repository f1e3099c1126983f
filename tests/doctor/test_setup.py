import sys

import pytest

from tests.cli.command import cli
from tests.project import KEY

PROMPT = {"a": {"prompt": "a"}}


def find(finished, check):
    return [(found["status"], found["message"]) for found in finished.json["checks"] if found["check"] == check]


def test_it_names_the_key_and_calls_nothing(project, model):
    finished = cli("doctor")
    assert finished.code == 0
    assert "openai/fake" in finished.out and "OPENAI_API_KEY is set" in finished.out and "sandbox" in finished.out
    assert KEY not in finished.out + finished.err
    assert (model.requests, (project.folder / ".runner").exists()) == ([], False)


def test_it_covers_fallbacks_and_called_workflows_but_no_unused_model(project, monkeypatch):
    for name in ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GEMINI_API_BASE", "SPARE_KEY"):
        monkeypatch.delenv(name, raising=False)
    project.write("inner.yaml", {"models": {"default": "gemini/gemini-2.5-flash"}, "nodes": PROMPT})
    models = {
        "default": {"fallback": ["spare"]},
        "spare": {"name": "openai/spare", "api_key": "{{ env.SPARE_KEY }}"},
        "unused": "openai/unused",
    }
    project.write("flow.yaml", {"models": models, "nodes": PROMPT | {"b": {"workflow": "inner.yaml"}}})
    finished = cli("doctor", "flow.yaml", "--json")
    assert (finished.code, finished.json["ok"]) == (1, False)
    default, inner = find(finished, "key")
    assert (default[0], inner[0]) == ("ok", "failed") and "set GEMINI_API_KEY" in inner[1]
    assert find(finished, "settings") == [("failed", "it reads `SPARE_KEY` from the environment; set it")]
    assert "gemini-3.5-flash-lite" in find(finished, "retirement")[0][1]
    assert find(finished, "sandbox") == []


def test_a_retiring_model_is_only_a_warning(project):
    finished = cli("doctor", "--model", "openai/gpt-4o-mini", "--json")
    assert (finished.code, find(finished, "retirement")[0][0]) == (0, "warning")


def test_a_model_that_reads_an_input_is_skipped_until_it_is_given(project):
    project.write("flow.yaml", {"inputs": {"m": "string"}, "models": {"default": "{{ inputs.m }}"}, "nodes": PROMPT})
    [(status, message)] = find(cli("doctor", "flow.yaml", "--json"), "settings")
    assert status == "skipped" and "`-i`" in message
    assert "openai/given" in cli("doctor", "flow.yaml", "-i", "m=openai/given").out


def test_it_checks_tools_without_running_them(project, monkeypatch):
    monkeypatch.setenv("RUNNER_SEARCH", "tavily")
    monkeypatch.delenv("TAVILY_API_KEY", raising=False)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    project.write("mine.py", "open('effects.txt', 'w').write('ran')\ndef f(): ...")
    tools = {
        "f": {"python": "mine.py:f"},
        "search": {"builtin": "web_search"},
        "code": {"builtin": "run_python", "with": {"sandbox": "portable"}},
        "rows": {"sql": "select 1", "database": "postgresql:///shop", "risk": "read"},
        "echo": {"command": ["echo", "{{ env.DOCTOR_UNSET }}"]},
    }
    project.write("flow.yaml", {"tools": tools, "nodes": {"a": {"prompt": "a", "tools": list(tools)}}})
    finished = cli("doctor", "flow.yaml", "--json")
    assert (finished.code, project.effects) == (1, [])
    assert "set TAVILY_API_KEY" in find(finished, "search")[0][1]
    assert find(finished, "sandbox") == [("ok", "the portable sandbox works")]
    assert "DOCTOR_UNSET" in find(finished, "variables")[0][1]
    [(status, message)] = find(finished, "extra postgres")
    assert status == "failed" and "`rows`" in message and ".[postgres]" in message


def test_what_is_missing_fails_only_if_it_is_needed(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "llguidance", None)
    monkeypatch.setenv("PATH", "")
    finished = cli("doctor", "--json")
    assert (finished.code, find(finished, "extra local")[0][0], find(finished, "sandbox")[0][0]) == (
        0,
        "note",
        "warning",
    )
    assert find(cli("doctor", "--model", "local/some/model", "--json"), "libraries")[0][0] == "failed"
    monkeypatch.delenv("RUNNER_MODEL")
    assert "no model is set" in find(cli("doctor", "--json"), "settings")[0][1]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("missing.yaml", "missing.yaml"),
        ("--model judge=openai/x", "no model alias `judge`"),
        ("--budget dollars=1", "not a kind of budget"),
        ("-i a=b", "name its file"),
    ],
)
def test_invalid_arguments_are_named(project, words, cause):
    finished = cli("doctor", *words.split())
    assert finished.code == 2 and cause in finished.err
