"""The embedded model's logic, without a model."""

import asyncio
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch
from llguidance import LLMatcher, LLTokenizer

import runner
from runner.json_data import Json
from runner.language.settings import ModelSpec
from runner.messages import Attachment, Message, ToolCall
from runner.models import endpoints
from runner.models.backends import Backends
from runner.models.local import LocalBackend, backend, download
from runner.models.local.background import BackgroundTask, run_in_background
from runner.models.local.chat_template import build_chat, extract_answer, parse_message, without_system_role
from runner.models.local.generation import Sampler
from runner.models.local.grammar import build_grammar
from runner.models.local.settings import GenerationSettings
from runner.models.local.termination import END_OF_TEXT, PartialReply, json_endings, text_endings
from runner.models.local.token_budget import TokenBudget
from runner.models.protocol import Model, ModelError, Reply, Request, ToolDefinition
from tests.project import Project

SMOL_135M = "local/HuggingFaceTB/SmolLM2-135M-Instruct"
SMOL_360M = "local/HuggingFaceTB/SmolLM2-360M-Instruct"
ASK = (Message("user", "Hello"),)
PRICE = ToolDefinition(
    "price", "Look up a price", {"properties": {"product": {"type": "string"}}, "required": ["product"]}
)
BYTES = LLTokenizer("byte")


def allows(request: Request, text: str) -> bool:
    matcher = LLMatcher(BYTES, build_grammar(request, 20), log_level=0)
    assert not matcher.is_error(), matcher.get_error()
    return matcher.consume_tokens(list(text.encode())) and matcher.is_accepting()


def partial_reply(text: str) -> PartialReply:
    reply = PartialReply()
    for byte in text.encode():
        reply.add(bytes([byte]))
    return reply


def prepare_error(name: str) -> str:
    with pytest.raises(ModelError) as caught:
        asyncio.run(LocalBackend(print).prepare(Model(name)))
    return str(caught.value)


@pytest.fixture
def prepared_models(project: Project, monkeypatch: pytest.MonkeyPatch) -> list[str]:
    """Unset RUNNER_MODEL, and stub the embedded backend so that it loads nothing and replies with the model's name."""
    names: list[str] = []

    async def prepare(self: LocalBackend, model: Model) -> None:
        names.append(model.name)

    async def send(self: LocalBackend, model: Model, request: Request, on_text: object) -> Reply:
        return Reply(Message("assistant", model.name))

    monkeypatch.delenv("RUNNER_MODEL")
    monkeypatch.setattr(LocalBackend, "prepare", prepare)
    monkeypatch.setattr(LocalBackend, "send", send)
    return names


def test_the_default_is_the_360m_model(project: Project, prepared_models: list[str]) -> None:
    assert project.output({"nodes": {"reply": {"prompt": "Hello"}}}) == SMOL_360M
    assert prepared_models == [SMOL_360M]


def test_a_paused_run_resumes_on_the_default_that_it_started_with(project: Project, prepared_models: list[str]) -> None:
    workflow = """
        nodes:
          before: {prompt: Hello}
          confirm: {ask: "Is {{ before }} right?"}
          after: {prompt: "The answer was {{ confirm }}"}
        output: ["{{ before }}", "{{ after }}"]
    """
    with pytest.MonkeyPatch.context() as earlier_release:
        earlier_release.setattr(endpoints, "DEFAULT_EMBEDDED_MODEL", SMOL_135M)
        paused = project.run(workflow)
    assert paused.status == "paused"
    assert endpoints.default_model() == SMOL_360M

    resumed = runner.resume(runner.approve(paused.pending[0].id))

    assert resumed.output == [SMOL_135M, SMOL_135M]
    assert set(prepared_models) == {SMOL_135M}


@pytest.mark.usefixtures("prepared_models")
@pytest.mark.parametrize(("name", "has_notice"), [(SMOL_135M, True), (SMOL_360M, True), ("local/some/model", False)])
def test_a_small_model_comes_with_a_notice(name: str, has_notice: bool) -> None:
    notices: list[str] = []
    endpoint = endpoints.Endpoint("default", Model(name), ModelSpec.model_construct(), None)
    asyncio.run(Backends(notices.append).prepare(endpoint))
    expected = f"The embedded model {name.removeprefix('local/')} is very small"
    assert any(notice.startswith(expected) for notice in notices) == has_notice


