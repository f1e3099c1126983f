import asyncio
import sys
import time
from datetime import datetime
from types import SimpleNamespace

import pytest
from pypdf import PdfWriter

import runner
from tests.control.shop import AGENT, ALLOW, approve, each, edit, flow, pay
from tests.models.providers import openai, plain
from tests.project import calls, said

PRICED = {"default": {"name": "openai/fake", "price": {"input": 1000, "output": 1000}}}
FAN = {"fan": each("range(6) | list", {"a": {"prompt": "{{ item }}"}})}


def judged(**node):
    nodes = {"judge": {"prompt": "{{ round }}", "returns": {"score": "number"}}}
    return {"loop": {"max": 5, "best": "judge.score", "nodes": nodes, "output": "round {{ round }}"}, **node}


@pytest.fixture
def scores(model):
    model.answers(lambda body: {"score": [1, 9, 3, 4, 10][int(body["messages"][-1]["content"][0]) - 1]})


@pytest.mark.parametrize(("key", "amount"), [("model_calls", 2), ("tokens", 150), ("usd", 0.15)])
def test_spend_adds_up_across_resumes_and_a_higher_budget_goes_on(project, model, key, amount):
    model.answers(said)
    result = project.run({"models": PRICED, "nodes": FAN, "budget": {key: amount}})
    usage, made = result.usage, len(model.requests)
    assert (usage.input_tokens + usage.output_tokens if key == "tokens" else usage[key]) <= amount
    assert (result.status, result.output) == ("limit", list("012345")[:made]) and made
    assert (runner.resume("last").output, len(model.requests)) == (result.output, made)
    assert (runner.resume("last", budget={key: 10_000}).output, len(model.requests)) == (list("012345"), 6)


@pytest.mark.parametrize("key", ["model_calls", "tokens", "usd", "time"])
def test_a_budget_of_nothing_calls_nothing(project, model, key):
    assert (project.run({"models": PRICED, "nodes": FAN}, budget={key: 0}).status, model.requests) == ("limit", [])


def test_a_budget_that_is_just_enough_is_no_limit(project, model):
    model.says(calls(("look", {"item": "pen"})), "ok")
    assert project.output(flow(AGENT), budget={"model_calls": 2, "tool_calls": 1}) == "ok"


@pytest.mark.parametrize(("tokens", "least", "most"), [(100_000, 4096, 4096), (500, 400, 499)])
def test_max_tokens_is_lowered_to_fit(project, model, tokens, least, most):
    model.says("ok")
    project.output({"nodes": {"a": {"prompt": "a"}}}, budget={"tokens": tokens})
    (body,) = model.requests
    assert least <= (body.get("max_tokens") or body["max_completion_tokens"]) <= most


def test_a_reply_that_the_budget_cut_off_is_a_limit_and_is_asked_for_again(project, model):
    model.says(openai("half", finish="length"), "whole")
    result = project.run({"nodes": {"a": {"prompt": "a", "on_error": "continue"}}}, budget={"tokens": 200})
    assert (result.status, result.output, result.usage.output_tokens) == ("limit", None, 7)
    assert runner.resume("last", budget={"tokens": 9000}).output == "whole"


def test_parallel_tool_calls_stop_at_the_ceiling(project, model):
    model.says(calls(*(("look", {"item": item}) for item in "abcd")), "ok")
    assert (project.run(flow(AGENT), budget={"tool_calls": 3}).status, len(project.effects)) == ("limit", 3)
    assert (runner.resume("last", budget={"tool_calls": 4}).output, len(project.effects)) == ("ok", 4)


def test_an_approved_write_waits_for_budget_and_is_not_asked_for_again(project):
    result = project.run(flow({"a": pay("ann")}), budget={"tool_calls": 0})
    result = approve(result) if result.pending else result
    assert (result.status, project.effects) == ("limit", [])
    assert runner.resume("last", budget={"tool_calls": 1}).output == "paid ann 1"


def test_a_loop_at_its_own_budget_keeps_its_best_round_also_after_a_pause(project, model, scores):
    nodes = {"refine": judged(budget={"model_calls": 3}), "q": {"ask": "On?"}}
    result = project.run({"nodes": nodes, "output": "{{ refine }}, {{ meta.refine.stopped }}"})
    assert (approve(result).output, len(model.requests)) == ("round 2, budget", 3)


