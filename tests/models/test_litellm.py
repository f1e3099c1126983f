import asyncio
import json
import os
import subprocess
import sys
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from runner.messages import Attachment, Message, ToolCall
from runner.models.litellm_backend import LiteLLMBackend
from runner.models.protocol import Model, ModelError, Request, Tokens
from tests.models import providers
from tests.models.providers import ASK, HANG_UP, PRICE, PRODUCT, QUESTION, anthropic, gemini, openai, plain, stream

OPENAI, CLAUDE, GEMINI = "openai/gpt-4o-mini", "anthropic/claude-haiku-4-5", "gemini/gemini-3.5-flash"
REPLY_FORMATS = {OPENAI: openai, CLAUDE: anthropic, GEMINI: gemini}
CALLS = [("price", {"product": "펜"}), ("price", {"product": "ink"})]
THINKING = [
    {"type": "thinking", "thinking": "Look it up.", "signature": "Zmlyc3Q="},
    {"type": "redacted_thinking", "data": "aGlkZGVu"},
    {"type": "thinking", "thinking": "Both.", "signature": "c2Vjb25k"},
]
SIGNATURE = "c2lnbmVkIGJ5IEdlbWluaQ=="

pytestmark = pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier", "ignore::DeprecationWarning:litellm")
every_provider = pytest.mark.parametrize("name", REPLY_FORMATS)
plain_and_streamed = pytest.mark.parametrize("streamed", [False, True], ids=["plain", "streamed"])


