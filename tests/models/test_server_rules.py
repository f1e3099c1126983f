"""Requests adapt to what a model and its server accept, and unusable replies go back to the model."""

import asyncio
import json

import pytest

from runner.models import attempts, rate_limit, response_reader
from runner.models.rate_limit import RateLimiter
from tests.models.providers import anthropic, completion, openai, plain, serving
from tests.project import KEY, calls, observed, said

LOOK = {"look": {"python": "./shop.py:look", "risk": "read"}}
PEN, INK = ("look", {"item": "pen"}), ("look", {"item": "ink"})
TWO_PROMPTS = {"a": {"prompt": "x"}, "b": {"prompt": "{{ a }}"}}
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "c2lnbmVk"}


def refusal(message, status=400, **fields):
    return plain({"error": {"message": message, **fields}}, status)


def flow(nodes, **settings):
    return {"models": {"default": {"retry": {"wait": 0}} | settings}, "tools": LOOK, "nodes": nodes}


def agent(max_steps=5, **settings):
    return flow({"a": {"prompt": "x", "tools": "look", "max_steps": max_steps}}, **settings)


def claude(server, name="claude-sonnet-5-5"):
    return {"name": f"anthropic/{name}", "base_url": server.url, "api_key": "sk-one-1234"}


def test_a_rejected_temperature_is_left_out_from_then_on_with_one_notice(project, model):
    rejection = refusal("Unsupported parameter: 'temperature' is not supported with this model.")
    model.answers(lambda body: rejection if "temperature" in body else "ok")
    project.write("flow.yaml", flow(TWO_PROMPTS, temperature=0.3, retry={"attempts": 1}))
    finished = project.cli("run", "flow.yaml")
    assert (finished.out, finished.err.count("does not accept `temperature`")) == ("ok\n", 1)
    assert ["temperature" in body for body in model.requests] == [True, False, False]


