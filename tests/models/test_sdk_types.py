"""Checks against the providers' official SDKs. They import slowly, so no other test file uses them."""

import json
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Literal, Required, Union, get_args, get_origin

import anthropic
import openai
import pydantic
import pytest
from anthropic.types.message_create_params import MessageCreateParams
from google import genai
from google.genai import types as google_types
from openai.types.chat import completion_create_params
from openai.types.responses import response_create_params
from typing_extensions import get_type_hints, is_typeddict

from runner.messages import Attachment, Message, ToolCall
from runner.models.direct_backend import DirectBackend
from runner.models.portability import fix_tools
from runner.models.protocol import LENGTH_KEYS, Model, Request, Tokens, ToolDefinition
from runner.models.providers import anthropic as anthropic_adapter
from runner.models.providers import gemini as gemini_adapter
from runner.models.providers.routing import CHAT_ONLY_PARAMS, create_adapter
from runner.models.reasoning import EFFORTS
from tests.models import providers
from tests.models.providers import ASK, CALLS, PRICE, PRODUCT, QUESTION, follow_up, plain_and_streamed

MODELS = {
    "chat": Model("openai/gpt-5.1", api_key="key", api="chat"),
    "responses": Model("openai/gpt-6-luna", api_key="key", api="responses"),
    "anthropic": Model("anthropic/claude-haiku-4-5", api_key="key"),
    "gemini": Model("gemini/gemini-3.5-flash", api_key="key"),
}
every_api = pytest.mark.parametrize("api", MODELS)


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    providers.clear_provider_variables(monkeypatch)


@pytest.fixture
def server():
    with providers.serving() as server:
        yield server


@cache
def get_fields(typed_dict):
    return get_type_hints(typed_dict, include_extras=True)


def find_mismatch(value, hint, path="body"):
    """Return where `value` departs from a type of OpenAI's or Anthropic's SDK, or None.

    Pydantic would ignore unknown keys here, and would not look into an `Iterable` until it is consumed.
    """
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Required, Annotated):
        return find_mismatch(value, arguments[0], path)
    if origin in (Union, UnionType):
        mismatches = [find_mismatch(value, option, path) for option in arguments]
        return max(mismatches, key=len) if all(mismatches) else None
    if origin is Literal:
        return None if any(value == option and type(value) is type(option) for option in arguments) else path
    if is_typeddict(hint):
        return find_field_mismatch(value, get_fields(hint), path)
    if origin and issubclass(origin, Mapping):
        return find_item_mismatch(value.items(), arguments[1], path) if isinstance(value, dict) else path
    if origin and issubclass(origin, Iterable):
        return find_item_mismatch(enumerate(value), arguments[0], path) if isinstance(value, list) else path
    accepted = {float: (int, float), None: (NoneType,)}.get(hint, (hint,))
    return None if hint is object or type(value) in accepted else path


def find_field_mismatch(value, fields, path):
    if not isinstance(value, dict):
        return path
    required = {name for name, hint in fields.items() if get_origin(hint) is Required}
    if wrong := (value.keys() - fields.keys()) | (required - value.keys()):
        return f"{path}.{min(wrong)}"
    return next(filter(None, (find_mismatch(value[key], fields[key], f"{path}.{key}") for key in value)), None)


def find_item_mismatch(items, hint, path):
    return next(filter(None, (find_mismatch(item, hint, f"{path}.{key}") for key, item in items)), None)


class GeminiBody(pydantic.BaseModel, extra="forbid"):
    """The SDK has a type for each field of the body, which forbids unknown keys, but none for the whole."""

    contents: list[google_types.Content]
    systemInstruction: google_types.Content | None = None
    generationConfig: google_types.GenerationConfig | None = None
    safetySettings: list[google_types.SafetySetting] | None = None
    tools: list[google_types.Tool] | None = None
    toolConfig: google_types.ToolConfig | None = None


def find_gemini_mismatch(body):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # The SDK only warns of an unknown value of an enum.
        try:
            GeminiBody.model_validate(body)
        except (pydantic.ValidationError, UserWarning) as error:
            return str(error)
    return None