def test_importing_the_package_loads_no_heavy_library() -> None:
    code = "import sys, runner.models.local; print({'torch', 'transformers', 'llguidance'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_request_without_tools_is_sent_as_it_is() -> None:
    turns = build_chat(Request((Message("system", "Be brief"), *ASK)))
    assert turns == [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hello"}]
    assert without_system_role(turns) == [{"role": "user", "content": "Be brief\n\nHello"}]


def test_earlier_calls_and_results_read_like_the_examples() -> None:
    calls = (ToolCall("1", "price", '{"product": "tea"}'), ToolCall("2", "price", '{"product": "jam"}'))
    messages = (*ASK, Message("assistant", "", calls), Message("tool", "3"), Message("tool", "4"))
    turns = build_chat(Request(messages, (PRICE,)))
    assert [turn["role"] for turn in turns] == ["system", *["user", "assistant"] * 5, "user"]
    assert [turn["content"] for turn in turns[-3:]] == [
        "Tools:\n- price(product: string): Look up a price\n\nTask: Hello",
        'Call: price {"product": "tea"}\nCall: price {"product": "jam"}',
        "Result: 3\n\nResult: 4",
    ]


def test_only_an_answer_is_streamed() -> None:
    request = Request(ASK, (PRICE,))
    assert [extract_answer(request, text) for text in ("Ans", "Answer: ", "Answer: Hi ", "Call: x")] == [
        "",
        "",
        "Hi",
        "",
    ]
    assert parse_message(request, 'Call: price {"product": "a"}').calls == (ToolCall("", "price", '{"product": "a"}'),)
    assert parse_message(Request(ASK), "Call: me {maybe}").content == "Call: me {maybe}"


def test_a_reply_is_a_listed_call_or_an_answer() -> None:
    call = 'Call: price {"product": "tea"}'
    request = Request(ASK, (PRICE,))
    assert allows(request, call)
    assert allows(request, "Answer: 비싸요.\nVery.")
    for wrong in ("Hello", "Answer: ", "Call: price {}", call.replace("price", "cost")):
        assert not allows(request, wrong)
    assert not allows(Request(ASK, (PRICE,), may_call=False), call)
    typed = Request(ASK, (PRICE,), schema={"type": "integer"})
    assert [allows(typed, text) for text in (call, "Answer: 3", "Answer: three")] == [True, True, False]


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"enum": ["예", 2]}, '"예"', "3"),
        ({"type": "integer", "minimum": 1, "maximum": 10}, "10", "11"),
        ({"anyOf": [{"type": "null"}, {"type": "boolean"}]}, "null", "0"),
        ({"type": "array", "items": {"type": "integer"}, "maxItems": 2}, "[1, 2]", "[1,  2]"),
        ({"type": "object", "properties": {"pattern": {"type": "null"}}}, '{"pattern": null}', '{"other": 1}'),
        ({"type": "object", "properties": {}, "required": ["a"]}, '{"a": 1}', "{}"),
        ({"type": "string", "pattern": "^a+$"}, '"aaa"', f'"{"a" * 21}"'),
        ({"type": "string", "pattern": "^a{30}$"}, f'"{"a" * 30}"', '"a"'),
        ({"$defs": {"n": {"type": "null"}}, "type": "array", "items": {"$ref": "#/$defs/n"}}, "[null]", "[1]"),
        ({"type": "array", "items": {"type": "integer"}, "uniqueItems": True}, "[1, 1]", "[null]"),
        ({"type": "array", "items": {"type": "string", "pattern": "^(?=a)"}}, '["b"]', "[1]"),
        ({"type": "array", "items": {"type": "number", "maximum": 1e300}}, "[1]", "[null]"),
        ({"type": "array", "minItems": 2, "maxItems": 1}, "[]", "1"),
    ],
)
def test_a_schema_is_enforced_as_far_as_llguidance_can(schema: Json, good: str, bad: str) -> None:
    assert allows(Request(ASK, schema=schema), good)
    assert not allows(Request(ASK, schema=schema), bad)


