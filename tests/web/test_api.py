import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from runner.web import action_routes
from tests.control.shop import AGENT, each, flow, pay
from tests.project import KEY, ROOT, calls
from tests.web.served import eventually

SLOW = flow({"a": {"tool": "look", "args": {"item": "x", "seconds": 60}}})


def test_a_program_starts_follows_and_decides_a_run(project, api):
    project.write("flow.yaml", flow({"a": pay("{{ inputs.to }}")}, inputs={"to": "string"}))
    run = api.start(inputs={"to": "민지"})
    (item,) = api.when(run, "paused")["pending"]
    assert api.get("/pending").json() == [item] and item["args"] == {"to": "민지"}
    seen = api.get(f"/runs/{run[:6]}/events").json()
    assert api.decide(item["id"], by="bob").status_code == 200
    assert api.when(run, "done")["output"] == "paid 민지 1"
    assert seen + api.get("/runs/last/events", params={"skip": len(seen)}).json() == project.events()
    assert project.events("approval.decided")[0]["by"] == "bob"
    assert api.get("/runs").json() == project.cli("runs", "--json").json


def test_of_many_decisions_at_once_one_counts(project, api):
    result = project.run(flow({"a": pay("ann")}))
    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(lambda n: api.decide(result.pending[0].id, args={"to": f"p{n}"}), range(8)))
    codes = [response.status_code for response in responses]
    assert sorted(codes) == [200] + [409] * 7
    api.when(result.run, "done")
    assert project.effects == [f"pay p{codes.index(200)} 1"]


def test_decisions_on_one_run_at_once_all_take_effect(project, api):
    project.write("flow.yaml", flow({"fan": each(list("abcdef"), {"a": pay("{{ item }}")}, concurrency=6)}))
    waiting = api.when(run := api.start(), "paused")["pending"]
    with ThreadPoolExecutor(6) as pool:
        assert [response.status_code for response in pool.map(lambda item: api.decide(item["id"]), waiting)] == [
            200
        ] * 6
    api.when(run, "done")
    assert sorted(project.effects) == [f"pay {name} 1" for name in "abcdef"]


def test_a_slow_decision_does_not_block_other_requests(project, api, monkeypatch):
    result = project.run(flow({"a": pay("ann")}))
    is_writing = threading.Event()
    may_finish = threading.Event()
    record_decision = action_routes.record_decision

    def record_slowly(*args, **kwargs):
        is_writing.set()
        may_finish.wait(60)
        return record_decision(*args, **kwargs)

    monkeypatch.setattr(action_routes, "record_decision", record_slowly)
    with ThreadPoolExecutor(1) as pool:
        deciding = pool.submit(api.decide, result.pending[0].id)
        try:
            assert is_writing.wait(30)
            assert len(api.get("/pending").json()) == 1
        finally:
            may_finish.set()
    assert deciding.result().status_code == 200
    api.when(result.run, "done")


@pytest.mark.parametrize(
    "body",
    [{"args": {"to": 1}}, {"value": None}, {"decision": "maybe"}, {"decision": "denied", "args": {}}, {"arg": {}}],
)
def test_a_bad_decision_records_nothing(project, api, body):
    response = api.decide(project.run(flow({"a": pay("ann")})).pending[0].id, **body)
    assert (response.status_code, list(response.json()), project.events("approval.decided")) == (400, ["error"], [])


def test_a_decision_stays_where_the_run_cannot_continue_and_the_run_says_why(project, api):
    result = project.run(flow({"a": pay("ann")}))
    project.write("flow.yaml", "nodes: {a: {tol: pay}}")
    assert "flow.yaml:1:" in api.decide(result.pending[0].id).json()["notice"]
    project.write("flow.yaml", flow({"a": pay("ann")}))
    assert api.post(f"/runs/{result.run}/resume").json()["notice"] is None
    assert api.when(result.run, "done")["output"] == "paid ann 1"


def test_a_stopped_write_is_named_and_then_asked_about(project, api):
    project.write(
        "flow.yaml", flow({"a": {"tool": "pay", "args": {"to": "ann", "seconds": 60}}}, approvals={"write": "allow"})
    )
    run = api.start()
    eventually(lambda: project.effects)
    assert api.post(f"/runs/{run}/resume").status_code == 409
    stopped = api.post(f"/runs/{run}/stop").json()
    assert (stopped["status"], [write["tool"] for write in stopped["unsettled"]]) == ("interrupted", ["pay"])
    assert api.post(f"/runs/{run}/stop").status_code == 409
    api.post(f"/runs/{run}/resume")
    api.decide(api.when(run, "paused")["pending"][0]["id"], value="it went through")
    assert (api.when(run, "done")["output"], project.effects) == ("it went through", ["pay ann 1"])


