import asyncio
import json
import os
import shutil
import ssl
import subprocess
import threading
import time
from email.utils import formatdate
from functools import partial

import pytest

from runner.messages import Attachment, Message, ToolCall
from runner.models.direct_backend import DirectBackend
from runner.models.protocol import Model, ModelError, Reply, Request, Tokens
from runner.models.providers.openai_chat import ChatAdapter
from tests.models import providers
from tests.models.providers import ASK, PRICE, PRODUCT, QUESTION, chunk, completion, openai, plain, raw_stream, stream

plain_and_streamed = pytest.mark.parametrize("streamed", [False, True], ids=["plain", "streamed"])


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name in list(os.environ):
        if name.upper().startswith(("OPENAI_", "SSL_CERT_")) or name.upper().endswith(("_PROXY", "_CA_BUNDLE")):
            monkeypatch.delenv(name)


@pytest.fixture
def server():
    with providers.serving() as server:
        server.script(openai("ok"))
        yield server


def ask(server, request=ASK, streamed=False, **settings):
    model = Model("openai/org/fake", **{"base_url": f"{server.url}/v1", **settings})
    return providers.heard(DirectBackend(), model, request, streamed)


failure = partial(providers.failure, ask)


def test_a_bare_request(server):
    ask(server)
    assert server.body == {"model": "org/fake", "messages": [{"role": "user", "content": "How much?"}]}
    (seen,) = server.seen
    assert (seen.path, seen.headers["Content-Type"]) == ("/v1/chat/completions", "application/json")
    assert "Authorization" not in seen.headers


def test_params_override_the_settings(server):
    request = Request((QUESTION,), schema=PRODUCT, max_tokens=9)
    ask(server, request, temperature=0, params={"seed": 1, "response_format": None, "messages": []})
    assert server.body == {"model": "org/fake", "messages": [], "temperature": 0, "max_tokens": 9, "seed": 1}


def test_the_model_overrides_the_environment(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/env/?version=1")
    monkeypatch.setenv("OPENAI_API_KEY", " sk-env\n")
    ask(server, base_url=None)
    ask(server, api_key="sk-own")
    assert [(seen.path, seen.headers["Authorization"]) for seen in server.seen] == [
        ("/env/chat/completions?version=1", "Bearer sk-env"),
        ("/v1/chat/completions", "Bearer sk-own"),
    ]


def test_a_login_in_the_url_is_sent_and_not_shown(server):
    server.script(plain("", 401))
    error = failure(server, base_url=server.url.replace("//", "//me:p%40ss@"), api_key="sk-own")
    assert server.seen[0].headers["Authorization"] == "Basic bWU6cEBzcw=="
    assert str(error) == f"{server.url} answered 401; check the login in `base_url`"


@pytest.mark.parametrize(
    ("url", "key"),
    [
        (None, "max_completion_tokens"),
        ("https://eu.api.openai.com/v1", "max_completion_tokens"),
        ("https://api.openai.com.example/v1", "max_tokens"),
    ],
)
def test_only_openai_gets_its_newer_name_for_the_limit(url, key):
    model = Model("openai/x", url, "sk-own")
    assert ChatAdapter(model).build_body(model, Request((QUESTION,), max_tokens=9), stream=False)[key] == 9


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "set OPENAI_API_KEY"),
        ({"api_key": "sk-secret\nmore"}, "the `api_key` of `openai/x` contains a line break"),
        ({"api_key": "sk-secret키"}, "copy the key again"),
        *(
            ({"base_url": url}, "the `base_url` of `openai/x` is not an http(s) URL")
            for url in ("localhost:80", "ftp://me:secret@h", "http://", "http://h:port", "http://[", "http://a b/v1")
        ),
    ],
)
def test_prepare_finds_invalid_settings(settings, words):
    with pytest.raises(ModelError) as caught:
        asyncio.run(DirectBackend().prepare(Model("openai/x", **settings)))
    assert words in str(caught.value) and "secret" not in str(caught.value) and not caught.value.transient


