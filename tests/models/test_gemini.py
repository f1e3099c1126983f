import json
from functools import partial

import pytest

from runner.messages import Attachment, Message, ToolCall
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
    event,
    follow_up,
    gemini,
    gemini_response,
    plain,
    plain_and_streamed,
    raw_stream,
    stream,
)

SIGNATURE = "c2ln"
STARTED = gemini_response([{"text": "Once"}])
TWO_CALLS = (ToolCall("a", "price", '{"product": "pen"}'), ToolCall("b", "price", "{"))


def error_body(code, message, *details):
    return {"error": {"code": code, "message": message, "details": list(details)}}


def sent_signatures(server):
    return [part.get("thoughtSignature") for part in server.body["contents"][1]["parts"]]


@pytest.fixture
def server(monkeypatch):
    providers.clear_provider_variables(monkeypatch)
    with providers.serving() as server:
        server.script(gemini("ok"))
        yield server


def ask(server, request=ASK, streamed=False, name="gemini/gemini-3.5-flash", **settings):
    model = Model(name, **{"base_url": server.url, **settings})
    return providers.heard(DirectBackend(), model, request, streamed)


failure = partial(providers.failure, ask)


@plain_and_streamed
def test_text_calls_and_tokens(server, streamed):
    server.script(gemini("잠깐만요.", CALLS))
    reply = ask(server, ASK, streamed)
    assert (reply.message.content, providers.parsed_calls(reply)) == ("잠깐만요.", CALLS)
    assert (reply.tokens, reply.cut_off, reply.message.native) == (Tokens(30, 7, 20), False, None)


def test_a_bare_request(server):
    ask(server, name="gemini/models/gemini-3.5-flash")
    assert server.body == {"contents": [{"role": "user", "parts": [{"text": "How much?"}]}]}
    assert server.seen[0].path == "/models/gemini-3.5-flash:generateContent"


def test_thoughts_are_no_part_of_the_text(server):
    body = gemini_response([{"text": "Hm.", "thought": True}, {"text": "Two."}], "STOP")
    server.script(plain(body | {"modelVersion": "gemini-3.5-flash-001"}))
    reply = ask(server)
    assert (reply.message.content, reply.model) == ("Two.", "gemini-3.5-flash-001")


@plain_and_streamed
@pytest.mark.parametrize("finish", ["MAX_TOKENS", "CONTINUATION"])
def test_cut_off_while_thinking(server, streamed, finish):
    server.script(gemini(finish=finish))
    reply = ask(server, ASK, streamed)
    assert (reply.cut_off, reply.message.content, reply.tokens.output) == (True, "", 7)


@plain_and_streamed
@pytest.mark.parametrize("finish", ["SAFETY", "RECITATION", "PROHIBITED_CONTENT", "ESCALATION"])
def test_a_blocked_reply_is_billed_and_not_retried(server, streamed, finish):
    server.script(gemini("I", finish=finish))
    error = failure(server, ASK, streamed)
    assert finish in str(error)
    assert (error.transient, error.billed.tokens) == (False, Tokens(30, 7, 20))


@pytest.mark.parametrize("send", [plain, stream])
def test_a_blocked_prompt(server, send):
    server.script(send({"promptFeedback": {"blockReason": "BLOCKLIST"}}))
    error = failure(server)
    assert "blocked the prompt: BLOCKLIST" in str(error)
    assert not error.transient


@pytest.mark.parametrize("finish", ["MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL"])
def test_an_unusable_call_goes_back_to_the_model(server, finish):
    server.script(plain({"candidates": [{"finishReason": finish, "finishMessage": "No such function: cost"}]}))
    error = failure(server)
    assert "No such function: cost" in str(error)
    assert "No such function: cost" in error.feedback


@pytest.mark.parametrize(
    ("status", "body", "transient", "words"),
    [
        (400, error_body(400, "API key not valid."), False, "check GEMINI_API_KEY"),
        (400, error_body(400, "The input token count exceeds the maximum number of tokens"), False, "shorten"),
        (503, error_body(503, "The model is overloaded."), True, "overloaded"),
        (200, {"candidates": [{"finishReason": "OTHER"}]}, True, "(OTHER)"),
        (200, {"up": 1}, True, "check `base_url`"),
    ],
)
def test_errors(server, status, body, transient, words):
    server.script(plain(body, status))
    error = failure(server)
    assert words in str(error)
    assert error.transient is transient


def test_the_wait_in_a_rate_limit_error(server):
    server.script(plain(error_body(429, "Quota exceeded.", {"retryDelay": "34s"}), 429))
    assert failure(server).retry_after == 34


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        ([event(error_body(503, "Overloaded"))], "(Overloaded)"),
        ([json.dumps(error_body(503, "Overloaded"), indent=2).encode()], "(Overloaded)"),
        ([], "ended early"),
    ],
    ids=["event", "bare JSON", "nothing"],
)
def test_a_broken_stream_is_billed_and_retried(server, ending, words):
    server.script(raw_stream(event(STARTED), *ending))
    error = failure(server, ASK, True)
    assert words in str(error)
    assert (error.transient, error.billed.tokens.input) == (True, 30)


@plain_and_streamed
def test_a_signature_goes_back_on_its_call(server, streamed):
    server.script(gemini("Wait.", CALLS, signature=SIGNATURE))
    ask(server, follow_up(ask(server, ASK, streamed).message))
    assert sent_signatures(server) == [None, SIGNATURE, None]
    results = [{"functionResponse": {"name": "price", "response": {"output": f"{i} dollars"}}} for i in (0, 1)]
    assert server.body["contents"][2] == {"role": "user", "parts": results}