@pytest.mark.parametrize(
    ("text", "piece", "ends"),
    [
        ("Short.", " And", False),
        ("A first verse\n", "\n", True),
        ("This is long enough by now.", " And", True),
        ("This is long enough by now", " and", False),
        ("This is long enough by now\n2.", " Chorus", False),
        ("Here it comes:\n", "\n", False),
        ("```\nprint('long enough')\n", "\n", False),
    ],
)
def test_long_text_ends_only_at_a_natural_break(text: str, piece: str, ends: bool) -> None:
    assert text_endings(partial_reply(text), piece, TokenBudget(99, 10, 99, 99)) == ([END_OF_TEXT] if ends else [])
    assert text_endings(partial_reply(text), piece, TokenBudget(99, None, 99, 99)) == []


@pytest.mark.parametrize(
    ("text", "piece", "endings"),
    [
        ('["abc', "d", []),
        ('["a\\"bcdefghij', "k", ['"']),
        ('["Go on now.', " Or", ['"']),
        ("3.141592653589793", "2", [END_OF_TEXT, "]", "}", ","]),
        ("1e99", "9", [END_OF_TEXT, "]", "}", ","]),
        ("[1, 2", ",", []),
        ("[1, 2, 3, 4, 5, 6, 7, 8, 9, 1", "0", []),
        ("[1, 2, 3, 4, 5, 6, 7, 8, 9, 10", ",", ["]", "}"]),
        ('["a", "b", "c", "d", "e", "f', '",', ['"]', '"}']),
    ],
)
def test_json_is_closed_when_its_tokens_run_out(text: str, piece: str, endings: list[str]) -> None:
    assert json_endings(partial_reply(text), piece, TokenBudget(40, None, 25, 12)) == endings


def test_digits_may_repeat_but_not_without_end() -> None:
    sampler = Sampler(GenerationSettings(), 0)
    picks = []
    for _ in range(25):
        picks.append(sampler.sample(torch.tensor([5.0, 4.9, 9.0]), b"\1\1\0", penalize=True))
        sampler.record(picks[-1], b"0")
    assert picks == [0] * 24 + [1]


def test_a_partial_reply_has_only_complete_characters() -> None:
    reply = PartialReply()
    reply.add("비".encode()[:2])
    assert reply.text == ""
    reply.add("비".encode()[2:])
    assert reply.text == "비"


@pytest.mark.parametrize(
    ("params", "message"),
    [({"top_pp": 1}, "did you mean `top_p`"), ({"top_p": 0}, "above 0"), ({"seed": "1"}, "a whole number")],
)
def test_wrong_params_are_rejected(params: Json, message: str) -> None:
    with pytest.raises(ModelError, match=message):
        GenerationSettings.from_model(Model("local/x", params=params))


def test_a_null_param_restores_the_default() -> None:
    assert (
        GenerationSettings.from_model(Model("local/x", temperature=1, params={"temperature": None, "stop": None}))
        == GenerationSettings()
    )


def test_attachments_are_rejected() -> None:
    request = Request((Message("user", "Look", files=(Attachment("cat.png", "image/png", "", b""),)),))
    with pytest.raises(ModelError, match=r"only text.*cat\.png"):
        asyncio.run(LocalBackend(print).send(Model("local/x"), request, None))


def test_a_missing_extra_says_how_to_install_it(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(backend, "find_spec", lambda name: None)
    assert 'pip install ".[local]"' in prepare_error("local/some/model")


def test_a_wrong_name_or_folder_is_explained(tmp_path: Path) -> None:
    assert "check the spelling" in prepare_error("local/not/a/repository")
    assert "there is no model in" in prepare_error(f"local/{tmp_path}")
    (tmp_path / "config.json").write_text("{}")
    assert "no chat template" in prepare_error(f"local/{tmp_path}")


def test_no_network_is_explained(monkeypatch: pytest.MonkeyPatch) -> None:
    def unreachable() -> None:
        raise ConnectionError

    monkeypatch.setattr(download, "HfApi", unreachable)
    assert "check the network" in prepare_error("local/some/model")


def test_a_download_is_reported_in_a_few_lines() -> None:
    lines: list[str] = []
    progress = download.DownloadProgress("a/b", 100_000_000, BackgroundTask(lines.append))
    for _ in range(100):
        progress.add(1_000_000)
    assert lines == [f"Downloading a/b: {done} of 100 MB" for done in (20, 40, 60, 80, 100)]


def test_a_background_task_delivers_text_on_the_event_loop() -> None:
    threads: list[threading.Thread] = []
    asyncio.run(run_in_background(lambda task: task.emit("Hi"), lambda _: threads.append(threading.current_thread())))
    assert threads == [threading.current_thread()]
