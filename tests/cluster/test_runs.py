import asyncio
import json
import re
import shutil
import signal
import threading
import zipfile
from base64 import b64decode
from io import BytesIO

import pytest
from temporalio.client import WorkflowFailureError

import runner
from runner.cluster.queue import connect
from runner.journal.store_factory import open_store
from runner.runtime.cluster_worker import MAX_LOST_WORKERS
from runner.runtime.queries import list_runs
from tests.cli.command import cli
from tests.cluster.servers import wait_until
from tests.control.shop import ALLOW, flow, pay
from tests.evals.test_lessons import SUITE, learning_workflow, leftover_lessons, scores
from tests.models.providers import Answer
from tests.postgres import free_port
from tests.project import KEY, said

ASK = {"prompt": "Hello."}
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))


def workers_of(project):
    return [int(event["worker"].rpartition(":")[2]) for event in project.events("run.resumed") if "worker" in event]


def start(project, workflow):
    return project.start("run", project.write("flow.yaml", workflow), "--cluster", "--json")


def test_a_run_pauses_on_one_worker_and_ends_on_another(
    project, workers, model, temporal, monkeypatch, tmp_path_factory
):
    model.answers(lambda body: "hi")
    first = workers.start("--slots", "1")
    paused = cli("run", project.write("flow.yaml", flow({"a": ASK, "b": pay("ann")})), "--cluster", "--json")
    assert (paused.code, "a: openai/fake" in paused.err) == (3, True)
    assert runner.run(project.write("other.yaml", {"nodes": {"a": {"value": 7}}}), cluster=True).output == 7  # one slot
    assert paused.json["run"] not in temporal.ask("workflow", "list", "-q", "ExecutionStatus='Running'").stdout

    first.terminate()
    assert first.wait() == 0
    second = workers.start()
    for name in ("flow.yaml", "shop.py"):
        (project.folder / name).unlink()
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    ended = cli("approve", paused.json["pending"][0]["id"])
    assert (ended.code, ended.out, project.effects, len(model.requests)) == (0, "paid ann 1\n", ["pay ann 1"], 1)
    events = project.events("run.resumed", paused.json["run"])
    assert [int(e["worker"].rpartition(":")[2]) for e in events if "worker" in e] == [first.pid, second.pid]
    history = temporal.ask("workflow", "show", "-w", paused.json["run"], "-o", "json").stdout
    payloads = {b64decode(data).decode() for data in re.findall(r'"data": *"([^"]*)"', history)}
    assert payloads == {json.dumps(paused.json["run"])}


def test_the_files_that_are_named_travel_and_secrets_do_not(project, workers, model, monkeypatch):
    project.write("app/tools.py", f"""
        from pathlib import Path
        from lib.words import WORD
        def read() -> str:
            return WORD + (Path(__file__).parent / "data.txt").read_text() + "{KEY}"
    """)  # fmt: skip
    texts = {"lib/words.py": "WORD = '비'", "data.txt": "가", "docs/a.md": "Lamps are red.", "../shared/p.txt": "See."}
    for name, text in (texts | {".env": "x", "docs/.env": "x", "answers.csv": "x"}).items():
        project.write(f"app/{name}", text)
    project.write("app/hello.sh", "#!/bin/sh\necho hello").chmod(0o755)
    (project.folder / "photo.png").write_bytes(PNG)
    project.write("app/workflow.yaml", """
        inputs: {photo: file, mark: {type: string, default: .}}
        prompts: {see: {file: ../shared/p.txt}}
        tools:
          read: {python: ./tools.py:read, risk: read}
          find: {builtin: search_docs, with: {folder: ./docs}}
          hello: {command: [./hello.sh], risk: read}
        nodes:
          a: {tool: read}
          b: {tool: find, args: {query: lamps}}
          c: {tool: hello}
          d: {prompt: "{{ prompts.see }} {{ a }} {{ b }} {{ c }}", attach: "{{ inputs.photo }}"}
    """)  # fmt: skip
    model.says("seen")
    process = project.start("run", "app", "-i", "photo=photo.png", "--cluster", "--json")
    wait_until(lambda: [run.result.status for run in list_runs()] == ["queued"])
    shutil.rmtree("app")
    (project.folder / "photo.png").unlink()
    workers.start(env={"OPENAI_API_KEY": "sk-of-the-worker"})
    assert project.finish(process).json["output"] == "seen"

    sent = json.dumps(model.requests, ensure_ascii=False)
    assert all(part in sent for part in ("See. 비가sk-of-the-worker", "Lamps are red", "hello", "image/png"))
    assert model.server.seen[0].headers["authorization"] == "Bearer sk-of-the-worker"
    with open_store() as store:
        content = store.file_content(project.events("run.started")[0]["parcels"]["workflow"]["digest"])
    with zipfile.ZipFile(BytesIO(content)) as parcel:
        own = ["data.txt", "docs/a.md", "hello.sh", "lib/words.py", "tools.py", "workflow.yaml"]
        assert parcel.namelist() == [*(f"app/{name}" for name in own), "shared/p.txt"]
        assert KEY.encode() not in parcel.read("app/tools.py")


