"""The journal's file: who can read it, how it grows, and what happens when it cannot be used."""

import itertools
import resource
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import runner
from tests.cli.command import cli
from tests.control.shop import ALLOW, each, flow, pay
from tests.project import calls

pytestmark = pytest.mark.sqlite
JOURNAL = Path(".runner/journal.db")
COMMANDS = ["runs", "pending", "show last", "logs last", "resume last", "thread", "run flow.yaml", "prune"]


def sql(statement):
    with closing(sqlite3.connect(JOURNAL)) as database, database:
        return database.execute(statement).fetchall()


def test_only_its_owner_can_read_it(project, monkeypatch):
    monkeypatch.setenv("RUNNER_HOME", "deep/home")
    project.run({"nodes": {"a": {"value": 1}}})
    assert [Path(name).stat().st_mode & 0o077 for name in ("deep/home", "deep/home/journal.db")] == [0, 0]


def test_looking_creates_nothing(project):
    assert [cli(name, "--json").json for name in ("runs", "pending", "thread")] == [[], [], []]
    assert (cli("prune").code, JOURNAL.parent.exists()) == (0, False)


@pytest.mark.parametrize("shape", ["history", "agent", "thread", "gates"])
def test_it_grows_linearly(project, model, shape):
    def size(turns):
        shutil.rmtree(".runner", ignore_errors=True)
        words = (f"{number} " * 200 for number in itertools.count(100))
        model.answers(lambda body: calls(("look", {"item": next(words)})) if shape == "agent" else next(words))
        chat = {"say": {"prompt": "More.", "history": "chat"}} | ({"q": {"ask": "On?"}} if shape == "gates" else {})
        if shape == "agent":
            project.run(flow({"a": {"prompt": "Go.", "tools": ["look"], "max_steps": turns}}))
        for _ in range(turns * (shape == "thread")):
            project.output({"nodes": chat}, thread="t")
        if shape in ("history", "gates"):
            result = project.run({"nodes": {"a": {"loop": {"max": turns, "nodes": chat}}}})
            while result.pending:
                result = runner.resume(runner.approve(result.pending[0].id))
        return sql("select sum(length(data)) from events")[0][0]

    assert size(12) < 3.3 * size(4)


def newer():
    sql("pragma user_version = 99")


def overwritten():
    JOURNAL.write_bytes(b"not a journal" * 500)


def truncated():
    JOURNAL.write_bytes(JOURNAL.read_bytes()[:5000])


@pytest.mark.parametrize(("harm", "word"), [(newer, "upgrade"), (overwritten, "damaged"), (truncated, "damaged")])
def test_an_unusable_journal_is_refused_by_every_command_and_left_alone(project, harm, word):
    id = project.run(flow({"a": pay("ann")})).pending[0].id
    harm()
    before = JOURNAL.read_bytes()
    for words in [*COMMANDS, f"approve {id}", "run flow.yaml --approve write"]:
        ended = cli(*words.split())
        assert ended.code in (1, 2) and word in ended.err, words
    assert (project.effects, JOURNAL.read_bytes()) == ([], before)


@pytest.mark.parametrize(
    "harm",
    ["substr(data, 1, 30)", "cast(x'7b22ff' as text)", "replace(data, '\"path\"', '\"patx\"')"],
    ids=["cut", "bytes", "field"],
)
def test_a_damaged_intent_is_reported_and_its_write_is_not_repeated(project, harm):
    project.run(flow({"a": pay("ann"), "q": {"ask": "On?"}}, approvals=ALLOW))
    sql(f"update events set data = {harm} where event = 'tool.called'")
    ended = cli("resume", "last")
    assert (ended.code, project.effects) == (2, ["pay ann 1"]) and "damaged" in ended.err


def test_a_home_that_is_a_file_is_explained(project, monkeypatch):
    monkeypatch.setenv("RUNNER_HOME", "shop.py")
    assert "RUNNER_HOME" in project.run(flow({"a": pay("ann")}, approvals=ALLOW)).error


@pytest.mark.parametrize("kilobytes", [1, 40, *range(90, 270, 18)])
def test_on_a_full_disk_no_write_fires_without_its_intent_and_none_twice(project, kilobytes):
    fan = each("range(9) | list", {"a": pay("{{ item | string }}")}, concurrency=1)
    path = project.write("flow.yaml", flow({"fan": fan}, approvals=ALLOW))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (kilobytes * 1024, limits[1]))
    try:
        result = runner.run(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.status in ("failed", "invalid") and "free some space" in result.error
    assert len(project.effects) <= (len(project.events("tool.called")) if result.run else 0)
    result = runner.resume("last") if result.run else runner.run(path)
    for item in result.pending:
        happened = f"pay {item.args['to']} 1" in project.effects
        result = runner.resume(runner.approve(item.id, **({"value": "paid"} if happened else {})))
    assert (result.status, project.effects) == ("done", [f"pay {number} 1" for number in range(9)])
