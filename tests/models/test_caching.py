"""Prompt caches: requests that start alike, Claude's markers, and what cached tokens cost."""

import json
from itertools import pairwise

import pytest

import runner
from runner.messages import Attachment, Message
from runner.models.direct_backend import DirectBackend
from runner.models.litellm_backend import LiteLLMBackend
from runner.models.prices import look_up_price
from runner.models.prompt_caching import choose_cache_breakpoints
from runner.models.protocol import Model, Request, Tokens
from runner.models.token_estimate import estimate_request_tokens
from tests.models.providers import PRICE, QUESTION, anthropic, exchange, gemini, openai, plain
from tests.project import said

pytestmark = pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier", "ignore::DeprecationWarning:litellm")

CLAUDE, ROUTED = "anthropic/claude-haiku-4-5", "openrouter/anthropic/claude-haiku-4.5"
REPLY_FORMATS = {
    "openai/gpt-4o-mini": openai,
    "deepseek/deepseek-chat": openai,
    ROUTED: openai,
    CLAUDE: anthropic,
    "gemini/gemini-2.5-flash": gemini,
}
AGENT = """
tools:
  look: {python: ./shop.py:look, risk: read}
  pay: {python: ./shop.py:pay, risk: read}
nodes:
  clerk: {system: Be brief., prompt: 펜은 얼마예요?, tools: [pay, look], max_steps: 4, returns: {price: integer}}
"""
CHAT = """
nodes:
  chat: {loop: {max: 3, nodes: {say: {prompt: "Round {{ round }}.", history: talk}}}}
"""
HELLO = "nodes: {hello: {prompt: Say hello.}}"
both_claudes = pytest.mark.parametrize("name", [CLAUDE, ROUTED])


def on(model, name, workflow, **settings):
    default = {"name": name, "base_url": model.server.url, "api_key": "sk-test-own", **settings}
    return f"models: {json.dumps({'default': default})}\n{workflow}"


def agent_replies(speak):
    steps = (speak("Looking.", [("look", {"seconds": 0, "item": f"펜 {n}"})]) for n in range(3))
    return [*steps, speak('{"price": 5}')]


def strip_markers(value):
    """Remove markers and unwrap single text blocks. Neither affects what is cached."""
    if isinstance(value, list):
        parts = [strip_markers(part) for part in value]
        return parts[0]["text"] if len(parts) == 1 and parts[0].get("type") == "text" else parts
    if isinstance(value, dict):
        return {
            key: part if key == "required" else strip_markers(part)
            for key, part in value.items()
            if key != "cache_control"
        }
    return value


def conversation(body):
    system = [{"content": body["system"]}] if "system" in body else []
    return system + (body.get("messages") or body["contents"])


def markers(model):
    return [
        [index for index, message in enumerate(conversation(body)) if "cache_control" in json.dumps(message)]
        for body in model.requests
    ]


def assert_each_extends_the_last(requests, *changing):
    for earlier, later in pairwise(requests):
        old, new = ([json.dumps(strip_markers(message)) for message in conversation(body)] for body in (earlier, later))
        assert new[: len(old)] == old and len(new) > len(old)
        for key in {*earlier, *later} - {"messages", "contents", "system", "tool_choice", "toolConfig", *changing}:
            assert json.dumps(earlier.get(key)) == json.dumps(later.get(key)), key


@pytest.mark.parametrize("name", REPLY_FORMATS)
def test_an_agents_requests_start_alike_also_across_a_resume(project, model, name):
    model.says(*agent_replies(REPLY_FORMATS[name]))
    assert project.run(on(model, name, AGENT), budget={"model_calls": 2}).status == "limit"
    assert runner.resume("last", budget={"model_calls": 4}).output == {"price": 5}
    assert len(model.requests) == 4 and "look" in json.dumps(model.requests[-1]["tools"])
    grammar = ["response_format"] if name.startswith("openai/") else []  # Only OpenAI itself puts it in the prompt.
    assert_each_extends_the_last(model.requests, *grammar)


def test_openai_itself_gets_no_schema_on_the_last_step(project, model, monkeypatch):
    monkeypatch.setattr("runner.models.credentials.is_openai", lambda url: True)
    model.says(*agent_replies(openai))
    project.output(AGENT)
    assert_each_extends_the_last(model.requests)


@both_claudes
def test_an_agent_marks_what_its_next_step_sends_again(project, model, name):
    model.says(*agent_replies(REPLY_FORMATS[name]))
    project.output(on(model, name, AGENT))
    assert markers(model) == [[0, 1], [0, 1, 3], [0, 3, 5], [0]]


@both_claudes
def test_a_history_is_marked_at_its_end(project, model, name):
    model.answers(lambda body: REPLY_FORMATS[name]("Yes."))
    project.output(on(model, name, CHAT))
    assert markers(model) == [[], [1], [3]]
    assert_each_extends_the_last(model.requests)


@both_claudes
@pytest.mark.parametrize(("examples", "marked"), [("[]", []), ("[{user: One, assistant: {n: 1}}]", [2])])
def test_neither_a_prompt_nor_its_repair_is_marked(project, model, name, examples, marked):
    model.says(REPLY_FORMATS[name]("Two."), REPLY_FORMATS[name]('{"n": 2}'))
    project.output(on(model, name, f"nodes: {{count: {{prompt: Two, examples: {examples}, returns: {{n: integer}}}}}}"))
    assert markers(model) == [marked, marked]