def find_error(api, body):
    if api == "gemini":
        return find_gemini_mismatch(body)
    if api == "anthropic":
        # The SDK no longer has these, because current models reject them. Earlier models accept them.
        body = {key: value for key, value in body.items() if key not in ("temperature", "top_p", "top_k")}
        return find_mismatch(body, MessageCreateParams)
    if api == "chat":
        return find_mismatch(body, completion_create_params.CompletionCreateParams)
    return find_mismatch(body, response_create_params.ResponseCreateParams)


def build(api, request=ASK, streamed=False, **settings):
    """Return the body of a request, after checking it against the SDK."""
    model = replace(MODELS[api], **settings)
    body = json.loads(json.dumps(create_adapter(model).build_body(model, fix_tools(request), stream=streamed)))
    assert find_error(api, body) is None
    return body


def tool_with(**properties):
    return ToolDefinition("use", "Use it.", {"type": "object", "properties": properties})


def closed_object(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


SYSTEM = Message("system", "Be brief.")
IMAGE = Attachment("a.png", "image/png", "", b"\xff\xfe png")
PDF = Attachment("folder/a.pdf", "application/pdf", "", b"pdf")
CALLING = Message("assistant", "Wait.", (ToolCall("a", "price", '{"product": "pen"}'), ToolCall("b.1", "price", "{")))
LOOP = (SYSTEM, QUESTION, CALLING, Message("tool", "2", call_id="a"), Message("tool", "", call_id="b.1"))
NODE = {"type": "object", "properties": {"children": {"type": "array", "items": {"$ref": "#/$defs/Node"}}}}
TREE = {"type": "object", "properties": {"root": {"$ref": "#/$defs/Node"}}, "$defs": {"Node": NODE}}
TOOLS = {
    "no parameters": tool_with(),
    "no properties": ToolDefinition("use", "", {"type": "object"}),
    "any": tool_with(value={}, values={"type": "array"}, anything=True),
    "enum": tool_with(colour={"enum": ["teal", "ochre"]}),
    "tuple": tool_with(point={"type": "array", "prefixItems": [{"type": "number"}, {"type": "string"}]}),
    "nested": tool_with(
        order=closed_object(lines={"type": "array", "items": PRODUCT}, tags={"allOf": [{"type": "array"}]})
    ),
    "recursive": ToolDefinition("use", "Use it.", TREE),
    "alternatives": ToolDefinition("use", "Use it.", {"type": "object", "oneOf": [PRODUCT, closed_object(id={})]}),
    "reference": ToolDefinition("use", "Use it.", {"$ref": "#/$defs/Node", "$defs": {"Node": NODE}}),
}
SCHEMAS = {
    "object": PRODUCT,
    "open object": {"type": "object"},
    "constraints": closed_object(stars={"type": "integer", "minimum": 1}, note={"type": ["string", "null"]}),
    "recursive": TREE,
    "array": {"type": "array", "items": PRODUCT},
    "enum": {"enum": ["yes", "no"]},
    "number": {"type": "number"},
    "any": {},
}
REQUESTS = {
    "text": ASK,
    "system and limit": Request((SYSTEM, QUESTION), max_tokens=5),
    "history": Request((SYSTEM, QUESTION, Message("assistant", "Two."), QUESTION)),
    "blank messages": Request((Message("system", ""), Message("user", ""), Message("assistant", ""), QUESTION)),
    "files": Request((Message("user", "Read.", files=(IMAGE, PDF)),)),
    "files alone": Request((Message("user", "", files=(IMAGE,)),)),
    "tool loop": Request(LOOP, (PRICE,), step=2),
    "last step": Request(LOOP, (PRICE,), may_call=False, schema=PRODUCT, step=2),
    "only step": Request((QUESTION,), (PRICE,), may_call=False, schema=PRODUCT),
    "calls without tools": Request((*LOOP, Message("assistant", "Two."), QUESTION)),
    "image from a tool": Request((*LOOP[:-1], replace(LOOP[-1], files=(IMAGE,))), (PRICE,)),
    **{f"typed: {name}": Request((SYSTEM, QUESTION), schema=schema) for name, schema in SCHEMAS.items()},
}


def walk(value):
    """Yield every mapping in a JSON value."""
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from walk(item)


@every_api
@pytest.mark.parametrize("name", REQUESTS)
def test_requests(api, name):
    whole, streamed = (build(api, REQUESTS[name], streamed) for streamed in (False, True))
    assert "stream" not in whole
    assert streamed.get("stream") is (None if api == "gemini" else True)


@every_api
@pytest.mark.parametrize("name", TOOLS)
def test_tools(api, name):
    """The SDKs accept any mapping as a schema, so the providers' rules for one are checked here."""
    declared = next(part for part in walk(build(api, Request((QUESTION,), (TOOLS[name],)))) if "name" in part)
    schema = declared.get("parameters") or declared.get("input_schema") or declared["parametersJsonSchema"]
    assert schema["type"] == "object"
    assert bool(schema["properties"]) is not name.startswith("no ")
    assert schema.keys().isdisjoint(("anyOf", "oneOf", "allOf", "$ref"))
    assert all(part["items"] for part in walk(schema) if part.get("type") == "array")
    assert all(value.keys() & {"type", "anyOf", "$ref"} for value in schema["properties"].values())


def test_alternatives_at_the_root_of_a_tool_keep_their_parameters():
    options = [closed_object(id={"type": "string"}), {"$ref": "#/$defs/ByNumber"}]
    definitions = {"ByNumber": closed_object(id={"type": "integer"})}
    tool = ToolDefinition("use", "", {"anyOf": options, "allOf": [PRODUCT], "$defs": definitions})
    schema = build("anthropic", Request((QUESTION,), (tool,)))["tools"][0]["input_schema"]
    assert schema["properties"] == {"id": {"anyOf": [{"type": "string"}, {"type": "integer"}]}, **PRODUCT["properties"]}
    assert schema["required"] == ["product"]


@every_api
@pytest.mark.parametrize("name", ["functions.price", "가격", "1st", "", "x" * 70])
def test_an_illegal_tool_name_in_the_history(api, name):
    body = build(api, follow_up(Message("assistant", "", (ToolCall("a", name, "{}"),))))
    names = [part["name"] for part in walk(body) if "name" in part]
    assert len(set(names)) == 2
    assert all(name.isidentifier() and name.isascii() and len(name) <= 64 for name in names)


def test_cache_markers():
    body = build("anthropic", REQUESTS["image from a tool"])
    assert sum("cache_control" in part for part in walk(body)) == 2
    body = build("anthropic", Request(LOOP[:-1], (PRICE,)))
    assert [part["type"] for part in walk(body) if "cache_control" in part].count("tool_result") == 1


def test_claude_gets_the_schema_that_its_sdk_would_send():
    choice = {"type": ["string", "null"], "enum": ["low", None]}
    schema = closed_object(
        level=choice, day={"type": "string", "format": "date"}, all={"type": "array", "items": PRODUCT}
    )
    sent = build("anthropic", Request((QUESTION,), schema=schema))["output_config"]["format"]["schema"]
    assert sent == anthropic.transform_schema(schema)


@pytest.mark.parametrize(
    ("api", "name"),
    [
        *((api, model.name) for api, model in MODELS.items()),
        ("responses", "openai/gpt-5"),
        ("responses", "openai/unlisted"),
        ("anthropic", "anthropic/claude-opus-4-6"),
        ("anthropic", "anthropic/claude-sonnet-5"),
        ("anthropic", "anthropic/unlisted"),
        ("gemini", "gemini/gemini-2.5-pro"),
        ("gemini", "gemini/gemini-3.1-pro-preview"),
        ("gemini", "gemini/unlisted"),
    ],
)
def test_every_reasoning_effort(api, name):
    bodies = {json.dumps(build(api, name=name, reasoning_effort=effort)) for effort in EFFORTS}
    assert len(bodies) >= 3


LIMITS = [{key: 2000} for key in LENGTH_KEYS]
CHOICES = [{"tool_choice": choice} for choice in ("auto", "none", "required")]
CHOICES.append({"tool_choice": {"type": "function", "function": {"name": "price"}}})
SHARED_PARAMS = [*CHOICES, {"temperature": 0.5}, {"top_p": 0.9}, {"reasoning_effort": "high"}]
ALLOWED_TOOLS = {"mode": "auto", "tools": [{"type": "function", "function": {"name": "price"}}]}
OPENAI_PARAMS = [
    *SHARED_PARAMS,
    *LIMITS[:2],
    {"tool_choice": {"type": "allowed_tools", "allowed_tools": ALLOWED_TOOLS}},
    {"response_format": {"type": "json_object"}},
    {"response_format": {"type": "json_schema", "json_schema": {"name": "own", "schema": PRODUCT, "strict": True}}},
    {"stream_options": {"include_usage": True, "include_obfuscation": False}},
    {"verbosity": "low", "parallel_tool_calls": False, "service_tier": "flex", "user": "me", "metadata": {"a": "b"}},
]
STOPS = [{"stop": "END"}, {"stop": ["A", "B"]}]
PARAMS = {
    "chat": [*OPENAI_PARAMS, *STOPS, {"seed": 1}],
    "responses": [
        *OPENAI_PARAMS,
        LIMITS[2],
        {"reasoning": {"summary": "auto"}, "text": {"verbosity": "low"}, "include": ["message.output_text.logprobs"]},
    ],
    "anthropic": [
        *SHARED_PARAMS,
        *LIMITS,
        *STOPS,
        {"tool_choice": {"type": "any", "disable_parallel_tool_use": True}},
        {"thinking": {"type": "enabled", "budget_tokens": 2000}},
        {"top_k": 3, "stop_sequences": ["END"], "service_tier": "auto"},
    ],
    "gemini": [
        *SHARED_PARAMS,
        *LIMITS,
        *STOPS,
        {"top_k": 3, "seed": 1, "presence_penalty": 0.1, "frequency_penalty": 0.1},
        {"safety_settings": [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "BLOCK_NONE"}]},
    ],
}