def test_a_tool_loop_on_the_wire(server):
    calls = (ToolCall("a", "price", '{"product": "pen"}'), ToolCall("b", "price", '{"product": '))
    messages = (Message("assistant", "", calls), Message("tool", "5", call_id="a"))
    ask(server, Request(messages, (PRICE,), may_call=False))
    called, result = server.body["messages"]
    assert called["content"] is None
    assert called["tool_calls"] == [
        {"id": "a", "type": "function", "function": {"name": "price", "arguments": '{"product": "pen"}'}},
        {"id": "b", "type": "function", "function": {"name": "price", "arguments": "{}"}},
    ]
    assert result == {"role": "tool", "content": "5", "tool_call_id": "a"}
    function = {"name": "price", "description": "Look up a price.", "parameters": PRODUCT}
    assert (server.body["tools"], server.body["tool_choice"]) == ([{"type": "function", "function": function}], "none")


def test_files(server):
    files = (Attachment("a.png", "image/png", "", b"png"), Attachment("in/a.pdf", "application/pdf", "", b"pdf"))
    ask(server, Request((Message("user", "Read.", files=files),)))
    assert server.body["messages"][0]["content"] == [
        {"type": "text", "text": "Read."},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,cG5n"}},
        {"type": "file", "file": {"filename": "a.pdf", "file_data": "data:application/pdf;base64,cGRm"}},
    ]


def holding(schema):
    return PRODUCT | {"properties": {"product": schema}}


@pytest.mark.parametrize(
    ("schema", "strict"),
    [
        (PRODUCT, True),
        (holding({"type": "array", "items": PRODUCT}), True),
        (holding({"anyOf": [PRODUCT, {"type": "null"}]}), True),
        (PRODUCT | {"required": []}, False),
        (PRODUCT | {"additionalProperties": True}, False),
        (holding({"type": ["object", "null"]}), False),
        (holding({"type": "array"}), False),
        (holding({"type": "string", "format": "uri"}), False),
        (holding({"oneOf": [PRODUCT]}), False),
        (holding({}), False),
        (holding(True), False),
    ],
)
def test_strict_only_where_the_schema_allows(server, schema, strict):
    ask(server, Request((QUESTION,), schema=schema))
    expected = {"name": "answer", "schema": schema} | ({"strict": True} if strict else {})
    assert server.body["response_format"] == {"type": "json_schema", "json_schema": expected}


def test_a_schema_is_sent_only_for_an_object_that_has_to_come_next(server):
    ask(server, Request((QUESTION,), schema={"type": "array"}))
    ask(server, Request((QUESTION,), (PRICE,), schema=PRODUCT))
    ask(server, Request((QUESTION,), (PRICE,), may_call=False, schema=PRODUCT))
    assert ["response_format" in seen.body for seen in server.seen] == [False, False, True]


@plain_and_streamed
def test_text_calls_and_tokens(server, streamed):
    server.script(openai("잠깐만요.", [("price", {"product": "pen"}), ("price", {})]))
    calls = (ToolCall("call_0", "price", '{"product": "pen"}'), ToolCall("call_1", "price", "{}"))
    assert ask(server, ASK, streamed) == Reply(Message("assistant", "잠깐만요.", calls), Tokens(30, 7, 20))


@plain_and_streamed
def test_cut_off(server, streamed):
    server.script(openai("Once upon", finish="length"))
    assert ask(server, ASK, streamed).cut_off


@plain_and_streamed
@pytest.mark.parametrize(
    ("answer", "words"),
    [(openai(refusal="Not that."), "(Not that.)"), (openai("I", finish="content_filter"), "filter")],
)
def test_a_declined_request_is_not_retried(server, streamed, answer, words):
    server.script(answer)
    error = failure(server, ASK, streamed)
    assert words in str(error) and not error.transient