@both_claudes
def test_markers_can_be_switched_off(project, model, name):
    model.says(*agent_replies(REPLY_FORMATS[name]))
    project.output(on(model, name, AGENT, params={"cache_control": None}))
    assert "cache_control" not in json.dumps(model.requests)


@pytest.mark.parametrize(("backend", "name"), [(LiteLLMBackend, CLAUDE), (DirectBackend, ROUTED)])
def test_a_marker_comes_after_the_attachments(project, model, backend, name):
    model.says(REPLY_FORMATS[name]("Yes."))
    message = Message("user", "Look.", files=(Attachment("a.png", "image/png", "", b"png"),))
    exchange(backend(), Model(name, model.server.url, "sk-test"), Request((message,), (PRICE,)))
    assert ["cache_control" in part for part in said(model.requests[0])] == [False, True]


@pytest.mark.parametrize(
    "name", ["openai/claude-haiku-4-5", "gemini/gemini-2.5-flash", "bedrock/anthropic.claude-3-sonnet-20240229-v1:0"]
)
def test_no_marker_goes_where_it_may_be_rejected(name):
    assert choose_cache_breakpoints(Model(name), Request((QUESTION,), (PRICE,))) == []


def test_bedrock_gets_cache_points_and_its_counts_are_read(project, model):
    usage = {"inputTokens": 4, "cacheReadInputTokens": 20, "cacheWriteInputTokens": 6, "outputTokens": 7}
    message = {"role": "assistant", "content": [{"text": "ok"}]}
    model.says(plain({"output": {"message": message}, "stopReason": "end_turn", "usage": usage | {"totalTokens": 37}}))
    name, params = "bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0", {"aws_region_name": "us-east-1"}
    bedrock = Model(name, model.server.url, "sk-test", params=params)
    assert exchange(LiteLLMBackend(), bedrock, Request((QUESTION,), (PRICE,))).tokens == Tokens(30, 7, 20, 6)
    assert "cachePoint" in said(model.requests[0])[-1]


def with_cache_writes(speak):
    """The usual reply, with 6 of its 10 uncached tokens written to the cache."""

    def answer(seen):
        reply = speak("Yes.")(seen)
        for old, new in (
            (b'"cached_tokens": 20', b'"cached_tokens": 20, "cache_write_tokens": 6'),
            (b'"input_tokens": 10', b'"input_tokens": 4'),
            (b'"cache_creation_input_tokens": 0', b'"cache_creation_input_tokens": 6'),
        ):
            reply.blocks = [block.replace(old, new) for block in reply.blocks]
        return reply

    return answer


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("backend", "name"), [(DirectBackend, ROUTED), (LiteLLMBackend, ROUTED), (LiteLLMBackend, CLAUDE)]
)
def test_reads_and_writes_are_counted(project, model, backend, name, streamed):
    model.says(with_cache_writes(REPLY_FORMATS[name]))
    reply = exchange(backend(), Model(name, model.server.url, "sk-test"), on_text=[].append if streamed else None)
    assert reply.tokens == Tokens(30, 7, 20, 6)


@pytest.mark.parametrize(
    ("name", "settings", "millionths"),
    [
        (CLAUDE, {}, 4 * 1 + 20 * 0.1 + 6 * 1.25 + 7 * 5),
        (ROUTED, {"price": {"input": 2, "output": 8, "cached": 0.2}}, 4 * 2 + 20 * 0.2 + 6 * 2.5 + 7 * 8),
        ("openai/gpt-4o-mini", {}, 10 * 0.15 + 20 * 0.075 + 7 * 0.6),
        ("deepseek/deepseek-chat", {}, 10 * 0.28 + 20 * 0.028 + 7 * 0.42),  # the table's 0 for a write is no surcharge
        ("gemini/gemini-2.5-flash", {}, 10 * 0.3 + 20 * 0.03 + 7 * 2.5),
    ],
)
def test_each_kind_of_token_has_its_own_price(project, model, name, settings, millionths):
    model.says(with_cache_writes(REPLY_FORMATS[name]))
    project.output(on(model, name, HELLO, **settings))
    assert project.events("model.replied")[0]["usd"] == pytest.approx(millionths / 1e6)


def test_a_budget_holds_where_all_input_is_written_to_the_cache(project, model):
    prompt = "1234567890" * 100
    sent = estimate_request_tokens(Request((Message("user", prompt),)))

    def most_expensive(seen):
        usage = {"input_tokens": 0, "cache_creation_input_tokens": sent, "output_tokens": seen.body["max_tokens"]}
        return plain(json.loads(anthropic("Yes.")(seen).blocks[0]) | {"usage": usage})

    model.says(most_expensive)
    result = project.run(on(model, CLAUDE, f"nodes: {{long: {{prompt: '{prompt}'}}}}"), budget={"usd": 0.002})
    assert 0.002 - look_up_price(CLAUDE).output / 1e6 <= result.usage.usd <= 0.002