@every_api
def test_params(api):
    request = Request((QUESTION,), (PRICE,))
    bare = build(api, request, streamed=True)
    assert [params for params in PARAMS[api] if build(api, request, streamed=True, params=params) == bare] == []


@pytest.mark.parametrize(("api", "adapter"), [("anthropic", anthropic_adapter), ("gemini", gemini_adapter)])
def test_every_known_param_is_checked(api, adapter):
    assert {key for params in PARAMS[api] for key in params} == adapter.KNOWN_PARAMS


def test_every_field_of_chat_completions_has_a_route():
    chat = get_fields(completion_create_params.CompletionCreateParamsBase).keys()
    responses = get_fields(response_create_params.ResponseCreateParamsBase).keys()
    translated = {"messages", "reasoning_effort", "response_format", "verbosity", *LENGTH_KEYS}
    assert chat - responses - translated == set(CHAT_ONLY_PARAMS)


@every_api
def test_the_check_rejects_an_unknown_key_at_any_depth(api):
    body = build(
        api, Request((SYSTEM, Message("user", "Read.", files=(IMAGE,)), Message("assistant", "No."), QUESTION))
    )
    parts = list(walk(body))
    assert len(parts) > 5
    for part in parts:
        part["surprise"] = 1
        assert find_error(api, body)
        del part["surprise"]


