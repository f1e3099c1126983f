from functools import partial

import pytest

from runner.messages import Message, ToolCall
from runner.models.direct_backend import DirectBackend
from runner.models.protocol import Model, Request, Tokens
from runner.models.providers.routing import can_call_directly, create_adapter
from tests.models import providers
from tests.models.providers import (
    ASK,
    CALLS,
    PRICE,
    PRODUCT,
    QUESTION,
    anthropic,
    anthropic_events,
    follow_up,
    plain,
    plain_and_streamed,
    stream,
)

THINKING = {"type": "thinking", "thinking": "Look it up.", "signature": "c2ln"}
REDACTED = {"type": "redacted_thinking", "data": "aGlk"}
STARTED = anthropic_events([{"type": "text", "text": "Once"}], "end_turn")[:-2]
TWO_CALLS = (ToolCall("a.1", "price", '{"product": "pen"}'), ToolCall("b", "price", "{"))


def error_body(kind, message):
    return {"type": "error", "error": {"type": kind, "message": message}}


@pytest.fixture
def server(monkeypatch):
    providers.clear_provider_variables(monkeypatch)
    with providers.serving() as server:
        server.script(anthropic("ok"))
        yield server


def ask(server, request=ASK, streamed=False, name="anthropic/claude-haiku-4-5", **settings):
    model = Model(name, **{"base_url": server.url, **settings})
    return providers.heard(DirectBackend(), model, request, streamed)


failure = partial(providers.failure, ask)


@plain_and_streamed
def test_text_calls_and_tokens(server, streamed):
    server.script(anthropic("잠깐만요.", CALLS))
    reply = ask(server, ASK, streamed)
    assert (reply.message.content, providers.parsed_calls(reply)) == ("잠깐만요.", CALLS)
    assert (reply.tokens, reply.cut_off, reply.message.native) == (Tokens(30, 7, 20), False, None)


def test_a_bare_request(server):
    assert ask(server).model == "claude-haiku-4-5"
    messages = [{"role": "user", "content": [{"type": "text", "text": "How much?"}]}]
    assert server.body == {"model": "claude-haiku-4-5", "max_tokens": 64000, "messages": messages}
    assert server.seen[0].headers["anthropic-version"] == "2023-06-01"


@plain_and_streamed
def test_a_call_without_arguments(server, streamed):
    block = {"type": "tool_use", "id": "a", "name": "now", "input": {}}
    events = anthropic_events([block], "tool_use")
    for delta in (event["delta"] for event in events if event["type"] == "content_block_delta"):
        delta["partial_json"] = ""
    server.script(stream(*events) if streamed else anthropic(calls=[("now", {})]))
    assert ask(server, ASK, streamed).message.calls[0].arguments == "{}"


def test_the_last_counts_of_a_stream_replace_the_first(server):
    usage = {"input_tokens": None, "cache_creation_input_tokens": 100, "output_tokens": 9}
    server.script(stream(*STARTED, {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}))
    assert ask(server, ASK, True).tokens == Tokens(130, 9, cached=20, written=100)


@plain_and_streamed
@pytest.mark.parametrize("finish", ["max_tokens", "model_context_window_exceeded"])
def test_cut_off(server, streamed, finish):
    server.script(anthropic("Once upon", finish=finish))
    assert ask(server, ASK, streamed).cut_off


@plain_and_streamed
def test_a_refusal_is_billed_and_not_retried(server, streamed):
    server.script(anthropic("I", finish="refusal"))
    error = failure(server, ASK, streamed)
    assert "declined" in str(error)
    assert (error.transient, error.billed.tokens) == (False, Tokens(30, 7, 20))


def test_a_refusal_is_explained(server):
    delta = {"stop_reason": "refusal", "stop_details": {"type": "refusal", "explanation": "Malware."}}
    server.script(stream(*STARTED, {"type": "message_delta", "delta": delta}))
    assert "(Malware.)" in str(failure(server, ASK, True))


@pytest.mark.parametrize(
    ("status", "body", "transient", "words"),
    [
        (401, error_body("authentication_error", "invalid x-api-key"), False, "check ANTHROPIC_API_KEY"),
        (400, error_body("invalid_request_error", "Your credit balance is too low"), False, "no credit"),
        (400, error_body("invalid_request_error", "prompt is too long: 9 tokens > 8"), False, "shorten the prompt"),
        (429, error_body("rate_limit_error", "Slow down"), True, "(Slow down)"),
        (529, error_body("overloaded_error", "Overloaded"), True, "(Overloaded)"),
        (200, {"up": 1}, True, "check `base_url`"),
        (200, {"content": [{"type": "text", "text": 5}]}, True, "check `base_url`"),
    ],
)
def test_errors(server, status, body, transient, words):
    server.script(plain(body, status))
    error = failure(server)
    assert words in str(error)
    assert error.transient is transient


@pytest.mark.parametrize(
    ("ending", "words"), [([error_body("overloaded_error", "Overloaded")], "(Overloaded)"), ([], "ended early")]
)
def test_a_broken_stream_is_billed_and_retried(server, ending, words):
    server.script(stream(*STARTED, *ending))
    error = failure(server, ASK, True)
    assert words in str(error)
    assert (error.transient, error.billed.tokens.input) == (True, 30)