@plain_and_streamed
def test_reasoning_goes_back_to_its_own_server_alone(server, streamed):
    server.script(openai("", [("price", {})], reasoning_content="Look it up."))
    request = Request((QUESTION, ask(server, ASK, streamed).message))
    ask(server, request)
    assert server.body["messages"][1]["reasoning_content"] == "Look it up."
    with providers.serving() as other:
        other.script(openai("ok"))
        ask(other, request)
    assert "reasoning_content" not in other.body["messages"][1]


def test_a_signature_on_a_call_goes_back(server):
    signed = {"id": "a", "function": {"name": "price"}, "extra_content": {"google": {"thought_signature": "c2ln"}}}
    server.script(plain(completion({"tool_calls": [{"id": "b", "function": {"name": "price"}}, signed]})))
    ask(server, Request((ask(server).message,)))
    calls = server.body["messages"][0]["tool_calls"]
    assert [call.get("extra_content") for call in calls] == [None, signed["extra_content"]]


def test_empty_choices(server):
    server.script(plain({"choices": []}))
    assert ask(server) == Reply(Message("assistant", ""))


def test_parts_and_objects_from_a_server_that_ignores_stream(server):
    parts = [{"type": "thinking", "text": "hm"}, {"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    message = {"content": parts, "tool_calls": [{"function": {"name": "price", "arguments": {"product": "펜"}}}]}
    server.script(plain(json.dumps(completion(message, finish=None), indent=2)))
    assert ask(server, ASK, True).message == Message("assistant", "ab", (ToolCall("", "price", '{"product": "펜"}'),))


@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        (None, None),
        ({"prompt_tokens": 0, "completion_tokens": 0}, None),
        ({"prompt_tokens": 9, "completion_tokens": 2, "prompt_tokens_details": None}, Tokens(9, 2)),
        ({"prompt_tokens": 9, "completion_tokens": 2, "prompt_cache_hit_tokens": 4}, Tokens(9, 2, 4)),
        ({"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 20}, Tokens(9, 11)),
    ],
)
def test_usage(server, usage, tokens):
    server.script(plain(completion({"content": "ok"}, usage=usage)))
    assert ask(server).tokens == tokens


def piece(arguments, name=None, **head):
    return {**head, "function": {"name": name, "arguments": arguments}}


@pytest.mark.parametrize(
    "pieces",
    [
        [piece('{"n"', "f", id="a"), piece(":1}"), piece('{"n":2}', "f", id="b")],
        [piece('{"n"', "f"), piece(":1}"), piece("", "f"), piece('{"n":2}')],
        [piece('{"n":1}', "f", index=0, id="a"), piece('{"n":2}', "f", index=0, id="b")],
        [piece('{"n"', "f", index=0, id="a"), piece(":1}", "f", index=0, id="a"), piece('{"n":2}', "f", index=1)],
        [piece('{"n"', "f", index=0), piece('{"n"', "f", index=1), piece(":1}", index=0), piece(":2}", index=1)],
        [piece('{"n"', "f", id="a"), piece('{"n"', "f", id="b"), piece(":1}", id="a"), piece(":2}", id="b")],
    ],
    ids=["no index", "no index or id", "one index", "repeated head", "interleaved", "interleaved by id"],
)
def test_calls_in_pieces(server, pieces):
    server.script(stream(*(chunk(tool_calls=[one]) for one in pieces), chunk("tool_calls")))
    calls = ask(server, ASK, True).message.calls
    assert [(call.name, call.arguments) for call in calls] == [("f", '{"n":1}'), ("f", '{"n":2}')]


def test_a_stream_split_anywhere(server):
    lines = [
        ": keep-alive",
        "",
        'data:{"choices": [{"delta": {"content": "펜\u2028🖊"}}]}',
        'data: {"choices":',
        'data: [{"finish_reason": "stop"}]}',
        "",
        "data: [DONE]",
    ]
    server.script(raw_stream(*(block for byte in "\r\n".join(lines).encode() for block in (bytes([byte]), 0.0002))))
    assert ask(server, ASK, True).message.content == "펜\u2028🖊"


def test_a_very_long_line(server):
    server.script(openai("펜" * 1_000_000))
    assert ask(server, ASK, True).message.content == "펜" * 1_000_000


def test_surrogates_are_paired_or_replaced(server):
    server.script(stream(*(json.dumps(chunk(content=half)) for half in ("\ud83d", "\ude00", "\ud83d")), chunk("stop")))
    reply = providers.exchange(DirectBackend(), Model("openai/x", server.url), on_text=str.encode)
    assert reply.message.content == "😀\ufffd"


def test_a_drop_after_the_finish_loses_nothing(server):
    server.script(raw_stream(providers.event(chunk("stop", content="ok")), 0.05, None))
    assert ask(server, ASK, True).message.content == "ok"


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (stream(chunk(content="Once")), "ended early"),
        (stream(chunk(content="Once"), "[DONE]"), "ended early"),
        (stream(chunk(content="Once"), None), "dropped"),
        (stream(chunk(content="Once"), {"error": {"message": "Overloaded"}}), "(Overloaded)"),
        (stream(chunk("error", content="Once")), "did not finish"),
        (stream('{"choices": [', chunk("stop")), "did not finish"),
        (raw_stream(b'error: {"message": "Slot lost"}\n\n'), "(Slot lost)"),
        (providers.HANG_UP, "dropped"),
        (plain({"error": "Overloaded"}), "(Overloaded)"),
        (plain("<!DOCTYPE html>\n<title>Chat</title>"), "a web page (Chat), so `base_url` is probably wrong"),
        *((plain(body), "no chat completion") for body in ("", "OK", "[]", '{"up": 1}', '{"choices": [5]}')),
    ],
)
def test_a_broken_reply_is_transient(server, answer, words):
    server.script(answer)
    error = failure(server, ASK, True)
    assert words in str(error) and error.transient and len(server.seen) == 1


