"""Compares the direct backend with LiteLLM, for each OpenAI-compatible provider."""

import asyncio
import os
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest

from runner.litellm_setup import load_litellm
from runner.messages import Attachment, Message, ToolCall
from runner.models.direct_backend import DirectBackend
from runner.models.litellm_backend import LiteLLMBackend
from runner.models.model_table import supports_schema
from runner.models.prices import look_up_price
from runner.models.protocol import Model, ModelError, Request, Tokens
from runner.models.providers.openai_compatible import CompatibleAdapter, load_providers, supports_direct_backend
from tests.models.providers import ASK, PRICE, PRODUCT, QUESTION, exchange, openai, serving

pytestmark = pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier", "ignore::DeprecationWarning:litellm")
every_provider = pytest.mark.parametrize("prefix", load_providers())

CALLED = Message("assistant", "", (ToolCall("c1", "price", '{"product": "펜"}'),))
CONVERSATION = (Message("system", "Be brief."), QUESTION, CALLED, Message("tool", "5", call_id="c1"))
IMAGE = Message("user", "Look.", files=(Attachment("a.png", "image/png", "", b"png"),))
REQUESTS = (
    Request((QUESTION,), max_tokens=50),
    Request((QUESTION,), schema=PRODUCT),
    Request(CONVERSATION, (PRICE,), schema=PRODUCT, step=2),
    Request(CONVERSATION, (PRICE,), may_call=False, schema=PRODUCT, step=2),
    Request((*CONVERSATION, Message("assistant", "Five."), QUESTION)),
    Request((IMAGE,)),
)
PARAMS = {"top_p": 0.9, "top_k": 5, "min_p": 0.1, "stop": ["END"], "repetition_penalty": 1.1}
HELLO = "nodes: {hello: {prompt: Say hello.}}"