@plain_and_streamed
def test_thinking_goes_back_in_its_place(server, streamed):
    server.script(anthropic("", CALLS, thinking=[THINKING, {"type": "text", "text": "Wait."}, REDACTED]))
    reply = ask(server, ASK, streamed)
    assert reply.message.content == "Wait."
    ask(server, follow_up(reply.message))
    blocks = server.body["messages"][1]["content"]
    assert blocks[:3] == [THINKING, {"type": "text", "text": "Wait."}, REDACTED]
    assert [(block["name"], block["input"]) for block in blocks[3:]] == CALLS


def test_thinking_that_was_recorded_through_litellm_goes_back(server):
    native = {"provider": "anthropic", "message": {"thinking_blocks": [THINKING, REDACTED]}}
    ask(server, follow_up(Message("assistant", "Wait.", TWO_CALLS, native=native)))
    assert server.body["messages"][1]["content"][:3] == [THINKING, REDACTED, {"type": "text", "text": "Wait."}]


def test_the_results_of_a_step_share_one_message(server):
    ask(server, follow_up(Message("assistant", "\n", TWO_CALLS)))
    _, calls, results = (message["content"] for message in server.body["messages"])
    assert [(call["id"], call["input"]) for call in calls] == [("a_1", {"product": "pen"}), ("b", {})]
    assert [result["tool_use_id"] for result in results] == ["a_1", "b"]


def test_no_message_is_blank(server):
    ask(server, Request((Message("system", " "), QUESTION, Message("assistant", ""), Message("user", "\n"))))
    assert "system" not in server.body
    assert [message["content"][0]["text"] for message in server.body["messages"]] == ["How much?", *["(empty)"] * 2]


@pytest.mark.parametrize(
    ("name", "effort", "limit", "thinking", "sent_effort"),
    [
        ("claude-haiku-4-5", "high", None, {"type": "enabled", "budget_tokens": 4096}, None),
        ("claude-haiku-4-5", "high", 3000, {"type": "enabled", "budget_tokens": 1500}, None),
        ("claude-haiku-4-5", "high", 500, None, None),
        ("claude-haiku-4-5", "none", None, None, None),
        ("claude-opus-4-6", "xhigh", None, {"type": "adaptive"}, "high"),
        ("claude-opus-4-6", "minimal", None, {"type": "adaptive"}, "low"),
        ("claude-sonnet-5", "none", None, {"type": "disabled"}, None),
    ],
)
def test_reasoning_effort(server, name, effort, limit, thinking, sent_effort):
    ask(server, Request((QUESTION,), max_tokens=limit), name=f"anthropic/{name}", reasoning_effort=effort)
    assert (server.body.get("thinking"), server.body.get("output_config", {}).get("effort")) == (thinking, sent_effort)


def test_a_thinking_budget_does_not_start_inside_a_tool_loop(server):
    def thinks(*messages):
        ask(server, Request(messages, (PRICE,)), reasoning_effort="low")
        return "thinking" in server.body

    native = {"provider": "anthropic", "message": {"thinking_blocks": [THINKING]}}
    signed = follow_up(Message("assistant", "", TWO_CALLS, native=native)).messages
    unsigned = follow_up(Message("assistant", "", TWO_CALLS)).messages
    assert not thinks(*unsigned)
    assert thinks(*unsigned, Message("assistant", "Two."), QUESTION)
    assert thinks(*signed, *unsigned[1:])


@pytest.mark.parametrize(
    ("field", "sent"),
    [({"type": "integer", "minimum": 1}, {"type": "integer"}), ({}, None), ({"type": "object"}, None)],
)
def test_a_schema_is_sent_if_claude_has_a_form_for_it(server, field, sent):
    ask(server, Request((QUESTION,), schema=PRODUCT | {"properties": {"product": field}}))
    expected = sent and {"format": {"type": "json_schema", "schema": PRODUCT | {"properties": {"product": sent}}}}
    assert server.body.get("output_config") == expected


def test_the_last_step_forbids_calls(server):
    ask(server, Request((QUESTION,), (PRICE,), may_call=False), params={"tool_choice": "required"})
    assert server.body["tool_choice"] == {"type": "none"}


@pytest.mark.parametrize("variable", ["ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"])
@pytest.mark.parametrize("path", ["", "/", "/v1", "/v1/messages"])
def test_the_address_and_key_from_the_environment(server, monkeypatch, variable, path):
    monkeypatch.setenv(variable, f"{server.url}/proxy{path}")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key\n")
    ask(server, base_url=None)
    assert (server.seen[0].path, server.seen[0].headers["x-api-key"]) == ("/proxy/v1/messages", "key")


def test_a_token_is_used_without_a_key(server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "token")
    ask(server)
    ask(server, api_key="own")
    sent = [(seen.headers["Authorization"], seen.headers["x-api-key"]) for seen in server.seen]
    assert sent == [("Bearer token", None), (None, "own")]


def test_anthropic_itself_needs_a_key(server):
    assert "set ANTHROPIC_API_KEY" in str(providers.failure(create_adapter, Model("anthropic/claude-haiku-4-5")))


@pytest.mark.parametrize(
    ("params", "is_direct"),
    [({"top_k": 1, "user": None}, True), ({"user": "me"}, False), ({"reasoning_effort": {"effort": "low"}}, False)],
)
def test_unknown_params_go_through_litellm(params, is_direct):
    assert can_call_directly(Model("anthropic/claude-haiku-4-5", api_key="key", params=params)) is is_direct
