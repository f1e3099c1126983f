"""`format_1/` is a project as its first format left it. It is never regenerated: every release has to open it."""

import shutil
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest

import runner
from runner.journal.store_factory import open_store
from tests.cli.command import cli
from tests.project import KEY, observed


@pytest.fixture(autouse=True, params=["sqlite", "postgres"])
def format_1(project, request, monkeypatch):
    shutil.copytree(Path(__file__).with_name("format_1"), project.folder, dirs_exist_ok=True)
    if request.param == "postgres":
        monkeypatch.setenv("RUNNER_JOURNAL", url := request.getfixturevalue("postgres_server").new_database())
        with psycopg.connect(url) as db:
            db.execute(Path("journal.sql").read_text(encoding="utf-8"))
    else:
        monkeypatch.delenv("RUNNER_JOURNAL", raising=False)
        (project.folder / ".runner").mkdir()
        (project.folder / "journal.db").rename(project.folder / ".runner" / "journal.db")


def test_its_runs_can_be_read():
    runs = cli("runs", "--json").json
    assert [(run["status"], run["output"]) for run in runs] == [
        ("paused", None),
        ("done", "Noted: [secret:OPENAI_API_KEY]"),
        ("done", "안녕하세요"),
        ("paused", None),
        ("done", ""),
    ]
    assert all(cli(command, run["run"]).code == 0 for run in runs for command in ("show", "logs"))


def test_its_paused_run_goes_on_and_repeats_nothing(project, model):
    model.says("Settled.")
    (item,) = runner.pending()
    assert (item.args, item.reason) == ({"to": "bo", "amount": 50}, "Both are owed.")

    result = runner.resume(runner.approve(item.id))

    assert (result.output, project.effects) == ([7, "failed", "yes", "Settled."], ["pay bo 50"])
    assert [observed(body) for body in model.requests] == [["paid ann 5", "paid bo 50"]]
    assert (result.usage.model_calls, result.usage.tool_calls) == (4, 2)


@pytest.mark.parametrize(("bank", "code", "effects"), [("north", 0, ["north di"]), ("south", 3, [])])
def test_its_batch_goes_on_with_the_approval_that_it_has(project, monkeypatch, bank, code, effects):
    monkeypatch.setenv("BANK", bank)
    assert (cli("batch", "bills.yaml", "bills.csv", "--out", "bills.jsonl").code, project.effects) == (code, effects)


def test_its_thread_goes_on(model):
    model.says("Goodbye.")
    assert runner.run("chat.yaml", {"say": "Bye."}, thread="t1").output == "Goodbye."
    sent = [message["content"] for message in model.requests[0]["messages"]]
    assert sent == ["안녕", "안녕하세요", "Note my key.", f"Noted: {KEY}", "Bye."]


@pytest.mark.parametrize("format_1", ["postgres"], indirect=True)
def test_its_lessons_are_recalled(project):
    workflow = {"name": "errand", "tools": {"recall": {"builtin": "recall"}}, "nodes": {"a": {"tool": "recall"}}}
    assert project.output(workflow) == ["영수증을 먼저 확인한다"]


def read_format():
    with open_store() as store:
        return store._format


@pytest.mark.parametrize("dies", [False, True])
def test_it_becomes_format_2_only_with_a_large_event_and_loses_nothing_in_a_kill(project, dies):
    before = cli("runs", "--json").json
    project.output({"nodes": {"a": {"value": "small"}}})
    assert read_format() == 1

    project.write("flow.yaml", {"nodes": {"a": {"value": "{{ 'large ' * 5000 }}"}}})
    kill = "from runner.journal import postgres, sqlite\n"
    kill += "sqlite.SQLiteStore.put_file = postgres.PostgresStore.put_file = lambda *_: os._exit(9)\n"
    script = f"import os, runner\n{kill * dies}runner.run('flow.yaml')"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == (9 if dies else 0)

    assert (read_format(), cli("runs", "--json").json[2:]) == (2, before)
    assert runner.resume("last").output == "large " * 5000
