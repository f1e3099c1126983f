"""How particular services depart from OpenAI's chat completions in their replies."""

import pytest

from runner.models.direct_backend import DirectBackend
from runner.models.protocol import Model, Tokens
from tests.models import providers
from tests.models.providers import ASK, chunk, completion, plain, stream

USAGE = {"prompt_tokens": 30, "completion_tokens": 7}


@pytest.fixture
def read(monkeypatch):
    providers.clear_provider_variables(monkeypatch)
    with providers.serving() as server:

        def read(answer):
            server.script(answer)
            return providers.heard(DirectBackend(), Model("openai/fake", server.url), ASK, streamed=True)

        yield read


def test_groq_has_its_own_field_for_usage(read):
    assert read(stream(chunk("stop", content="ok") | {"x_groq": {"usage": USAGE}})).tokens == Tokens(30, 7)


def test_mistral_has_its_own_field_for_cached_tokens(read):
    assert read(plain(completion({"content": "ok"}, usage=USAGE | {"num_cached_tokens": 20}))).tokens.cached == 20


def test_snowflake_ends_a_stream_with_usage_and_no_reason(read):
    events = [chunk(content="ok"), {"choices": [], "usage": USAGE}]
    assert read(stream(*events, "[DONE]")).message.content == "ok"
    assert providers.failure(read, stream(*events)).transient
    assert providers.failure(read, stream(*reversed(events), "[DONE]")).transient


def test_openrouter_reports_usage_with_an_error(read):
    error = {"error": {"message": "Token limit reached"}, "usage": USAGE}
    assert providers.failure(read, stream(chunk(content="Once"), error)).billed.tokens == Tokens(30, 7)
    reply = read(stream(chunk("length", content="Once"), error, "[DONE]"))
    assert (reply.cut_off, reply.tokens) == (True, Tokens(30, 7))
