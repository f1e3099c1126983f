import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import runner
from tests.cli.command import cli
from tests.control.shop import ALLOW, each, flow, pay, waiting
from tests.project import said

ECHO = {"name": "echo", "inputs": {"x": "string"}, "nodes": {"a": {"prompt": "{{ inputs.x }}"}}}


@pytest.fixture
def echo(project, model):
    model.answers(said)
    return runner.load(project.write("flow.yaml", ECHO))


def test_a_result_has_the_fields_of_the_json(project):
    result = project.run(flow({"a": pay("ann")}))
    assert cli("runs", "--json").json[0].items() >= json.loads(json.dumps(result.to_dict())).items()
    assert result["pending"][0]["args"] == result.pending[0].args == {"to": "ann"}


def test_the_public_classes_have_no_method_that_is_not_documented():
    kinds = (runner.Result, runner.Usage, runner.Pending, runner.Workflow)
    assert [name for kind in kinds for name in dir(kind) if name[0] != "_" and callable(getattr(kind, name))] == [
        "to_dict"
    ]


def test_it_works_inside_a_running_loop(echo):
    async def notebook():
        first = runner.run(echo, inputs={"x": "one"})
        others = await asyncio.gather(runner.arun(echo, {"x": "two"}), runner.aresume(first.run))
        return [result.output for result in (first, runner.resume(first.run), *others)]

    assert asyncio.run(notebook()) == ["one", "one", "two", "one"]


def test_threads_share_a_workflow_and_a_journal(echo):
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda x: runner.run(echo, {"x": x}).output, "abcdef")) == list("abcdef")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"inputs": {"x": 1}},
        {"inputs": {"x": object()}},
        {"inputs": {"x": "a", "y": "b"}},
        {"inputs": {"x": "a"}, "budget": {"usd": None}},
        {"inputs": {"x": "a"}, "approve": True},
    ],
)
def test_bad_arguments_give_an_invalid_result(echo, model, options):
    result = runner.run(echo, **options)
    assert (result.status, result.run, model.requests) == ("invalid", None, [])


class Awaited:
    async def __call__(self, event): ...


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("workflow", {"nodes": {}}),
        ("inputs", "one"),
        ("inputs", {1: "one"}),
        ("mock", None),
        ("mock", "false"),
        ("cluster", "no"),
        ("thread", 42),
        ("thread", "caf\udce9"),
        ("reuse", runner.Result("abc", "done")),
        ("model", 3),
        ("model", {3: "openai/fake"}),
        ("budget", "usd=1"),
        ("budget", {"usd": True}),
        ("on_event", []),
        ("on_event", asyncio.sleep),
        ("on_event", Awaited()),
        ("on_event", lambda: None),
    ],
)
def test_an_argument_of_the_wrong_kind_is_named_and_nothing_is_recorded(echo, name, value):
    result = runner.run(**{"workflow": echo, "inputs": {"x": "one"}, name: value})
    assert (result.status, f"`{name}`" in result.error, cli("runs", "--json").json) == ("invalid", True, [])


def test_an_object_in_place_of_its_id_is_told_the_mend(project):
    result = project.run(flow({"a": pay("ann")}))
    assert all("`result.run`" in runner.resume(run).error for run in (result, None))
    assert "`budget`" in runner.resume(result.run, budget=5).error
    for decide in (runner.approve, runner.deny):
        with pytest.raises(runner.InvalidError, match=r"pending\[0\]\.id"):
            decide(result.pending[0])
    with pytest.raises(runner.InvalidError, match="`path`"):
        runner.load(None)


@pytest.mark.parametrize(
    ("decide", "name", "value"),
    [
        (runner.approve, "args", "to=bob"),
        (runner.approve, "args", {"to": object()}),
        (runner.approve, "value", float("nan")),
        (runner.approve, "by", 4),
        (runner.deny, "note", 3),
    ],
)
def test_a_decision_with_a_wrong_argument_is_not_recorded(project, decide, name, value):
    with pytest.raises(runner.InvalidError, match=f"`{name}`"):
        decide(project.run(flow({"a": pay("ann")})).pending[0].id, **{name: value})
    assert project.events("approval.decided") == []


@pytest.mark.parametrize("value", [float("nan"), {"a": float("inf")}, b"\xff", "\ud800"], ids=ascii)
def test_an_input_that_json_cannot_hold_raises_nothing(project, value):
    assert project.run({"inputs": {"x": "any"}, "nodes": {"a": {"value": 1}}}, {"x": value}).status in (
        "done",
        "invalid",
    )


def test_an_answer_that_json_cannot_hold_is_refused(project):
    id = project.run({"nodes": {"q": {"ask": "What?", "returns": "any"}}}).pending[0].id
    with pytest.raises(runner.InvalidError):
        runner.approve(id, value=object())


def test_load_raises_with_every_fault(project):
    with pytest.raises(runner.InvalidError, match=r"(?s)flow.yaml:2:.*`prompt`.*flow.yaml:3:"):
        runner.load(project.write("flow.yaml", "nodes:\n  a: {promt: x}\n  b: {value: '{{ nope }}'}"))


def test_a_listener_gets_the_stored_events(project, echo):
    runner.run(echo, {"x": "one"}, on_event=(events := []).append)
    assert events == project.events()


def test_a_listener_may_change_its_events(project):
    def wreck(event):
        for part in (*event.values(), event):
            if isinstance(part, dict | list):
                part.clear()

    result = project.run(flow({"a": pay("ann")}), approve="write", on_event=wreck)
    assert (result.output, project.events("node.finished")[0]["result"]) == ("paid ann 1",) * 2
    assert project.events("node.started")[0]["path"] == "a"


def test_what_a_listener_raises_stops_the_run_and_reaches_the_caller(project):
    def divide(event):
        return 1 / (event["event"] != "node.finished")

    with pytest.raises(ZeroDivisionError):
        project.run(flow({"a": pay("ann")}), approve="write", on_event=divide)
    assert cli("runs", "--json").json[0]["status"] == "interrupted"
    assert (runner.resume("last").output, project.effects) == ("paid ann 1", ["pay ann 1"])


def test_a_cancelled_run_is_interrupted_and_has_one_owner_until_then(project):
    path = project.write(
        "flow.yaml", flow({"a": {"tool": "pay", "args": {"to": "ann", "seconds": 5}}}, approvals=ALLOW)
    )

    async def cancelled():
        task = asyncio.ensure_future(runner.arun(path))
        while not project.effects:
            await asyncio.sleep(0.01)
        assert (await runner.aresume("last")).status == "invalid"
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(cancelled())
    assert project.events("run.finished")[0]["status"] == "interrupted"
    assert waiting(runner.resume("last")) == [("in_doubt", "a")]


def test_of_many_deciders_at_once_one_wins(project):
    id = project.run(flow({"a": pay("ann")})).pending[0].id
    with ThreadPoolExecutor(6) as pool:
        tries = [pool.submit(decide, id) for decide in (runner.approve, runner.deny) * 3]
    assert sorted(type(one.exception()).__name__ for one in tries) == ["InvalidError"] * 5 + ["NoneType"]
    assert len(project.events("approval.decided")) == 1


def test_a_decision_made_while_the_run_goes_on_is_taken_up(project):
    def decide(event):
        if event["event"] == "approval.requested":
            runner.approve(event["id"])

    result = project.run(flow({"fan": each("['ann', 'bob']", {"a": pay("{{ item }}")})}), on_event=decide)
    assert (result.output, len(project.effects)) == (["paid ann 1", "paid bob 1"], 2)
