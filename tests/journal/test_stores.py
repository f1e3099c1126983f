"""The contract that both stores keep, and what only leases have to."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import psycopg
import pytest

import runner
from runner.errors import InvalidError, JournalError
from runner.journal import postgres, postgres_connection, postgres_leases
from runner.journal.postgres_connection import PostgresConnection
from runner.journal.store_factory import open_store
from tests.cli.command import cli
from tests.control.shop import ALLOW, flow, pay
from tests.postgres import PASSWORD, free_port

only_postgres = pytest.mark.parametrize("connect", ["postgres"], indirect=True)


@pytest.fixture(params=["sqlite", "postgres"])
def connect(request, project, monkeypatch):
    """Opens the journal once more, as another process would."""
    if request.param == "postgres":
        monkeypatch.setenv("RUNNER_JOURNAL", request.getfixturevalue("postgres_server").new_database())
    else:
        monkeypatch.delenv("RUNNER_JOURNAL", raising=False)
    with ExitStack() as stack:
        yield lambda: stack.enter_context(open_store())


def event(run, kind="node.started", **fields):
    return {"time": "2030-01-01T00:00:00Z", "run": run, "event": kind, **fields}


def record(store, run, status=None, workflow="w", thread=None):
    with store.lock(run):
        store.append([event(run, "run.started", workflow=workflow, thread=thread)])
        if status:
            store.append([event(run, "run.finished", status=status)])


def ids(rows):
    return [row.id for row in rows]


def test_events_come_back_in_order_and_unchanged(connect):
    store, odd = connect(), {"text": "비 \0 %s ? '\\", "big": 2**70, "z": 1.0, "a": None}
    record(store, "a")
    record(store, "b")
    with store.lock("a"):
        store.append([event("a", number=0, **odd)], sync=True)
        store.append([*(event("a", number=n, **odd) for n in (1, 2)), event("a", "run.finished", status="done")])
    assert store.find("a").last_json["status"] == "done"
    found = list(connect().events("a", ["node.started"], skip=1))
    assert [list(each.items()) for each in found] == [list(event("a", number=n, **odd).items()) for n in (1, 2)]


def test_runs_are_listed_and_found(connect):
    store = connect()
    for run, status, workflow in [("ab1", "done", "가"), ("ab2", "paused", "w"), ("c", None, "w"), ("d", "done", "w")]:
        record(store, run, status, workflow)
    assert ids(store.newest()) == ["d", "c", "ab2", "ab1"]
    assert ids(store.newest(2, before="d")) == ids(store.newest(statuses=["running", "paused"])) == ["c", "ab2"]
    assert (ids(store.newest(statuses=["done"], workflow="가")), store.workflows()) == (["ab1"], ["w", "가"])
    assert [store.status_of(run) for run in ("ab2", "c", "e", "\0")] == ["paused", "running", None, None]
    assert (store.find("last").id, store.find("AB2").last_json["status"]) == ("d", "paused")
    for start, message in [("ab", "several"), ("%", "no run"), ("", "no run")]:
        with pytest.raises(InvalidError, match=message):
            store.find(start)


def test_a_threads_head_is_its_last_run_to_finish(connect):
    store = connect()
    for run, status, thread in [("a", None, "t"), ("b", "done", "t"), ("c", "failed", "t"), ("d", "done", "u")]:
        record(store, run, status, thread=thread)
    assert (ids(store.thread_heads("t")), ids(store.thread_heads())) == (["b"], ["d", "b"])
    with store.lock("a"):
        store.append([event("a", "run.finished", status="done")])
    assert ids(store.thread_heads("t")) == ["a"]


def test_a_file_stays_as_long_as_any_of_its_runs(connect):
    store = connect()
    for run in "ab":
        record(store, run, "done")
        store.put_file(run, "digest", b"\0\xff")
    store.delete(["a"])
    assert (store.file_content("digest"), list(store.events("a")), ids(store.newest())) == (b"\0\xff", [], ["b"])
    store.delete(["b"])
    with pytest.raises(JournalError, match="file is missing"):
        store.file_content("digest")


def test_of_many_at_once_one_decides_and_one_owns(connect):
    together = threading.Barrier(6, timeout=60)

    def compete(number):
        together.wait()
        with open_store() as store, store.lock("a", timeout=0.05) as owned:
            decided = store.append_once(event("a", "approval.decided", by=number), "a-1")
            together.wait()
        return owned, decided

    with ThreadPoolExecutor(6) as pool:
        owners, deciders = zip(*pool.map(compete, range(6)), strict=True)
    assert (sum(owners), [each["by"] for each in connect().events("a")], sum(deciders)) == (1, [deciders.index(1)], 1)


def test_a_run_has_one_owner_also_within_a_process(connect):
    store, other = connect(), connect()
    with store.lock("a") as first, store.lock("a", 0) as second, other.lock("a", 0) as third:
        assert (first, second, third, other.is_locked("a"), other.is_locked("b")) == (True, False, False, True, False)
    assert not other.is_locked("a")


def test_a_dead_owner_blocks_nobody(connect):
    store = connect()
    holding = "from runner.journal.store_factory import *\n"
    holding += "with open_store() as s, s.lock('a'): print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", holding], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert store.is_locked("a")
        process.send_signal(signal.SIGKILL)
    with store.lock("a", timeout=5) as owned:
        assert owned


def test_lessons_outlast_their_run(connect, project):
    tools = {"keep": {"builtin": "remember"}, "recall": {"builtin": "recall", "with": {"last": 2}}}
    nodes = {"a": {"tool": "keep", "args": {"lesson": "{{ inputs.text }}"}}, "b": {"tool": "recall", "after": "a"}}
    workflow = {"inputs": {"text": "string"}, "tools": tools, "nodes": nodes}
    outputs = [project.output(workflow, {"text": text}, approve="write") for text in ("하나", "100%", "c", "100%")]
    assert outputs[-2:] == [["100%", "c"], ["c", "100%"]]


def sql(statement):
    with psycopg.connect(os.environ["RUNNER_JOURNAL"], autocommit=True) as db:
        db.execute(statement)


@only_postgres
def test_a_live_owner_keeps_its_lease(connect, monkeypatch):
    monkeypatch.setattr(postgres_leases, "LEASE_SECONDS", 1)
    store, other = connect(), connect()
    with store.lock("a"), other.lock("a", timeout=1.5) as taken:
        assert not taken


@only_postgres
def test_an_owner_that_was_replaced_records_nothing_and_frees_nothing(connect):
    frozen, heir = connect(), connect()
    with ExitStack() as later:
        with frozen.lock("a"):
            sql("update runner.leases set until = now()")
            assert later.enter_context(heir.lock("a"))
            with pytest.raises(JournalError, match="has lost run a"):
                frozen.append([event("a")])
        heir.append([event("a", by="heir")])
    assert [each["by"] for each in heir.events("a")] == ["heir"]


@only_postgres
def test_no_write_starts_where_the_owner_froze_while_its_intent_was_stored(connect, project, monkeypatch):
    monkeypatch.setattr(postgres, "LEASE_SECONDS", 0.3)
    rows = PostgresConnection.execute

    def freezing(link, query, values=None):
        found = rows(link, query, values)
        if "insert into events" in query and values["event"] == "tool.called":
            sql("update runner.leases set fence = fence + 100")
            time.sleep(0.15)
        return found

    monkeypatch.setattr(PostgresConnection, "execute", freezing)
    result = project.run(flow({"a": pay("ann")}, approvals=ALLOW))
    assert ("has lost run" in result.error, project.effects) == (True, [])


@only_postgres
def test_a_statement_whose_answer_was_lost_takes_effect_once(connect, project, monkeypatch):
    connect()
    rows = PostgresConnection.execute
    monkeypatch.setattr(PostgresConnection, "execute", lambda *args: (rows(*args), rows(*args))[1])
    result = runner.resume(runner.approve(project.run(flow({"a": pay("ann")})).pending[0].id))
    assert (result.status, project.effects, len(project.events("tool.called"))) == ("done", ["pay ann 1"], 1)


@only_postgres
def test_a_run_outlasts_a_crash_of_the_server(connect, project, postgres_server):
    def crash(event):
        if event["event"] == "tool.called":
            postgres_server.stop()
            threading.Timer(0.3, postgres_server.start).start()

    result = project.run(flow({"a": pay("ann")}, approvals=ALLOW), on_event=crash)
    assert (result.status, project.effects, len(project.events("tool.returned"))) == ("done", ["pay ann 1"], 1)


@only_postgres
def test_patience_with_a_server_that_stays_away_runs_out_once(connect, postgres_server, monkeypatch):
    store, pauses = connect(), []
    monkeypatch.setattr(postgres_connection, "RECONNECT_TIMEOUT", 0.3)
    postgres_server.stop()
    try:
        for _ in range(2):
            with pytest.raises(JournalError, match="check RUNNER_JOURNAL"):
                store.status_of("a")
            monkeypatch.setattr(
                postgres_connection, "time", SimpleNamespace(monotonic=time.monotonic, sleep=pauses.append)
            )
    finally:
        postgres_server.start()
    assert (pauses, store.status_of("a")) == ([], None)


@only_postgres
def test_a_newer_format_is_refused(connect):
    connect()
    sql("update runner.format set version = 99")
    assert "upgrade the runner" in cli("runs").err


@only_postgres
def test_a_run_is_resumed_from_its_own_file_in_any_folder(connect, project, monkeypatch):
    id = project.run(flow({"a": pay("ann")})).pending[0].id
    monkeypatch.chdir(project.write("elsewhere/flow.yaml", {"nodes": {"a": {"value": "another"}}}).parent)
    assert cli("approve", id).out == "paid ann 1\n"


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("journal.db", "must be a URL"),
        (f"postgresql://me:{PASSWORD}@127.0.0.1:{free_port()}/db", "Connection refused"),
        (f"postgresql://me:{PASSWORD}@{PASSWORD}@127.0.0.1/db", "not a valid URL"),
        (f"postgresql://me:{PASSWORD}/x@127.0.0.1/db", "not a valid URL"),
        (f"postgresql://me:{PASSWORD}%zz@127.0.0.1/db", "not a valid URL"),
    ],
    ids=["path", "closed", "at", "slash", "percent"],
)
def test_a_faulty_address_is_explained_without_its_password(project, monkeypatch, url, message):
    monkeypatch.setenv("RUNNER_JOURNAL", url)
    ended = cli("runs")
    assert (ended.code, message in ended.err, PASSWORD in ended.err) == (2, True, False)