def test_a_signature_in_the_last_chunk_goes_back_on_the_whole_text(server):
    server.script(stream(STARTED, STARTED, gemini_response([{"text": "", "thoughtSignature": SIGNATURE}], "STOP")))
    ask(server, follow_up(ask(server, ASK, True).message))
    assert server.body["contents"][1]["parts"] == [{"text": "OnceOnce", "thoughtSignature": SIGNATURE}]


def test_the_id_of_a_call_goes_back_on_its_result(server):
    server.script(plain(gemini_response([{"functionCall": {"id": "x1", "name": "price"}}], "STOP")))
    ask(server, follow_up(ask(server).message))
    _, (call,), (result,) = (content["parts"] for content in server.body["contents"])
    assert (call["functionCall"]["id"], result["functionResponse"]["id"]) == ("x1", "x1")


def test_signatures_that_were_recorded_through_litellm_go_back(server):
    native = {"provider": "gemini", "message": {"thought_signatures": [SIGNATURE]}}
    ask(server, follow_up(Message("assistant", "Five.", native=native)))
    assert sent_signatures(server) == [SIGNATURE]
    native["calls"] = [{"provider_specific_fields": {"thought_signature": SIGNATURE}}, {}]
    ask(server, follow_up(Message("assistant", "Wait.", TWO_CALLS, native=native)))
    assert sent_signatures(server) == [None, SIGNATURE, None]


@pytest.mark.parametrize(
    ("name", "signature"),
    [("gemini-3.5-flash", "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="), ("gemini-2.5-pro", None)],
)
def test_the_call_of_another_model_skips_the_signature_check(server, name, signature):
    ask(server, follow_up(Message("assistant", "", TWO_CALLS)), name=f"gemini/{name}")
    assert sent_signatures(server) == [signature, None]


def test_the_images_of_tools_follow_all_results(server):
    image = Attachment("a.png", "image/png", "", b"png")
    results = (Message("tool", "Shown.", call_id="a", files=(image,)), Message("tool", "2", call_id="b"))
    ask(server, Request((QUESTION, Message("assistant", "", TWO_CALLS), *results), (PRICE,)))
    kinds = [[next(iter(part)) for part in content["parts"]] for content in server.body["contents"][2:]]
    assert kinds == [["functionResponse", "functionResponse"], ["text", "inlineData"]]


def test_no_message_is_blank(server):
    ask(server, Request((Message("system", ""), QUESTION, Message("assistant", ""), Message("user", ""))))
    assert "systemInstruction" not in server.body
    assert [content["parts"][0]["text"] for content in server.body["contents"]] == ["How much?", *["(empty)"] * 2]


@pytest.mark.parametrize(
    ("name", "effort", "config"),
    [
        ("gemini-2.5-flash", "none", {"thinkingBudget": 0}),
        ("gemini-2.5-pro", "none", {"thinkingBudget": 1024}),
        ("gemini-3.5-flash", "none", {"thinkingLevel": "minimal"}),
        ("gemini-3.1-pro-preview", "minimal", {"thinkingLevel": "low"}),
        ("gemini-3.5-flash", "max", {"thinkingLevel": "high"}),
    ],
)
def test_reasoning_effort(server, name, effort, config):
    ask(server, name=f"gemini/{name}", reasoning_effort=effort)
    assert server.body["generationConfig"] == {"thinkingConfig": config}


def test_a_schema_is_sent_only_without_tools(server):
    ask(server, Request((QUESTION,), schema=PRODUCT))
    assert server.body["generationConfig"] == {"responseMimeType": "application/json", "responseJsonSchema": PRODUCT}
    ask(server, Request((QUESTION,), (PRICE,), may_call=False, schema=PRODUCT))
    assert "generationConfig" not in server.body
    assert server.body["toolConfig"] == {"functionCallingConfig": {"mode": "NONE"}}


def test_the_address_and_key_from_the_environment(server, monkeypatch):
    monkeypatch.setenv("GEMINI_API_BASE", f"{server.url}/v1beta/?team=a")
    monkeypatch.setenv("GOOGLE_API_KEY", "google")
    ask(server, ASK, True, base_url=None)
    monkeypatch.setenv("GEMINI_API_KEY", "gemini")
    ask(server)
    ask(server, api_key="own")
    assert server.seen[0].path == "/v1beta/models/gemini-3.5-flash:streamGenerateContent?team=a&alt=sse"
    assert [seen.headers["x-goog-api-key"] for seen in server.seen] == ["google", "gemini", "own"]


def test_google_itself_needs_a_key(server):
    assert "set GEMINI_API_KEY" in str(providers.failure(create_adapter, Model("gemini/gemini-3.5-flash")))
    adapter = create_adapter(Model("gemini/gemini-3.5-flash", api_key="key"))
    assert adapter.url.geturl() == "https://generativelanguage.googleapis.com/v1beta"


@pytest.mark.parametrize(
    ("params", "is_direct"),
    [
        ({"reasoning_effort": "low", "tool_choice": "required"}, True),
        ({"reasoning_effort": "disable"}, False),
        ({"tool_choice": "validated"}, False),
        ({"thinking": {"type": "enabled"}}, False),
    ],
)
def test_unknown_params_go_through_litellm(params, is_direct):
    assert can_call_directly(Model("gemini/gemini-3.5-flash", params=params)) is is_direct
