"""While PostgreSQL is slow to commit, the event loop keeps running, and events keep their order."""

import asyncio
import random
import threading
import time

import pytest

import runner
from runner.journal.postgres_connection import PostgresConnection
from runner.runtime.queries import prompt_at
from tests.cli.command import cli
from tests.control.shop import ALLOW, each, flow, pay
from tests.project import said


@pytest.fixture(autouse=True)
def postgres_journal(project, postgres_server, monkeypatch):
    monkeypatch.setenv("RUNNER_JOURNAL", postgres_server.new_database())


def before_each_statement(monkeypatch, hook):
    execute = PostgresConnection.execute

    def delayed(connection, query, values=None):
        hook(query, values)
        return execute(connection, query, values)

    monkeypatch.setattr(PostgresConnection, "execute", delayed)


class HeldCommit:
    """Holds the first commit of one kind of event until the event loop releases it."""

    def __init__(self, monkeypatch, event):
        self.event = event
        self.reached = threading.Event()
        self.released = threading.Event()
        before_each_statement(monkeypatch, self.hold)

    def hold(self, query, values):
        if "insert into events" in query and values["event"] == self.event:
            self.reached.set()
            assert self.released.wait(20), "the commit blocked the event loop"

    async def wait(self):
        assert await asyncio.to_thread(self.reached.wait, 20)


def test_a_write_starts_only_after_its_intent_is_committed(project, monkeypatch):
    commit = HeldCommit(monkeypatch, "tool.called")
    path = project.write("flow.yaml", flow({"a": pay("ann")}, approvals=ALLOW))
    seen = []

    async def main():
        run = asyncio.create_task(runner.arun(path, on_event=lambda event: seen.append(event["event"])))
        await commit.wait()
        await asyncio.sleep(0.05)
        assert (project.effects, "tool.called" in seen) == ([], False)
        commit.released.set()
        return await run

    assert (asyncio.run(main()).status, project.effects) == ("done", ["pay ann 1"])


def cancel_during(commit, path):
    async def main():
        run = asyncio.create_task(runner.arun(path))
        await commit.wait()
        run.cancel()
        await asyncio.sleep(0.05)
        commit.released.set()
        with pytest.raises(asyncio.CancelledError):
            await run

    asyncio.run(main())


def test_a_write_that_is_cancelled_during_that_commit_is_not_in_doubt(project, monkeypatch):
    cancel_during(
        HeldCommit(monkeypatch, "tool.called"), project.write("f.yaml", flow({"a": pay("ann")}, approvals=ALLOW))
    )
    assert (project.effects, [event["how"] for event in project.events("tool.failed")]) == ([], ["not_started"])
    assert (runner.resume("last").status, project.effects) == ("done", ["pay ann 1"])


@pytest.mark.parametrize("event", ["run.started", "model.replied", "tool.returned"])
def test_an_event_is_stored_even_if_the_run_is_cancelled_during_its_commit(project, model, monkeypatch, event):
    model.says("ann")
    workflow = flow({"a": {"prompt": "Who?"}, "b": pay("{{ a }}")}, approvals=ALLOW)
    cancel_during(HeldCommit(monkeypatch, event), project.write("flow.yaml", workflow))
    assert (len(project.events(event)), project.events()[-1]["status"]) == (1, "interrupted")
    assert (runner.resume("last").status, project.effects, len(model.requests)) == ("done", ["pay ann 1"], 1)


@pytest.fixture
def random_delays(monkeypatch):
    rng = random.Random(0)
    before_each_statement(monkeypatch, lambda query, values: time.sleep(rng.uniform(0, 0.003)))


def test_parallel_nodes_keep_the_order_of_events_messages_and_approvals(project, model, random_delays):
    model.answers(lambda body: f"re {said(body)}")
    nodes = {
        "first": {"prompt": "{{ item }}", "history": "chat"},
        "second": {"prompt": "more", "history": "chat"},
        "paid": pay("{{ first }}"),
    }
    seen = []
    result = project.run(flow({"fan": each("range(8) | list", nodes, concurrency=8)}), on_event=seen.append)

    assert seen == project.events()
    assert sorted(item.id for item in result.pending) == [f"{result.run}-{number}" for number in range(1, 9)]
    for position, event in enumerate(seen):
        if event["event"] == "model.called" and event["node"] == "second":
            item = event["path"].removeprefix("fan[")[0]
            sent = [message["content"] for message in prompt_at(result.run, position)]
            assert sent == [item, f"re {item}", "more"]


@pytest.mark.parametrize("key", ["model_calls", "tool_calls"])
@pytest.mark.parametrize("owner", ["run", "batch"])
def test_parallel_calls_of_a_batch_cannot_pass_a_budget_together(project, model, random_delays, key, owner):
    model.answers(lambda body: "yes")
    node = {"prompt": "{{ item }}"} if key == "model_calls" else {"tool": "look", "args": {"item": "x{{ item }}"}}
    budget = {key: 3} if owner == "run" else {"time": 60}
    fan = each("range(8) | list", {"a": node}, concurrency=8)
    project.write("flow.yaml", flow({"fan": fan}, inputs={"name": "string"}, budget=budget))
    project.write("rows.csv", "name\nann\n" if owner == "run" else "name\nann\nbo\ncy\n")

    ended = cli(
        "batch", "flow.yaml", "rows.csv", "--out", "o.jsonl", "--budget", f"{key}={3 if owner == 'batch' else 9}"
    )

    assert (ended.code, len(model.requests) + len(project.effects)) == (4, 3)
