from functools import partial

import pytest

from runner.messages import Message, ToolCall
from runner.models.direct_backend import DirectBackend
from runner.models.protocol import Model, Request, Tokens
from runner.models.providers.routing import choose_openai_api
from tests.models import providers
from tests.models.providers import (
    ASK,
    CALLS,
    PRICE,
    PRODUCT,
    QUESTION,
    follow_up,
    output_message,
    plain,
    plain_and_streamed,
    responses,
    responses_events,
    stream,
)

REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2ln"}
STARTED = responses_events({"status": "completed", "output": [output_message("Once")]})[:-1]


@pytest.fixture
def server(monkeypatch):
    providers.clear_provider_variables(monkeypatch)
    with providers.serving() as server:
        server.script(responses("ok"))
        yield server


def ask(server, request=ASK, streamed=False, name="openai/gpt-6-luna", **settings):
    model = Model(name, **{"base_url": server.url, "api": "responses", **settings})
    return providers.heard(DirectBackend(), model, request, streamed)


failure = partial(providers.failure, ask)


@plain_and_streamed
def test_text_calls_and_tokens(server, streamed):
    server.script(responses("잠깐만요.", CALLS))
    reply = ask(server, ASK, streamed)
    assert (reply.message.content, providers.parsed_calls(reply)) == ("잠깐만요.", CALLS)
    assert (reply.tokens, reply.cut_off, reply.message.native) == (Tokens(30, 7, 20), False, None)


def test_a_bare_request(server):
    assert ask(server).model == "fake"
    assert server.body == {
        "model": "gpt-6-luna",
        "input": [{"type": "message", "role": "user", "content": "How much?"}],
        "store": False,
        "include": ["reasoning.encrypted_content"],
    }


def test_a_model_that_does_not_reason_is_not_asked_to(server):
    ask(server, name="openai/gpt-4.1", reasoning_effort="high")
    assert server.body.keys() == {"model", "input", "store"}


def test_tokens_written_to_the_cache(server):
    details = {"cached_tokens": 20, "cache_write_tokens": 5}
    server.script(responses("ok", usage={"input_tokens": 30, "output_tokens": 7, "input_tokens_details": details}))
    assert ask(server).tokens == Tokens(30, 7, cached=20, written=5)


def test_a_last_event_without_the_items(server):
    call = {"type": "function_call", "call_id": "a", "name": "now", "arguments": ""}
    events = responses_events({"status": "completed", "output": [output_message("Wait."), call]})
    server.script(stream(*events[:-1], {"type": "response.completed", "response": {"output": []}}))
    assert ask(server, ASK, True).message == Message("assistant", "Wait.", (ToolCall("a", "now", "{}"),))


@pytest.mark.parametrize("status", [None, "complete"])
def test_a_server_with_its_own_word_for_success(server, status):
    server.script(responses("ok", status=status))
    assert ask(server).message.content == "ok"


@plain_and_streamed
def test_cut_off_while_reasoning(server, streamed):
    server.script(
        responses(reasoning=[REASONING], status="incomplete", incomplete_details={"reason": "max_output_tokens"})
    )
    reply = ask(server, ASK, streamed)
    assert (reply.cut_off, reply.message.content, reply.tokens.output) == (True, "", 7)


@plain_and_streamed
@pytest.mark.parametrize(
    ("fields", "transient", "words"),
    [
        ({"output": [output_message("", content=[{"type": "refusal", "refusal": "No."}])]}, False, "answer (No.)"),
        ({"status": "incomplete", "incomplete_details": {"reason": "content_filter"}}, False, "content filter"),
        ({"status": "failed", "error": {"code": "invalid_prompt", "message": "Flagged."}}, False, "answer (Flagged.)"),
        ({"status": "failed", "error": {"code": "server_error", "message": "Oops."}}, True, "(Oops.)"),
    ],
)
def test_a_declined_or_failed_response_is_billed(server, streamed, fields, transient, words):
    server.script(responses(**fields))
    error = failure(server, ASK, streamed)
    assert words in str(error)
    assert (error.transient, error.billed.tokens) == (transient, Tokens(30, 7, 20))