@pytest.mark.parametrize(
    ("api", "change"),
    [
        ("chat", {"messages": [{"role": "tool", "content": "no id"}]}),
        ("chat", {"max_tokens": "5"}),
        ("responses", {"input": [{"type": "function_call", "name": "price"}]}),
        ("responses", {"reasoning": {"effort": "huge"}}),
        ("anthropic", {"messages": [{"role": "user", "content": [{"type": "text", "text": 5}]}]}),
        ("anthropic", {"output_config": {"effort": "minimal"}}),
        ("gemini", {"contents": [{"parts": [{"text": 5}]}]}),
        ("gemini", {"generationConfig": {"thinkingConfig": {"thinkingLevel": "max"}}}),
    ],
)
def test_the_check_rejects_wrong_and_missing_values(api, change):
    assert find_error(api, build(api) | change)


SECRET = "c2lnbmVk"
THINKING = [{"type": "thinking", "thinking": "Hm.", "signature": SECRET}, {"type": "redacted_thinking", "data": "eA=="}]
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SECRET}
ANSWERS = {
    "chat": providers.openai("잠깐만요.", CALLS),
    "responses": providers.responses("잠깐만요.", CALLS, [REASONING]),
    "anthropic": providers.anthropic("잠깐만요.", CALLS, thinking=THINKING),
    "gemini": providers.gemini("잠깐만요.", CALLS, signature=SECRET),
}