@pytest.mark.parametrize(
    ("after", "top", "output"),
    [
        ({}, {}, "round 2"),
        ({}, {"output": "{{ refine }} of {{ meta.refine.rounds }}"}, "round 2 of 3"),
        ({"loud": {"value": "{{ refine | upper }}"}}, {}, "ROUND 2"),
        ({"more": {"prompt": "{{ refine }}"}}, {"output": "{{ more }}"}, None),
        ({"more": {"prompt": "{{ refine }}"}}, {"output": "{{ refine }}"}, "round 2"),
        ({"q": {"ask": "OK?"}, "told": {"value": "approved"}}, {}, None),
        ({"no": {"fail": "x", "if": "refine != 'round 5'"}, "told": {"value": "passed"}}, {}, None),
        (
            {"risk": {"prompt": "{{ refine }}"}, "q": {"ask": "OK?", "if": "risk is defined"}, "told": {"value": "OK"}},
            {},
            None,
        ),
        ({"no": {"fail": "x", "if": "refine != 'round 2'"}}, {}, "round 2"),
        ({"more": {"prompt": "{{ refine }}", "on_error": {"to": "end"}}, "told": {"value": "fine"}}, {}, None),
        ({"more": {"prompt": "{{ refine }}"}, "told": {"value": "fine", "after": "more"}}, {}, None),
        ({"told": {"value": "{{ refine }}!", "next": "end"}, "no": {"fail": "x"}}, {}, "round 2!"),
    ],
)
def test_a_run_at_its_budget_gives_what_can_be_made(project, scores, after, top, output):
    result = project.run({"nodes": {"refine": judged(), **after}, **top}, budget={"model_calls": 3})
    assert (result.status, result.output) == ("limit", output)


def test_a_node_that_the_budget_stopped_did_not_run(project, model):
    model.says("draft")
    nodes = {"a": {"prompt": "a"}, "b": {"prompt": "{{ a }}"}}
    output = ["{{ b if meta.b.status == 'ok' else a }}", "{{ meta.b.status }}"]
    assert project.run({"nodes": nodes, "output": output}, budget={"model_calls": 1}).output == ["draft", "skipped"]


def test_a_refused_reply_is_paid_for(project, model):
    usage = {"prompt_tokens": 300, "completion_tokens": 100}
    refusal = plain({"choices": [{"message": {"content": ""}, "finish_reason": "content_filter"}], "usage": usage})
    model.answers(lambda body: refusal)
    fan = each("range(20) | list", {"a": {"prompt": "{{ item }}"}}, on_item_error="skip")
    result = project.run({"nodes": {"fan": fan}}, budget={"tokens": 1200})
    assert (result.status, result.usage.input_tokens, len(model.requests)) == ("limit", 900, 3)


@pytest.mark.parametrize(("tokens", "lengths"), [(2000, []), (100_000, [6096])])
def test_thinking_has_to_fit_too(project, model, tokens, lengths):
    model.says("done")
    models = {"default": {"params": {"thinking": {"type": "enabled", "budget_tokens": 2000}}}}
    result = project.run({"models": models, "nodes": {"a": {"prompt": "x"}}}, budget={"tokens": tokens})
    assert (result.status, [body["max_tokens"] for body in model.requests]) == ("done" if lengths else "limit", lengths)


@pytest.mark.parametrize(("pages", "status"), [(2, "done"), (3, "limit")])
def test_each_page_of_a_pdf_is_reserved_once(project, model, pages, status):
    pdf = PdfWriter()
    for _ in range(pages):
        pdf.add_blank_page(100, 100)
    pdf.write(project.folder / "a.pdf")
    model.says("read")
    assert project.run({"nodes": {"a": {"prompt": "x", "attach": "a.pdf"}}}, budget={"tokens": 8000}).status == status


def test_the_best_round_of_a_called_file_counts(project, scores):
    project.write("inner.yaml", {"nodes": {"refine": judged()}})
    assert project.run({"nodes": {"a": {"workflow": "inner.yaml"}}}, budget={"model_calls": 3}).output == "round 2"


def test_the_unfinished_work_of_a_tool_is_not_passed_off_as_the_agents_answer(project, model):
    project.write("inner.yaml", {"nodes": FAN})
    model.says(calls(("t", {})), "inner")
    workflow = {"tools": {"t": {"workflow": "inner.yaml"}}, "nodes": {"agent": {"prompt": "Go.", "tools": ["t"]}}}
    result = project.run(workflow, budget={"model_calls": 2})
    assert (result.status, result.output) == ("limit", None)