@pytest.mark.parametrize(
    ("status", "transient", "hint"),
    [
        (307, False, "`base_url`"),
        (400, False, "settings"),
        (401, False, "OPENAI_API_KEY"),
        (404, False, "name and its `base_url`"),
        (429, True, "`rpm`"),
        *((status, True, "`fallback`") for status in (408, 409, 500, 529)),
    ],
)
def test_statuses(server, status, transient, hint):
    server.script(plain({"error": {"message": "Not\nnow."}}, status, Location="/elsewhere"))
    error = failure(server)
    assert str(error).startswith(f"{server.url}/v1 answered {status} (Not now.); ") and hint in str(error)
    assert (error.transient, error.too_long, error.retry_after, len(server.seen)) == (transient, False, None, 1)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "1.5"}, 1.5),
        ({"Retry-After": "9", "retry-after-ms": "250"}, 0.25),
        ({"Retry-After": "Sun, 06 Nov 1994 08:49:37 GMT"}, 0),
        *(({"Retry-After": text}, None) for text in ("soon", "inf", "nan", "")),
    ],
)
def test_retry_after(server, headers, seconds):
    server.script(plain("", 429, **headers))
    assert failure(server).retry_after == seconds


def test_retry_after_as_a_date(server):
    server.script(plain("", 503, Retry_After=formatdate(time.time() + 60, usegmt=True)))
    assert 50 < failure(server).retry_after <= 60