@pytest.mark.parametrize(
    ("answer", "transient", "words"),
    [
        (plain({"error": {"message": "Incorrect API key"}}, 401), False, "check OPENAI_API_KEY"),
        (plain({"error": {"message": "Quota.", "code": "insufficient_quota"}}, 429), False, "no credit"),
        (plain({"error": "Overloaded"}), True, "(Overloaded)"),
        (plain({"status": "queued", "output": []}), True, "(queued)"),
        (plain({"choices": []}), True, "check `base_url`"),
        (stream(*STARTED), True, "ended early"),
        (stream(*STARTED, None), True, "dropped"),
        (stream(*STARTED, {"type": "error", "code": "server_error", "message": "Oops."}), True, "(Oops.)"),
        (stream({"type": "error", "error": {"code": "invalid_prompt", "message": "Flagged."}}), False, "declined"),
        (stream({"type": "error", "error": {"code": "context_length_exceeded"}}), False, "shorten the prompt"),
    ],
)
def test_errors(server, answer, transient, words):
    server.script(answer)
    error = failure(server, ASK, True)
    assert words in str(error)
    assert error.transient is transient


@plain_and_streamed
def test_reasoning_goes_back_to_its_own_server_alone(server, streamed):
    server.script(responses("Wait.", CALLS, [REASONING]))
    request = follow_up(ask(server, ASK, streamed).message)
    ask(server, request)
    items = server.body["input"][1:]
    assert items[:2] == [REASONING, output_message("Wait.")]
    ids = [(item.get("id"), item["call_id"]) for item in items[2:]]
    assert ids == [("fc_0", "call_0"), ("fc_1", "call_1"), (None, "call_0"), (None, "call_1")]
    with providers.serving() as other:
        other.script(responses("ok"))
        ask(other, request)
    assert [item for item in other.body["input"] if "id" in item] == []


def test_ids_do_not_go_back_without_their_reasoning(server):
    unencrypted = REASONING | {"encrypted_content": None}
    server.script(responses(output=[unencrypted, output_message("Two.", phase="final_answer")]))
    ask(server, follow_up(ask(server).message))
    assert server.body["input"][1] == {
        "type": "message",
        "role": "assistant",
        "content": "Two.",
        "phase": "final_answer",
    }


def test_a_conversation_that_began_in_chat_completions_continues(server):
    native = {"provider": server.url.replace("http://", "openai@"), "message": {"reasoning_content": "Hm."}}
    ask(server, follow_up(Message("assistant", "", (ToolCall("a", "price", "{"),), native=native)))
    assert server.body["input"][1:] == [
        {"type": "function_call", "call_id": "a", "name": "price", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "a", "output": "0 dollars"},
    ]


def test_tools_are_not_strict_and_a_closed_schema_is(server):
    ask(server, Request((QUESTION,), (PRICE,), may_call=False, schema=PRODUCT))
    assert (server.body["tools"][0]["strict"], server.body["tool_choice"]) == (False, "none")
    assert server.body["text"]["format"] == {"type": "json_schema", "name": "answer", "schema": PRODUCT, "strict": True}


@pytest.mark.parametrize(
    ("params", "key", "value"),
    [
        ({"max_tokens": 5}, "max_output_tokens", 16),
        ({"max_completion_tokens": 500}, "max_output_tokens", 100),
        (
            {"reasoning_effort": "minimal", "reasoning": {"summary": "auto"}},
            "reasoning",
            {"effort": "low", "summary": "auto"},
        ),
        ({"reasoning_effort": "newer"}, "reasoning", {"effort": "newer"}),
        ({"include": ["other"]}, "include", ["other", "reasoning.encrypted_content"]),
        ({"include": None}, "include", None),
        ({"stream_options": {"include_usage": True}}, "stream_options", None),
        ({"store": True}, "store", True),
    ],
)
def test_params(server, params, key, value):
    ask(server, Request((QUESTION,), max_tokens=100), True, params=params)
    assert server.body.get(key) == value


@pytest.mark.parametrize("key", ["reasoning", "text"])
def test_a_param_that_must_be_a_mapping(server, key):
    assert f"`params.{key}`" in str(failure(server, params={key: "high"}))


def test_the_address_and_key_from_the_environment(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1/")
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    ask(server, base_url=None)
    assert (server.seen[0].path, server.seen[0].headers["Authorization"]) == ("/v1/responses", "Bearer key")


def test_the_default_api(server):
    assert choose_openai_api(Model("openai/gpt-6-luna")) == "responses"
    assert choose_openai_api(Model("openai/gpt-6-luna", params={"seed": 1})) == "chat"
    assert choose_openai_api(Model("openai/gpt-6-luna", server.url)) == "chat"
    assert choose_openai_api(Model("openai/gpt-4.1")) == "chat"