@pytest.mark.parametrize("in_file", [False, True])
def test_any_other_node_at_its_own_budget_fails_and_goes_on_once_that_is_raised(project, model, in_file):
    def workflow(most):
        budget = {"budget": {"model_calls": most}}
        project.write("inner.yaml", {"nodes": FAN, **budget})
        return {"nodes": {"fan": {"workflow": "inner.yaml"} if in_file else FAN["fan"] | budget}}

    model.answers(said)
    result = project.run(workflow(2))
    assert (result.status, len(model.requests)) == ("failed", 2) and "budget" in result.error
    assert (runner.resume("last").status, len(model.requests)) == ("failed", 2)
    assert (edit(project, workflow(6)).output, len(model.requests)) == (list("012345"), 6)


def test_the_runs_limit_is_no_error_to_catch(project, model):
    model.answers(said)
    fan = each("[1, 2]", {"a": {"prompt": "{{ item }}"}}, on_item_error="skip") | {"on_error": "continue"}
    workflow = flow({"fan": fan, "b": pay("ann")}, approvals=ALLOW, budget={"model_calls": 1})
    assert (project.run(workflow).status, project.effects) == ("limit", [])


@pytest.mark.parametrize("where", ["node", "fallback", "called file"])
def test_a_usd_budget_needs_every_price_before_the_first_call(project, model, where):
    project.write("inner.yaml", {"models": {"default": "openai/unknown"}, "nodes": {"c": {"prompt": "c"}}})
    models = {**PRICED, "free": "openai/unknown", "chain": PRICED["default"] | {"fallback": ["free"]}}
    late = {"node": {"prompt": "b", "model": "free"}, "fallback": {"prompt": "b", "model": "chain"}}
    late = late.get(where, {"workflow": "inner.yaml"}) | {"budget": {"usd": 1}, "after": ["a"]}
    result = project.run({"models": models, "nodes": {"a": {"prompt": "a"}, "b": late}})
    assert (result.status, model.requests) == ("invalid", []) and "price" in result.error


def set_date(monkeypatch, text):
    clock = SimpleNamespace(time=datetime.fromisoformat(text).timestamp, monotonic=time.monotonic)
    monkeypatch.setattr("runner.journal.timestamps.time", clock)


def test_time_leaves_out_waiting_for_a_person(project, monkeypatch):
    set_date(monkeypatch, "2020-01-01T00:00:00Z")
    result = project.run(flow({"a": pay("ann", budget={"time": 60})}, budget={"time": 60}))
    set_date(monkeypatch, "2020-01-09T00:00:00Z")
    assert approve(result).status == "done"


@pytest.mark.parametrize(
    "slow",
    [
        {"command": ["sleep", "60"]},
        {"command": ["false"], "retry": {"attempts": 2, "wait": 60, "max_wait": 60}},
        {"mcp": {"command": [sys.executable, "-c", "import time; time.sleep(60)"]}},
    ],
    ids=["call", "pause before a retry", "start of a server"],
)
def test_time_interrupts_whatever_a_tool_waits_for(project, slow):
    name = "slow.any" if "mcp" in slow else "slow"
    path = project.write("flow.yaml", {"tools": {"slow": slow | {"risk": "read"}}, "nodes": {"a": {"tool": name}}})
    assert asyncio.run(asyncio.wait_for(runner.arun(path, budget={"time": 0.3}), 5)).status == "limit"
    assert asyncio.run(asyncio.wait_for(runner.aresume("last"), 5)).status == "limit"
    assert len(project.events("tool.called")) <= 1


@pytest.mark.parametrize("params", [{"max_tokens": 9000}, {"max_tokens": None, "max_completion_tokens": 9000}])
def test_a_length_among_the_params_stays_within_the_budget(project, model, params):
    model.answers(said)
    project.output(
        {"models": {"default": {"params": params}}, "nodes": {"a": {"prompt": "Hi"}}}, budget={"tokens": 100}
    )
    (length,) = (value for key, value in model.requests[0].items() if key.startswith("max_"))
    assert 50 < length < 100


@pytest.mark.parametrize("params", [{"n": 3}, {"max_tokens": None}, {"max_tokens": "9000"}])
def test_params_that_lift_the_limit_are_refused_under_a_budget(project, model, params):
    result = project.run({"models": {"default": {"params": params}}, "nodes": FAN}, budget={"tokens": 100})
    assert ("budget cannot be enforced" in result.error, model.requests) == (True, [])