def hear(server, api, streamed=False):
    server.script(ANSWERS[api])
    return providers.heard(DirectBackend(), replace(MODELS[api], base_url=server.url), ASK, streamed)


@pytest.mark.parametrize("source", ["responses", "anthropic", "gemini"])
def test_reasoning_goes_back_only_to_its_own_api(server, source):
    request = follow_up(hear(server, source).message)
    receivers = [api for api in MODELS if SECRET in json.dumps(build(api, request, base_url=server.url))]
    assert receivers == [source]


def read_with_chat_sdk(url, streamed):
    arguments = {"model": "fake", "messages": []}
    with openai.OpenAI(base_url=url, api_key="key") as client:
        if streamed:
            with client.chat.completions.stream(**arguments, stream_options={"include_usage": True}) as stream:
                completion = stream.get_final_completion()
        else:
            completion = client.chat.completions.create(**arguments)
    message, usage = completion.choices[0].message, completion.usage
    calls = [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls]
    tokens = Tokens(usage.prompt_tokens, usage.completion_tokens, usage.prompt_tokens_details.cached_tokens)
    return message.content, calls, tokens


def read_with_responses_sdk(url, streamed):
    with openai.OpenAI(base_url=url, api_key="key") as client:
        if streamed:
            with client.responses.stream(model="fake", input="") as stream:
                response = stream.get_final_response()
        else:
            response = client.responses.create(model="fake", input="")
    calls = [(item.name, json.loads(item.arguments)) for item in response.output if item.type == "function_call"]
    usage = response.usage
    tokens = Tokens(usage.input_tokens, usage.output_tokens, usage.input_tokens_details.cached_tokens)
    return response.output_text, calls, tokens


def read_with_anthropic_sdk(url, streamed):
    arguments = {"model": "fake", "messages": [], "max_tokens": 9}
    with anthropic.Anthropic(base_url=url, api_key="key") as client:
        if streamed:
            with client.messages.stream(**arguments) as stream:
                message = stream.get_final_message()
        else:
            message = client.messages.create(**arguments)
    text = "".join(block.text for block in message.content if block.type == "text")
    calls = [(block.name, block.input) for block in message.content if block.type == "tool_use"]
    cached = message.usage.cache_read_input_tokens
    return text, calls, Tokens(message.usage.input_tokens + cached, message.usage.output_tokens, cached)


def read_with_gemini_sdk(url, streamed):
    arguments = {"model": MODELS["gemini"].bare_name, "contents": "Hi."}
    with genai.Client(api_key="key", http_options={"base_url": url, "api_version": ""}) as client:
        models = client.models
        chunks = (
            list(models.generate_content_stream(**arguments)) if streamed else [models.generate_content(**arguments)]
        )
    text = "".join(part.text or "" for chunk in chunks for part in chunk.parts)
    calls = [(call.name, call.args) for chunk in chunks for call in chunk.function_calls or ()]
    usage = chunks[-1].usage_metadata
    output = usage.total_token_count - usage.prompt_token_count
    return text, calls, Tokens(usage.prompt_token_count, output, usage.cached_content_token_count)


READERS = {
    "chat": read_with_chat_sdk,
    "responses": read_with_responses_sdk,
    "anthropic": read_with_anthropic_sdk,
    "gemini": read_with_gemini_sdk,
}


@every_api
@plain_and_streamed
def test_the_sdk_reads_the_same_reply_at_the_same_address(server, api, streamed):
    reply = hear(server, api, streamed)
    assert (reply.message.content, providers.parsed_calls(reply), reply.tokens) == READERS[api](server.url, streamed)
    ours, theirs = server.seen
    assert ours.path == theirs.path
    # Anthropic's SDK has moved to a later version of the API, with another header for the key.
    if api != "anthropic":
        header = "x-goog-api-key" if api == "gemini" else "Authorization"
        assert ours.headers[header] == theirs.headers[header]