@pytest.fixture
def server(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith(("_KEY", "_TOKEN", "_BASE_URL", "_API_BASE", "_PROXY")):
            monkeypatch.delenv(name)
    with serving() as server:
        answer, counted = (
            openai("잠깐만요.", [("price", {"product": "펜"})]),
            {"stream_options": {"include_usage": True}},
        )
        server.script(lambda seen: answer(replace(seen, body=seen.body | counted)))
        yield server


async def send(server, backend, model, request, streamed):
    """Return the path, key and body that were sent, and the parsed reply."""
    client = backend()
    try:
        await client.prepare(model)
        reply = await client.send(model, request, [].append if streamed else None)
    finally:
        await client.close()
    seen = server.seen[-1]
    body = {key: value for key, value in seen.body.items() if value is not False}
    body["messages"] = [{key: value for key, value in one.items() if value is not None} for one in body["messages"]]
    return seen.path, seen.headers["Authorization"], body, reply


def outcome(server, backend, model, request=ASK, streamed=False):
    return asyncio.run(send(server, backend, model, request, streamed))


async def assert_same(server, model, request=ASK, streamed=False):
    ours = await send(server, DirectBackend, model, request, streamed)
    theirs = await send(server, LiteLLMBackend, model, request, streamed)
    if model.name.startswith("openrouter/"):
        del theirs[2]["usage"]  # asks for what every reply has
    if model.name.startswith("hosted_vllm/"):
        for tool in ours[2].get("tools", ()):
            tool["function"]["parameters"].pop("additionalProperties", None)  # LiteLLM drops it, and vLLM takes it
    assert ours == theirs


@pytest.fixture(scope="module")
def listed_models():
    """Add a model of each provider to LiteLLM's table. For an unlisted one, it rejects tools or drops images."""
    features = {"mode": "chat", "supports_function_calling": True, "supports_vision": True}
    with pytest.MonkeyPatch.context() as patch:
        for prefix in load_providers():
            patch.setitem(load_litellm().model_cost, f"{prefix}/maker/model", {"litellm_provider": prefix, **features})
        yield


@every_provider
def test_requests_and_replies_are_litellms(server, prefix, listed_models):
    name = f"{prefix}/maker/model"
    model = Model(name, f"{server.url}/v1", "sk-own", 0.5, PARAMS)
    assert supports_direct_backend(model)
    with asyncio.Runner() as loop:  # One loop for all, because LiteLLM builds a new HTTP client for each loop.
        for request in REQUESTS:
            loop.run(assert_same(server, model, request))
        loop.run(assert_same(server, model, REQUESTS[2], streamed=True))


def test_deepseek_is_asked_for_json_without_a_schema(server):
    server.script(openai('{"product": "pen"}'))
    model = Model("deepseek/deepseek-chat", server.url, "sk-own")
    for backend in (DirectBackend, LiteLLMBackend):
        assert outcome(server, backend, model, REQUESTS[1])[2]["response_format"] == {"type": "json_object"}


@pytest.mark.parametrize("name", ["groq/openai/gpt-oss-120b", "together_ai/openai/gpt-oss-120b"])
@pytest.mark.parametrize("streamed", [False, True])
def test_a_listed_model_gets_its_schema(server, name, streamed):
    assert supports_schema(name)
    server.script(openai('{"product": "pen"}'))
    model = Model(name, server.url, "sk-own")
    ours, theirs = (outcome(server, way, model, REQUESTS[1], streamed) for way in (DirectBackend, LiteLLMBackend))
    if not theirs[2].get("stream"):
        theirs[2].pop("stream_options", None)
    assert ours == theirs and ours[2]["response_format"]["json_schema"]["schema"] == PRODUCT


@every_provider
def test_addresses_and_variables_are_litellms(server, prefix, monkeypatch):
    provider, name = load_providers()[prefix], f"{prefix}/maker/model"
    if prefix == "openrouter":  # LiteLLM looks its address up only as it sends
        assert f'"{provider.url}"' in Path(find_spec("litellm").origin).with_name("main.py").read_text()
    elif prefix == "github":  # LiteLLM still has the address that GitHub retired
        assert provider.url == "https://models.github.ai/inference"
    else:
        assert load_litellm().get_llm_provider(name)[3] == provider.url
    model = Model(name, None if provider.url_variable else server.url)
    if provider.url_variable:
        monkeypatch.setenv(provider.url_variable, f"{server.url}/own/v1/")
        assert prefix == "openrouter" or load_litellm().get_llm_provider(name)[3].startswith(server.url)
    for variable in reversed(provider.key_variables):
        monkeypatch.setenv(variable, f"sk-{variable}")
        ours = outcome(server, DirectBackend, model)[:2]
        load_litellm().completion(name, [{"role": "user", "content": "Hi."}], api_base=model.base_url)
        assert ours == (server.seen[-1].path, server.seen[-1].headers["Authorization"])
        assert ours[1] == f"Bearer sk-{variable}"


@pytest.mark.parametrize("name", ["openrouter/auto", "openrouter/openrouter/auto", "groq/groq/compound"])
@pytest.mark.parametrize("path", ["", "/v1/chat/completions"])
def test_odd_names_and_addresses(server, name, path):
    asyncio.run(assert_same(server, Model(name, server.url + path, "sk-own")))


def test_openrouter_is_told_of_the_app_only_where_the_user_names_one(server, monkeypatch):
    monkeypatch.delenv("OR_SITE_URL", raising=False)
    monkeypatch.setenv("OR_APP_NAME", "Shop")
    exchange(DirectBackend(), Model("openrouter/maker/model", server.url, "sk-own"))
    assert (server.seen[0].headers["X-Title"], server.seen[0].headers["HTTP-Referer"]) == ("Shop", None)


def test_reasoning_goes_back_only_to_its_own_model(server):
    server.script(openai("Five.", reasoning="Hm."))
    first, second = (Model(f"openrouter/maker/{name}", server.url, "sk-own") for name in ("first", "second"))
    request = Request((QUESTION, exchange(DirectBackend(), first).message, QUESTION))
    sent = [outcome(server, DirectBackend, model, request)[2]["messages"][1] for model in (first, second)]
    assert [message.get("reasoning") for message in sent] == ["Hm.", None]


@pytest.mark.parametrize(
    "model",
    [
        *(Model(f"{prefix}/x") for prefix in ("anthropic", "fireworks_ai", "deepinfra", "ollama_chat", "publicai")),
        Model("groq"),
        Model("groq/whisper-large-v3"),
        Model("groq/x", params={"reasoning_effort": "low"}),
        Model("openrouter/a/b", params={"extra_headers": {"X-Team": "7"}}),
    ],
    ids=lambda model: model.name,
)
def test_what_litellm_transforms_stays_with_it(model):
    assert not supports_direct_backend(model)


@pytest.mark.parametrize(
    ("name", "words"),
    [("groq/x", "needs a key; set GROQ_API_KEY,"), ("hosted_vllm/x", "address; set HOSTED_VLLM_API_BASE,")],
)
def test_a_missing_setting_is_named(server, name, words):
    with pytest.raises(ModelError, match=words):
        CompatibleAdapter(Model(name))


def test_an_own_server_needs_no_key_and_never_gets_openais(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-openai")
    for name in ("lm_studio/x", "groq/x"):
        assert outcome(server, DirectBackend, Model(name, server.url))[1] is None


def imports(project, name, **env):
    finished = project.cli("run", "flow.yaml", "--model", name, "--json", env=env | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert finished.code == 0, finished.err
    return {line.rpartition("| ")[2].strip() for line in finished.err.splitlines()}, finished.json


def test_a_run_has_its_price_without_litellm(project, model):
    project.write("flow.yaml", HELLO)
    model.says("Hello.", "Hello.")
    loaded, result = imports(project, "deepseek/deepseek-chat", DEEPSEEK_API_BASE=model.url, DEEPSEEK_API_KEY="sk-own1")
    assert "runner.models.providers.openai_compatible" in loaded and "litellm" not in loaded
    assert result["usage"]["usd"] == pytest.approx(look_up_price("deepseek/deepseek-chat").cost(Tokens(30, 7, 20)))
    assert not imports(project, "openai/gpt-4o-mini")[0] & {
        "runner.models.providers.openai_compatible",
        "runner.models.prompt_caching",
    }


def test_via_still_leads_through_litellm(project, model):
    model.says("Hello.", "Hello.")
    for via in ("", "via: litellm"):
        project.output(
            f"models: {{default: {{name: groq/x, base_url: '{model.url}', api_key: sk-own1, {via}}}}}\n{HELLO}"
        )
    assert ["litellm" in seen.headers["User-Agent"] for seen in model.server.seen] == [False, True]