def test_a_run_of_another_process_is_watched_but_not_stopped(project, api):
    process = project.start("run", project.write("flow.yaml", SLOW))
    eventually(lambda: project.effects)
    assert api.when("last", "running")["stoppable"] is False
    response = api.post("/runs/last/stop")
    assert response.status_code == 409 and "another process" in response.json()["error"]
    process.kill()
    api.when("last", "interrupted")


def test_each_prompt_reads_as_it_was_sent_also_in_a_thread(project, model, api):
    model.says("one", calls(("look", {"item": "a"})), calls(("look", {"item": "b"})), "one", "three")
    workflow = flow({"agent": AGENT["agent"] | {"system": "Be brief.", "history": "chat"}})
    shown = []
    for _ in range(3):
        run = project.run(workflow, thread="t").run
        positions = [n for n, event in enumerate(project.events()) if event["event"] == "model.called"]
        shown += [api.get(f"/runs/{run}/prompt", params={"event": n}).json() for n in positions]
    sent = [[(said["role"], said["content"] or "") for said in body["messages"]] for body in model.requests]
    assert [[(said["role"], said["content"]) for said in prompt] for prompt in shown] == sent and len(sent) == 5


def test_no_response_holds_a_secret(project, model, api):
    model.says(calls(("pay", {"to": KEY}), text=KEY))
    nodes = {"agent": {"prompt": "{{ inputs.text }}", "tools": ["pay"], "if": f"inputs.text == '{KEY}'"}}
    project.write("flow.yaml", flow(nodes, inputs={"text": {"type": "string", "default": KEY}}))
    project.write("broken.yaml", f"nodes: {KEY}")
    api.when(api.start(), "paused")
    paths = [
        "/files",
        "/runs",
        "/pending",
        *(f"/runs/last{rest}" for rest in ("", "/events", "/graph", "/prompt?event=2")),
    ]
    for response in [*map(api.get, paths), api.post("/runs", json={"file": "broken.yaml"})]:
        assert KEY not in response.text and "[secret:" in response.text, response.url


@pytest.mark.parametrize(
    ("request_", "body", "status", "words"),
    [
        ("GET /runs/nope", None, 404, "no run `nope`"),
        ("GET /runs/last/prompt?event=0", None, 400, "model.called"),
        ("GET /runs/last/prompt?event=99", None, 400, "model.called"),
        ("GET /runs?status=fine", None, 400, "'paused'"),
        ("GET /nothing", None, 404, "openapi.json"),
        ("POST /pending/nope", '{"decision": "denied"}', 409, "nothing is pending"),
        ("POST /runs", "{", 400, "not JSON"),
        ("POST /runs", "[" * 5000 + "]" * 5000, 400, "nested"),
        ("POST /runs", '{"file": "flow.yaml", "inputs": {"n": NaN}}', 400, "NaN"),
        ("POST /runs", '{"file": "flow.yaml", "inputs": {"n": "x"}}', 400, "`n`"),
        ("POST /runs", '{"file": "flow.yaml", "budget": {"ust": 1}}', 400, "`usd`"),
        ("POST /runs", '{"file": "flow.yaml", "approve": "write"}', 400, "approve"),
        ("POST /runs", '{"file": "gone.yaml"}', 400, "no file"),
        ("POST /runs", '{"file": "\\ud800"}', 400, "cannot read"),
        ("POST /runs", '{"file": "a\\u0000"}', 400, "cannot read"),
        ("POST /runs", json.dumps({"file": "a" * 5000}), 400, "too long"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_gets_its_cause(project, api, request_, body, status, words):
    project.run({"inputs": {"n": {"type": "number", "default": 1}}, "nodes": {"a": {"value": 1}}})
    response = api.request(*request_.split(), content=body, headers={"Content-Type": "application/json"})
    assert response.status_code == status and words in response.json()["error"]
    assert len(api.get("/runs").json()) == 1


def test_the_manual_lists_the_routes_that_openapi_describes(api):
    paths = api.get("/openapi.json").json()["paths"]
    manual = re.findall(r"^\| `(GET|POST) (/api/[^`?]*)", (ROOT / "docs/web.md").read_text(encoding="utf-8"), re.M)
    assert set(manual) == {(method.upper(), path) for path, methods in paths.items() for method in methods}