def test_what_a_worker_lacks_fails_the_run_and_a_mended_file_travels_again(project, workers):
    workers.start()
    tools = {"echo": {"command": ["echo", "{{ env.GREETING }}"], "risk": "read"}}
    failed = project.run({"tools": tools, "nodes": {"a": {"tool": "echo"}}}, cluster=True)
    assert (failed.status, "on the worker" in failed.error, "`GREETING`" in failed.error) == ("failed", True, True)
    project.write("flow.yaml", {"nodes": {"a": {"value": "mended"}}})
    assert (runner.resume(failed.run).output, len(workers_of(project))) == ("mended", 1)


def test_a_drain_lets_a_write_finish_and_another_worker_go_on(project, workers):
    first = workers.start()
    slow = {"tool": "pay", "args": {"to": "ann", "seconds": 2}}
    process = start(project, flow({"a": slow, "b": pay("bob")}, approvals=ALLOW))
    wait_until(lambda: project.effects)
    first.terminate()
    assert (first.wait(), project.effects, list_runs()[0].result.status) == (0, ["pay ann 1"], "queued")
    workers.start()
    assert (project.finish(process).code, project.effects) == (0, ["pay ann 1", "pay bob 1"])


def test_a_write_that_outlasts_the_grace_is_in_doubt(project, workers):
    first = workers.start("--grace", "0.2s")
    process = start(project, flow({"a": {"tool": "pay", "args": {"to": "ann", "seconds": 50}}}, approvals=ALLOW))
    wait_until(lambda: project.effects)
    first.terminate()
    assert first.wait(30) == 0
    workers.start()
    assert (project.finish(process).json["pending"][0]["kind"], project.effects) == ("in_doubt", ["pay ann 1"])


def test_a_frozen_worker_is_replaced_and_does_nothing_when_it_thaws(project, workers, model):
    first, asked = workers.start(), threading.Event()

    def freeze(body):
        if not asked.is_set():
            first.send_signal(signal.SIGSTOP)
            asked.set()
        return "hi"

    model.answers(freeze)
    process = start(project, flow({"a": ASK, "b": pay("ann")}, approvals=ALLOW))
    assert asked.wait(60)
    second = workers.start()
    assert (project.finish(process).code, workers_of(project)) == (0, [first.pid, second.pid])
    events = project.events()
    first.send_signal(signal.SIGCONT)
    wait_until(lambda: "has lost run" in first.log())
    assert (project.effects, project.events(), "Traceback" in first.log()) == (["pay ann 1"], events, False)


@pytest.mark.parametrize("taken", [True, False], ids=["running", "queued"])
def test_ctrl_c_stops_the_run_and_it_can_go_on_anywhere(project, workers, model, taken):
    model.answers(said, delay=lambda body: 40)
    if taken:
        workers.start()
    process = start(project, {"nodes": {"a": ASK}})
    wait_until(lambda: model.requests if taken else list_runs())
    if taken:
        assert "still running" in cli("resume", "last").err
    process.send_signal(signal.SIGINT)
    assert (project.finish(process).code, project.events()[-1]["status"]) == (130, "interrupted")
    model.answers(said)
    assert cli("resume", "last", *["--no-cluster"] * (not taken)).out == "Hello.\n"
    assert len(workers_of(project)) == 2 * taken


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGHUP])
def test_a_run_goes_on_without_the_command_that_started_it(project, workers, ending):
    process = start(project, flow({"a": {"tool": "pay", "args": {"to": "a", "seconds": 1}}}, approvals=ALLOW))
    workers.start()
    wait_until(lambda: project.effects)
    process.send_signal(ending)
    wait_until(lambda: list_runs()[0].result.status == "done")