def test_a_rejected_length_limit_is_sent_under_its_other_name(project, model):
    rejection = refusal("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    model.answers(lambda body: rejection if "max_tokens" in body else "ok")
    assert project.output(flow(TWO_PROMPTS, max_tokens=50)) == "ok"
    assert [body.get("max_completion_tokens") for body in model.requests] == [None, 50, 50]


def test_a_server_that_rejects_everything_is_not_asked_forever(project, model):
    model.answers(lambda body: refusal("temperature, max_tokens and max_completion_tokens are not supported"))
    assert project.run(flow(TWO_PROMPTS, temperature=1, max_tokens=50)).status == "failed"
    assert len(model.requests) == 4


@pytest.mark.parametrize(
    ("settings", "message", "hint"),
    [
        ({"api": "chat"}, "Use /v1/responses.", "api: responses"),
        ({"params": {"response_format": {"type": "json_object"}}}, "Bad response_format.", "response_format"),
    ],
)
def test_what_the_workflow_asks_for_is_not_changed(project, model, settings, message, hint):
    model.answers(lambda body: refusal(message))
    assert hint in project.run(flow(TWO_PROMPTS, **settings)).error
    assert len(model.requests) == 1


def test_a_loading_server_is_waited_for_without_using_retries(project, model, monkeypatch):
    monkeypatch.setattr(attempts, "_LOADING_POLL_SECONDS", 0)
    model.says(*[refusal("Loading model", 503)] * 5, "ok")
    assert project.output(agent(retry={"attempts": 1})) == "ok"


def test_a_server_that_never_loads_fails_after_the_timeout(project, model, monkeypatch):
    monkeypatch.setattr(attempts, "_LOADING_POLL_SECONDS", 0.1)
    model.answers(lambda body: refusal("Loading model", 503))
    assert "Loading model" in project.run(agent(timeout=1)).error


def test_an_account_without_credit_is_not_retried(project, model):
    model.answers(lambda body: refusal("You exceeded your current quota.", 429, code="insufficient_quota"))
    assert ("no credit" in project.run(agent()).error, len(model.requests)) == (True, 1)


def test_a_call_that_the_server_cannot_parse_goes_back_to_the_model(project, model):
    model.says(refusal("Unreadable call.", code="tool_use_failed"), calls(PEN), "done")
    assert project.output(agent()) == "done"
    assert "Unreadable call." in said(model.requests[1])
    assert "Unreadable call." not in json.dumps(model.requests[2])


def test_an_unusable_reply_is_billed_and_explained_and_not_repeated_on_resume(project, model):
    written = 'I will look:\n{"name": "look", "arguments": {"item": "pen"}}'
    model.says(written, calls(PEN), refusal("down"), "done")
    stopped = project.run(agent())
    assert (stopped.usage.model_calls, stopped.usage.output_tokens) == (1, 14)
    assert [message["content"] for message in model.requests[1]["messages"][:2]] == ["x", written]
    assert project.events("model.called")[1]["feedback"][0]["content"] == written
    assert (project.cli("resume", "last").out, project.effects, len(model.requests)) == ("done\n", ["look pen"], 4)


def test_the_journal_keeps_the_original_of_a_normalized_reply_without_secrets(project, model):
    model.says(f"<think>The key is {KEY}.</think>Night Oven")
    assert project.output(agent()) == "Night Oven"
    original = project.events("model.replied")[0]["original"]["content"]
    assert original.startswith("<think>The key is") and KEY not in original


def test_a_call_written_as_text_still_waits_at_its_gate(project, model):
    model.says('<tool_call>{"name": "pay", "arguments": {"to": "Mina"}}</tool_call>')
    workflow = {"tools": {"pay": {"python": "./shop.py:pay"}}, "nodes": {"a": {"prompt": "x", "tools": "pay"}}}
    result = project.run(workflow)
    assert (result.status, result.pending[0].args, project.effects) == ("paused", {"to": "Mina"}, [])


@pytest.mark.parametrize("text", ["", "Let me check."])
def test_an_agent_answers_at_its_last_step_where_tool_choice_is_ignored(project, model, text):
    model.answers(lambda body: calls(PEN, text=text) if "tools" in body else "about $5")
    assert (project.output(agent(max_steps=2)), project.effects) == ("about $5", ["look pen"])


def test_a_forced_tool_choice_does_not_apply_to_the_last_step(project, model):
    model.says(calls(PEN), "done")
    project.output(agent(max_steps=2, params={"tool_choice": "required"}))
    assert [body["tool_choice"] for body in model.requests] == ["required", "none"]


def test_calls_that_cycle_are_stopped(project, model):
    model.says(*[calls(PEN), calls(INK)] * 4, "done")
    project.output(agent(max_steps=10))
    assert project.effects == ["look pen", "look ink"] * 2
    assert "repeating the same calls" in observed(model.requests[-1])[-1]


def test_a_call_may_be_repeated_between_new_ones(project, model):
    others = [calls(("look", {"item": name})) for name in "abcd"]
    model.says(*[reply for other in others for reply in (calls(PEN), other)], "done")
    project.output(agent(max_steps=10))
    assert project.effects.count("look pen") == 4


def test_a_long_run_of_identical_calls_gets_short_results(project, model):
    model.says(calls(*[PEN] * 40), "done")
    project.output(agent())
    assert observed(model.requests[-1])[3:] == ["Error: repeated"] * 37


def test_thinking_goes_back_only_under_the_same_system_message(project):
    nodes = {
        name: {"system": system, "prompt": name, "history": "h"} for name, system in zip("abc", "WWR", strict=True)
    }
    with serving() as server:
        server.script(*[anthropic("ok", thinking=[THOUGHT])] * 3)
        project.output(flow(nodes, **claude(server)))
    assert ["c2lnbmVk" in json.dumps(seen.body) for seen in server.seen] == [False, True, False]


def test_reasoning_that_the_server_rejects_is_left_out(project):
    with serving() as server:
        rejection = refusal("Invalid `signature` in `thinking` block")
        server.script(anthropic("", [PEN], thinking=[THOUGHT]), rejection, anthropic("done"))
        assert project.output(agent(**claude(server))) == "done"
    assert ["c2lnbmVk" in json.dumps(seen.body) for seen in server.seen] == [False, True, False]


def test_reasoning_does_not_go_to_another_model_on_the_same_server(project, model):
    reasoned = openai("", [PEN], reasoning_content="c2VhbGVk")
    model.says(reasoned, refusal("down"), "done")
    workflow = agent(fallback="b")
    workflow["models"]["b"] = "openai/b"
    assert project.output(workflow) == "done"
    assert ["c2VhbGVk" in json.dumps(body) for body in model.requests] == [False, True, False]


def test_a_long_prompt_is_charged_at_its_tier(project, model):
    usage = {"prompt_tokens": 300_000, "completion_tokens": 1000}
    model.says(plain(completion({"content": "ok"}, usage=usage)))
    assert project.run(agent(name="openai/gpt-5.4")).usage.usd == pytest.approx(0.3 * 5 + 0.001 * 22.5)


def test_a_budget_leaves_a_reasoning_model_room_to_think(project):
    with serving() as server:
        server.script(anthropic("ok"), anthropic("ok"))
        for name in ("claude-sonnet-5-5", "claude-haiku-4-5"):
            project.output(agent(**claude(server, name)), budget={"usd": 5})
    assert [seen.body["max_tokens"] for seen in server.seen] == [20_480, 4096]


def test_tpm_spaces_requests_by_what_they_used(monkeypatch):
    class Clock:
        now = 100.0

        @classmethod
        def monotonic(cls):
            return cls.now

    async def sleep(seconds):
        Clock.now += seconds

    async def start_times():
        limiter = RateLimiter(None, None, tpm=600)
        times = []
        for used in (100, 20, 0):
            async with limiter.acquire(50):
                times.append(Clock.now)
            limiter.correct(50, used)
        return times

    monkeypatch.setattr(rate_limit, "time", Clock)
    monkeypatch.setattr(rate_limit.asyncio, "sleep", sleep)
    assert asyncio.run(start_times()) == [100, 110, 112]


def test_a_reply_past_the_size_limit_is_refused_without_a_retry(project, model, monkeypatch):
    monkeypatch.setattr(response_reader, "MAX_RESPONSE_BYTES", 1_000_000)
    model.answers(lambda body: "x" * 1_100_000)
    assert ("more than 1 MB" in project.run(agent()).error, len(model.requests)) == (True, 1)


def test_an_error_names_the_reason_that_openrouter_passes_on(project, model):
    model.says(refusal("Provider returned error", metadata={"raw": '{"error": {"message": "Bad tool name."}}'}))
    assert "Bad tool name." in project.run(agent()).error


def test_an_effort_level_that_claude_rejects_is_left_out(project):
    with serving() as server:
        server.script(refusal("This model does not support effort level 'low'."), anthropic("ok"))
        assert project.output(agent(reasoning_effort="low", **claude(server))) == "ok"
    assert ["output_config" in seen.body for seen in server.seen] == [True, False]