@pytest.mark.parametrize(
    "detail",
    [
        {"message": "Too much.", "code": "context_length_exceeded"},
        {"message": "Too much.", "type": "exceed_context_size_error"},
        {"message": "Your input exceeds the context window of this model."},
        {"message": "request (9000 tokens) exceeds the available context size (4096 tokens), try increasing it"},
        {"message": "This model's maximum context length is 4096 tokens. However, you requested 9000 tokens."},
        {"message": "The decoder prompt (length 9000) is longer than the maximum model length of 4096."},
        {"message": "Please reduce the length of the messages or completion."},
        {"message": "`inputs` tokens + `max_new_tokens` must be <= 4096"},
        {"message": "prompt is too long: 210000 tokens > 200000 maximum"},
        {"message": "The input token count (9000) exceeds the maximum number of tokens allowed (4096)."},
    ],
)
def test_overflow(server, detail):
    server.script(plain({"error": detail}, 400), stream({"error": detail}))
    for error in (failure(server), failure(server, ASK, True)):
        assert error.too_long and not error.transient and detail["message"] in str(error)


def test_a_rejected_response_format_names_the_fix(server):
    server.script(plain({"error": {"message": "This response_format type is unavailable now"}}, 400))
    assert "`params: {response_format: null}`" in str(failure(server, Request((QUESTION,), schema=PRODUCT)))
    assert "params" not in str(failure(server))


def test_a_long_message_is_cut_between_words(server):
    server.script(plain("Bad: " + "sk-0123-456789 " * 100, 401))
    words = str(failure(server)).split()
    assert {word for word in words if word.startswith("s")} == {"sk-0123-456789"} and len(words) < 50


def test_a_stopped_server(server):
    url = providers.closed_url()
    error = failure(server, base_url=url.replace("//", "//me:secret@") + "/v1?key=secret")
    assert str(error) == f"cannot reach {url}/v1 (Connection refused); start the server, or fix `base_url`"
    assert error.transient


def test_proxy_variables(server, monkeypatch):
    with providers.serving() as proxy:
        proxy.script(openai("by proxy"))
        monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("http://", "me:secret@"))
        assert ask(server).message.content == "by proxy"
        monkeypatch.setenv("NO_PROXY", "localhost,127.0.0.1")
        assert ask(server).message.content == "ok"
    (seen,) = proxy.seen
    assert (seen.path, seen.headers["Proxy-Authorization"]) == (
        f"{server.url}/v1/chat/completions",
        "Basic bWU6c2VjcmV0",
    )


def test_a_proxy_that_opens_no_tunnel(server, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", server.url.replace("//", "//me:secret@"))
    message = str(failure(server, base_url=server.url.replace("http:", "https:")))
    assert f"through the proxy {server.url} answered 501" in message and "secret" not in message


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_a_private_authority(tmp_path, monkeypatch):
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test"
    )
    subprocess.run([*command.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with providers.serving(tls) as server:
        server.script(openai("ok"))
        error = failure(server)
        assert "set SSL_CERT_FILE" in str(error) and not error.transient
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "cert"))
        assert ask(server).message.content == "ok"
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing"))
        assert str(failure(server)).startswith("SSL_CERT_FILE names no readable file")


def test_more_requests_at_once_than_a_default_pool_holds(server):
    everyone = threading.Barrier(120, timeout=20)
    server.script(lambda seen: (everyone.wait(), openai("ok")(seen))[1])

    async def crowd():
        backend, model = DirectBackend(), Model("openai/x", server.url)
        replies = await asyncio.gather(*(backend.send(model, ASK, None) for _ in range(everyone.parties)))
        await backend.close()
        return {reply.message.content for reply in replies}

    assert asyncio.run(crowd()) == {"ok"}


def test_text_arrives_early_and_a_cancelled_request_harms_no_other(server):
    server.script(raw_stream(providers.event(chunk(content="Once")), 5), openai("ok"))

    async def give_up():
        backend, model, heard = DirectBackend(), Model("openai/x", server.url), asyncio.Queue()
        sending = asyncio.create_task(backend.send(model, ASK, heard.put_nowait))
        first = await asyncio.wait_for(heard.get(), 4)
        sending.cancel()
        reply = await backend.send(model, ASK, None)
        await backend.close()
        return first, sending.cancelled(), reply.message.content

    assert asyncio.run(give_up()) == ("Once", True, "ok")