def test_a_run_that_kills_its_workers_is_failed(project, workers):
    process = start(project, {"nodes": {"a": ASK}})
    (queued,) = wait_until(list_runs)
    with open_store() as store, store.lock(run := queued.result.run, timeout=10):
        for _ in range(MAX_LOST_WORKERS):
            store.append([project.events()[0] | {"event": "run.resumed", "run": run, "worker": "gone:1"}])
    workers.start()
    assert "workers in a row" in project.finish(process).json["error"]


def test_a_damaged_run_leaves_the_queue_and_the_worker_goes_on(project, workers):
    process = start(project, {"nodes": {"a": ASK}})
    (queued,) = wait_until(list_runs)
    with open_store() as store, store.lock(run := queued.result.run, timeout=10):
        store.append([{"time": project.events()[0]["time"], "run": run, "event": "model.replied"}])
    workers.start("--slots", "1")
    ended = project.finish(process)
    assert ended.code and "is damaged" in ended.out + ended.err
    asyncio.run(asyncio.wait_for(closed(run), 60))
    assert project.output({"nodes": {"a": {"value": 1}}}, cluster=True) == 1


async def closed(run):
    with pytest.raises(WorkflowFailureError):
        await (await connect()).get_workflow_handle(run).result()


def test_a_worker_with_another_journal_is_named(project, workers, postgres_server):
    workers.start(env={"RUNNER_JOURNAL": postgres_server.new_database()})
    assert "the same RUNNER_JOURNAL" in project.run({"nodes": {"a": ASK}}, cluster=True).error


@pytest.mark.parametrize(
    ("env", "keys", "message"),
    [
        ({"RUNNER_JOURNAL": ""}, {}, "set RUNNER_JOURNAL"),
        ({"TEMPORAL_ADDRESS": f"127.0.0.1:{free_port()}"}, {}, "(Connection refused); start it"),
        ({"TEMPORAL_NAMESPACE": "nowhere"}, {}, "nowhere is not found"),
        ({}, {"models": {"default": {"name": "openai/x", "api_key": "sk-in-the-file"}}}, "secrets are never sent"),
        ({}, {"tools": {"t": {"sql": "select 1", "database": "postgresql://a:in-the-file@{{ env.H }}/b"}}}, "never"),
        ({}, {"tools": {"t": {"sql": "delete from a", "database": "a.db", "risk": "write"}}}, "its own copy"),
    ],
    ids=["journal", "address", "namespace", "key", "password", "sqlite"],
)
def test_what_cannot_work_is_refused_before_a_run_is_recorded(project, workers, monkeypatch, env, keys, message):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    nodes = {"a": {"tool": "t"} if "tools" in keys else ASK}
    endings = [cli("run", project.write("flow.yaml", keys | {"nodes": nodes}), "--cluster")]
    endings += [cli("worker")] if env else []
    assert [(ended.code, message in ended.err) for ended in endings] == [(2, True)] * len(endings), endings
    assert list_runs() == []


@pytest.mark.parametrize(("budget", "most"), [("model_calls=25", 25), ("tool_calls=9", 9)])
def test_a_batchs_budget_holds_across_workers_and_approvals(project, workers, model, budget, most):
    model.answers(said, delay=lambda body: 0.05)
    for _ in range(2):
        workers.start("--slots", "4")
    nodes = {"q": {"ask": "Go?", "if": "inputs.to == 'n0'"}, "a": ASK, "b": ASK, "c": pay("{{ inputs.to }}")}
    project.write("flow.yaml", flow(nodes, approvals=ALLOW, inputs={"to": "string"}))
    project.write("rows.csv", "to\n" + "".join(f"n{number}\n" for number in range(20)))
    command = ["batch", "flow.yaml", "rows.csv", "--out", "out.jsonl", "--cluster", "--json", "--budget"]

    def used():
        return len(model.requests if "model" in budget else project.effects)

    ended = cli(*command, budget)
    assert (ended.code, used(), ended.json["usage"][budget.partition("=")[0]]) == (4, most, most)
    assert (cli("approve", runner.pending()[0].id).code, used()) == (4, most)
    assert (cli(*command, "model_calls=40").code, len(model.requests)) == (0, 40)
    assert sorted(project.effects) == sorted(f"pay n{number} 1" for number in range(20))