@pytest.fixture
def server(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith(("_API_KEY", "_AUTH_TOKEN", "_BASE_URL", "_API_BASE", "_PROXY")):
            monkeypatch.delenv(name)
    with providers.serving() as server:
        yield server


def ask(server, name, request=ASK, streamed=False, **settings):
    model = Model(name, **{"base_url": server.url, "api_key": "sk-test", **settings})
    return providers.heard(LiteLLMBackend(), model, request, streamed)


failure = partial(providers.failure, ask)


def after(reply, **settings):
    """The next request of a tool loop, with new ids and by way of the journal, as the gateway may make it."""
    calls = tuple(replace(call, id=f"own_{i}") for i, call in enumerate(reply.message.calls))
    message = Message.from_json(json.loads(json.dumps(replace(reply.message, calls=calls).to_json())), bytes)
    results = (Message("tool", "5", call_id=call.id) for call in calls)
    return Request((QUESTION, message, *results), **{"tools": (PRICE,), **settings})


@every_provider
@plain_and_streamed
def test_text_calls_and_tokens(server, name, streamed):
    server.script(REPLY_FORMATS[name]("잠깐만요.", CALLS))
    reply = ask(server, name, Request((QUESTION,), (PRICE,)), streamed)
    assert reply.message.content == "잠깐만요."
    assert [(call.name, json.loads(call.arguments)) for call in reply.message.calls] == CALLS
    assert (reply.tokens, reply.cut_off, reply.message.native, len(server.seen)) == (Tokens(30, 7, 20), False, None, 1)


@pytest.mark.parametrize(("name", "finish"), [(OPENAI, "length"), (CLAUDE, "max_tokens"), (GEMINI, "MAX_TOKENS")])
@plain_and_streamed
def test_cut_off(server, name, finish, streamed):
    server.script(REPLY_FORMATS[name]("Once upon", finish=finish))
    assert ask(server, name, ASK, streamed).cut_off


@pytest.mark.parametrize(("name", "finish"), [(OPENAI, "content_filter"), (CLAUDE, "refusal"), (GEMINI, "SAFETY")])
@plain_and_streamed
def test_a_declined_request_is_not_retried(server, name, finish, streamed):
    server.script(REPLY_FORMATS[name]("I", finish=finish))
    error = failure(server, name, ASK, streamed)
    assert "declined" in str(error) and not error.transient


def test_settings_and_files_reach_anthropic(server):
    server.script(anthropic("ok"))
    files = (Attachment("a.png", "image/png", "", b"png"), Attachment("a.pdf", "application/pdf", "", b"pdf"))
    request = Request((Message("system", "Be brief."), Message("user", "Read.", files=files)), max_tokens=50)
    ask(server, CLAUDE, request, temperature=0, params={"top_k": 3})
    assert [server.body[key] for key in ("model", "max_tokens", "temperature", "top_k")] == [
        "claude-haiku-4-5",
        50,
        0,
        3,
    ]
    assert [part["type"] for part in server.body["messages"][0]["content"]] == ["text", "image", "document"]
    assert server.seen[0].headers["x-api-key"] == "sk-test"


@plain_and_streamed
def test_thinking_blocks_go_back_to_anthropic(server, streamed):
    server.script(anthropic("Wait.", CALLS, thinking=THINKING), anthropic("ok"))
    reply = ask(server, CLAUDE, Request((QUESTION,), (PRICE,)), streamed)
    assert reply.message.native == {"provider": "anthropic", "message": {"thinking_blocks": THINKING}}
    ask(server, CLAUDE, after(reply), streamed)
    blocks = server.body["messages"][1]["content"]
    assert blocks[:3] == THINKING
    assert [block.get("id") for block in blocks[3:]] == [None, "own_0", "own_1"]


@plain_and_streamed
def test_signatures_go_back_to_gemini_by_position(server, streamed):
    server.script(gemini("Wait.", CALLS, signature=SIGNATURE), gemini("ok"))
    reply = ask(server, GEMINI, Request((QUESTION,), (PRICE,)), streamed)
    assert all(call.id and "__thought__" not in call.id for call in reply.message.calls)
    ask(server, GEMINI, after(reply), streamed)
    assert [part.get("thoughtSignature") for part in server.body["contents"][1]["parts"]] == [None, SIGNATURE, None]


@plain_and_streamed
def test_a_signature_on_text_goes_back_to_gemini(server, streamed):
    server.script(gemini("Five.", signature=SIGNATURE))
    reply = ask(server, GEMINI, ASK, streamed)
    ask(server, GEMINI, Request((QUESTION, reply.message, QUESTION)))
    assert server.body["contents"][1]["parts"] == [{"text": "Five.", "thoughtSignature": SIGNATURE}]


@pytest.mark.parametrize(("first", "second"), [(CLAUDE, GEMINI), (CLAUDE, OPENAI), (GEMINI, CLAUDE), (GEMINI, OPENAI)])
def test_a_fallback_gets_the_calls_without_the_signatures(server, first, second):
    signed = anthropic("", CALLS, thinking=THINKING) if first == CLAUDE else gemini("", CALLS, signature=SIGNATURE)
    server.script(signed, REPLY_FORMATS[second]("ok"))
    assert ask(server, second, after(ask(server, first))).message.content == "ok"
    sent = json.dumps(server.body)
    assert "ink" in sent
    assert not [secret for secret in (SIGNATURE, "Zmlyc3Q=", "aGlkZGVu", "Look it up.") if secret in sent]


MALFORMED_CALL = (
    QUESTION,
    Message("assistant", "", (ToolCall("functions.price:0", "price", '{"product": '),)),
    Message("tool", "That is not JSON.", call_id="functions.price:0"),
)


@pytest.mark.parametrize("tools", [(), (PRICE,)], ids=["no tools", "tools"])
def test_anthropic_takes_earlier_calls_and_may_not_call(server, tools):
    server.script(anthropic("ok"))
    ask(server, CLAUDE, Request(MALFORMED_CALL, tools, may_call=not tools, schema=PRODUCT))
    (call,), (result,) = (message["content"] for message in server.body["messages"][1:])
    assert (call["input"], call["id"], result["tool_use_id"]) == ({}, "functions_price_0", "functions_price_0")
    assert [tool["name"] for tool in server.body["tools"]] == ["price"]
    assert server.body["tool_choice"] == {"type": "none"}


@pytest.mark.parametrize("tools", [(), (PRICE,)], ids=["no tools", "tools"])
def test_gemini_takes_earlier_calls_and_may_not_call(server, tools):
    server.script(gemini("ok"))
    ask(server, GEMINI, Request(MALFORMED_CALL, tools, may_call=not tools, schema=PRODUCT))
    (call,), (result,) = (content["parts"] for content in server.body["contents"][1:])
    assert call["function_call"]["name"] == result["function_response"]["name"] == "price"
    assert call["thoughtSignature"], "Gemini 3 refuses a call without at least the documented placeholder"
    assert server.body["toolConfig"] == {"functionCallingConfig": {"mode": "NONE"}}
    assert "response_mime_type" not in server.body.get("generationConfig", {})


def test_a_provider_that_cannot_forbid_calls_still_answers(server):
    message = {"role": "assistant", "content": [{"text": "ok"}]}
    usage = {"inputTokens": 3, "outputTokens": 1, "totalTokens": 4}
    server.script(plain({"output": {"message": message}, "stopReason": "end_turn", "usage": usage}))
    name, params = "bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0", {"aws_region_name": "us-east-1"}
    assert ask(server, name, Request(MALFORMED_CALL), params=params).message.content == "ok"
    assert len(server.seen) == 1


@pytest.mark.parametrize(
    ("name", "field"), [(OPENAI, "json_schema"), (CLAUDE, "json_schema"), (GEMINI, "response_json_schema")]
)
def test_a_schema_goes_to_models_that_take_one(server, name, field):
    server.script(REPLY_FORMATS[name]('{"product": "pen"}'))
    schema = deepcopy(PRODUCT)
    assert ask(server, name, Request((QUESTION,), schema=schema)).message.content == '{"product": "pen"}'
    assert field in json.dumps(server.body) and schema == PRODUCT


def test_no_schema_goes_to_an_unlisted_model(server):
    server.script(openai("{}"))
    ask(server, "openai/unlisted", Request((QUESTION,), schema=PRODUCT))
    assert "response_format" not in server.body


@plain_and_streamed
def test_a_forced_tool_comes_back_as_text(server, streamed):
    server.script(anthropic(calls=[("json_tool_call", {"any": 1})]))
    reply = ask(server, CLAUDE, Request((QUESTION,), schema={"type": "object", "additionalProperties": True}), streamed)
    assert server.body["tool_choice"]["name"] == "json_tool_call"
    assert (json.loads(reply.message.content), reply.message.calls) == ({"any": 1}, ())


@every_provider
@plain_and_streamed
@pytest.mark.parametrize(("status", "transient"), [(400, False), (404, False), (422, False), (429, True), (503, True)])
def test_an_error_takes_one_request(server, name, streamed, status, transient):
    server.script(plain({"error": {"message": "Not now."}}, status, Retry_After="3"))
    error = failure(server, name, ASK, streamed)
    assert str(error).startswith(f"{server.url} answered {status} (Not now.); ")
    assert (error.transient, error.retry_after, len(server.seen)) == (transient, 3 if transient else None, 1)


@every_provider
@plain_and_streamed
def test_lost_connections_are_transient(server, name, streamed):
    server.script(HANG_UP)
    assert failure(server, name, ASK, streamed).transient
    assert len(server.seen) == 1
    url = providers.closed_url()
    error = failure(server, name, ASK, streamed, base_url=url)
    assert error.transient and str(error).startswith(f"cannot reach {url} ")


@every_provider
@plain_and_streamed
def test_a_web_page_is_transient(server, name, streamed):
    server.script(plain("<html><title>Chat</title></html>"))
    assert failure(server, name, ASK, streamed).transient


BEGUN = providers.anthropic_events([{"type": "text", "text": "Once"}], "end_turn")[:4]


@pytest.mark.parametrize(
    ("name", "events", "reason"),
    [
        (OPENAI, [providers.chunk(content="Once")], "finish"),
        (OPENAI, [providers.chunk(content="Once"), {"error": {"message": "Overloaded"}}], "(Overloaded)"),
        (CLAUDE, BEGUN, "finish"),
        (CLAUDE, [*BEGUN, None], "dropped"),
        (CLAUDE, [*BEGUN, {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}], "(Busy)"),
        (GEMINI, [providers.gemini_response([{"text": "Once"}])], "finish"),
    ],
)
def test_a_broken_stream_is_transient(server, name, events, reason):
    server.script(stream(*events))
    error = failure(server, name, ASK, True)
    assert error.transient and reason in str(error)


@plain_and_streamed
def test_overflow(server, streamed):
    detail = {"type": "invalid_request_error", "message": "prompt is too long: 210000 tokens > 200000 maximum"}
    server.script(plain({"type": "error", "error": detail}, 400))
    assert failure(server, CLAUDE, ASK, streamed).too_long


def test_a_bad_key_names_its_variable(server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", " sk-wrong\n")
    server.script(plain({"type": "error", "error": {"message": "invalid x-api-key"}}, 401))
    assert str(failure(server, CLAUDE, api_key=None)).endswith("(invalid x-api-key); check ANTHROPIC_API_KEY")
    assert server.seen[0].headers["x-api-key"] == "sk-wrong"


def test_a_setting_that_the_provider_lacks_is_final(server):
    error = failure(server, CLAUDE, params={"logit_bias": {"1": 1}})
    assert "logit_bias" in str(error) and not error.transient and not server.seen


@pytest.mark.parametrize(
    ("name", "words"),
    [
        (CLAUDE, "set ANTHROPIC_API_KEY,"),
        (GEMINI, "set GEMINI_API_KEY,"),
        ("claude-haiku-4-5", "set ANTHROPIC_API_KEY,"),
        ("together_ai/any", "set TOGETHERAI_API_KEY,"),
        (OPENAI, "set OPENAI_API_KEY,"),
        ("antropic/claude", "did you mean `anthropic/`?"),
        ("mystery", "no provider"),
    ],
)
def test_prepare_names_what_is_missing(server, name, words):
    with pytest.raises(ModelError, match=words.replace("?", r"\?")):
        asyncio.run(LiteLLMBackend().prepare(Model(name)))


def test_a_compatible_server_needs_no_key(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.script(openai("ok"))
    assert ask(server, "openai/fake", base_url=None, api_key=None).message.content == "ok"


@plain_and_streamed
def test_ollama_gets_one_request(server, monkeypatch, streamed):
    monkeypatch.setenv("OLLAMA_API_BASE", server.url)
    message = {"role": "assistant", "content": "ok"}
    done = {"done": True, "done_reason": "stop", "prompt_eval_count": 3, "eval_count": 1}
    server.script(
        plain({"model": f"unlisted-{streamed}", "created_at": "2025-01-01T00:00:00Z", "message": message, **done})
    )
    reply = ask(server, f"ollama_chat/unlisted-{streamed}", Request((QUESTION,), (PRICE,)), streamed, api_key=None)
    assert (reply.message.content, reply.tokens) == ("ok", Tokens(3, 1))
    assert [seen.path for seen in server.seen] == ["/api/chat"]


def test_closing_one_backend_leaves_another_running(server):
    server.script(lambda seen: providers.Answer([0.1, *anthropic("ok")(seen).blocks]))
    model = Model(CLAUDE, server.url, "sk-test")

    async def overlap():
        first, second = LiteLLMBackend(), LiteLLMBackend()
        await first.send(model, ASK, None)
        running = asyncio.create_task(second.send(model, ASK, None))
        while len(server.seen) < 2:
            await asyncio.sleep(0.005)
        await first.close()
        return await running

    assert asyncio.run(overlap()).message.content == "ok"


QUIET = """
import asyncio, contextlib, gc, sys
from runner.models.litellm_backend import LiteLLMBackend
from runner.models.protocol import Model, ModelError
from tests.models import providers as p

assert "litellm" not in sys.modules

def only_loopback(event, args):
    if event == "socket.getaddrinfo" and args[0] != "127.0.0.1":
        print("looked up", args[0])
        raise OSError

async def give_up(model, on_text):
    before, sending = len(server.seen), asyncio.create_task(backend.send(model, p.ASK, on_text))
    while len(server.seen) == before:
        assert not sending.done(), sending
        await asyncio.sleep(0.01)
    sending.cancel()

sys.addaudithook(only_loopback)
backend = LiteLLMBackend()
with p.serving() as server:
    for name, speak in {"openai/x": p.openai, "anthropic/claude-haiku-4-5": p.anthropic, "gemini/x": p.gemini}.items():
        model = Model(name, server.url, "sk-test")
        for on_text in (None, len):
            server.script(p.plain("down", 500), p.raw_stream(5))
            with contextlib.suppress(ModelError):
                p.exchange(backend, model, on_text=on_text)
            asyncio.run(give_up(model, on_text))
            server.script(speak("ok"))
            assert p.exchange(backend, model, on_text=on_text).message.content == "ok"
gc.collect()
"""


def test_nothing_is_printed_or_fetched_over_many_event_loops():
    command = [sys.executable, "-W", "always::ResourceWarning", "-c", QUIET]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], env={}, capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_the_responses_api_works_through_litellm(project, model):
    content = [{"type": "output_text", "text": "ok", "annotations": []}]
    item = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content}
    usage = {"input_tokens": 3, "output_tokens": 1, "total_tokens": 4}
    model.says(
        plain({"id": "r", "created_at": 1, "model": "m", "status": "completed", "output": [item], "usage": usage})
    )
    assert (
        project.output({"models": {"default": {"via": "litellm", "api": "responses"}}, "nodes": {"a": {"prompt": "x"}}})
        == "ok"
    )
    assert (model.server.seen[0].path, model.requests[0]["store"]) == ("/v1/responses", False)