def test_an_evaluation_runs_on_the_cluster(project, workers, model):
    model.answers(lambda body: Answer([b"{}"], 400) if said(body) == "b" else said(body))
    worker = workers.start()
    project.write("workflow.yaml", {"inputs": {"q": "string"}, "nodes": {"a": {"prompt": "{{ inputs.q }}"}}})
    project.write("judge.yaml", {"inputs": {"text": "string"}, "nodes": {"a": {"value": "{{ inputs.text == 'a' }}"}}})
    project.write("rows.csv", "q\na\nb\nc\nd")
    scorers = {"judged": {"judge": "judge.yaml", "with": {"text": "{{ output }}"}}}
    ended = cli("eval", project.write("eval.yaml", {"data": "rows.csv", "scorers": scorers}), "--cluster", "--json")
    assert (ended.json["variants"][0]["scores"]["judged"]["mean"], worker.log().count(" done")) == (0.25, 6)


def test_an_evaluations_run_takes_its_own_lessons_to_another_worker(project, workers):
    first = workers.start()
    project.run(learning_workflow(), {"q": "real"})
    project.write("workflow.yaml", learning_workflow({"ask": "Go on?"}))
    project.write("rows.csv", "q\na\nb")
    assert cli("eval", project.write("eval.yaml", SUITE), "--cluster").code == 3
    first.terminate()
    first.wait()
    workers.start()
    for item in runner.pending():
        runner.approve(item.id)
    assert scores("--cluster") == [1, 1]
    wait_until(lambda: not leftover_lessons(project))
    assert project.output(learning_workflow(), {"q": "next"})[0] == ["real"]


def test_an_edit_repeats_no_call_that_had_an_attachment(project, workers, model):
    model.says("seen")
    workers.start()
    (project.folder / "i.png").write_bytes(PNG)
    workflow = flow({"a": ASK | {"attach": "./i.png"}, "b": pay("{{ a }}")})
    paused = project.run(workflow, cluster=True)
    project.write("flow.yaml", workflow | {"description": "edited"})
    assert runner.resume(runner.approve(paused.pending[0].id)).output == "paid seen 1"


def test_a_worker_without_a_key_fails_a_run_before_its_first_write(project, workers):
    workers.start(env={"OPENAI_API_KEY": "broken\nkey"})
    result = project.run(flow({"a": pay("ann"), "b": ASK}, approvals=ALLOW), cluster=True)
    assert ("OPENAI_API_KEY" in result.error, project.effects) == (True, [])


@pytest.fixture
def batch(project):
    project.write("flow.yaml", {"name": "greeting", "inputs": {"n": "integer"}, "nodes": {"a": ASK}})
    project.write("rows.csv", "n\n1\n2\n3\n")
    return ["batch", "flow.yaml", "rows.csv", "--out", "out.jsonl", "--cluster"]


def test_calls_that_a_drain_cuts_off_count_against_a_batchs_budget(project, workers, model, batch):
    model.answers(said, delay=lambda body: 30)
    first = workers.start("--grace", "0.2s")
    process = project.start(*batch, "--budget", "model_calls=3")
    wait_until(lambda: len(model.requests) == 3)
    first.terminate()
    workers.start()
    assert (project.finish(process).code, len(model.requests)) == (4, 3)


def test_a_batch_is_taken_up_from_another_checkout_but_not_under_a_new_budget(
    project, workers, model, batch, monkeypatch, tmp_path_factory
):
    model.answers(said)
    process = project.start(*batch)
    wait_until(lambda: len(list_runs()) == 3)
    process.kill()
    process.wait()
    monkeypatch.chdir(shutil.copytree(project.folder, tmp_path_factory.mktemp("other") / "checkout"))
    assert cli("prune", "--unfinished", "--older-than", "0s", "--json").json["runs"] == []
    assert "would not apply" in cli(*batch, "--budget", "model_calls=1").err
    workers.start()
    assert (cli(*batch, "--json").json["usage"]["model_calls"], len(model.requests)) == (3, 3)
