"""The embedded backend on a real model, which the first run downloads. It is smaller than the default, for speed."""

import asyncio
import gc
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace

import jsonschema_rs
import pytest

from runner.messages import Message
from runner.models.local import LocalBackend
from runner.models.protocol import Model, ModelError, Reply, Request, ToolDefinition

MODEL = Model("local/HuggingFaceTB/SmolLM2-135M-Instruct", temperature=0)
STORY = (Message("user", "Tell a long story about a fox."),)
BACKEND = LocalBackend(lambda line: None)


@pytest.fixture(scope="module", autouse=True)
def loaded_model() -> None:
    """Load the model once. Importing its libraries is faster with garbage collection paused."""
    gc.disable()
    try:
        asyncio.run(BACKEND.prepare(MODEL))
    finally:
        gc.enable()


@pytest.fixture(scope="module", autouse=True)
def one_thread(loaded_model: None) -> Iterator[None]:
    """Use one torch thread, because several slow each other down badly when other tests share the cores."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def send(request: Request, model: Model = MODEL) -> Reply:
    pieces: list[str] = []
    reply = asyncio.run(BACKEND.send(model, request, pieces.append))
    assert "".join(pieces) == reply.message.content
    return reply


def test_it_calls_a_tool_and_answers_from_the_result() -> None:
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    request = Request(
        (Message("user", "How warm is it in Oslo?"),), (ToolDefinition("weather", "Get the weather", parameters),)
    )
    called = send(request).message
    assert [(call.name, json.loads(call.arguments)) for call in called.calls] == [("weather", {"city": "Oslo"})]
    answer = send(replace(request, messages=(*request.messages, called, Message("tool", "17 degrees")))).message
    assert "17" in answer.content


def test_a_typed_reply_ends_within_max_tokens() -> None:
    fields = {"story": {"type": "string"}, "stars": {"type": "array", "items": {"enum": [1, 2]}, "minItems": 2}}
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    reply = send(Request(STORY, schema=schema, max_tokens=40))
    assert not reply.cut_off
    assert jsonschema_rs.is_valid(schema, json.loads(reply.message.content))


def test_a_bare_number_gains_no_stray_digits() -> None:
    reply = send(Request((Message("user", "What is 12 times 12?"),), schema={"type": "integer"}))
    assert len(reply.message.content) <= 3


def test_rambling_ends_at_a_sentence() -> None:
    reply = send(Request(STORY), replace(MODEL, params={"target_tokens": 12}))
    assert not reply.cut_off
    assert reply.message.content.endswith(".")


def test_a_cut_reply_says_so_and_has_only_complete_characters() -> None:
    reply = send(Request((Message("user", "비 오는 밤에 대한 노래를 써 줘"),), max_tokens=8))
    assert reply.cut_off
    assert reply.tokens is not None
    assert reply.tokens.output == 8
    assert "\ufffd" not in reply.message.content


def test_a_seed_repeats_a_sample() -> None:
    first, again, other = (
        send(Request(STORY, max_tokens=5), replace(MODEL, temperature=2, params={"seed": seed})) for seed in (1, 1, 2)
    )
    assert first == again != other


def test_overflow_is_too_long() -> None:
    with pytest.raises(ModelError, match="8,192 tokens") as caught:
        send(Request((Message("user", "word " * 9000),)))
    assert caught.value.too_long


def test_a_cancelled_reply_frees_the_model() -> None:
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(BACKEND.send(MODEL, Request((Message("user", "word " * 8000),)), None), 0.3))
    start = time.monotonic()
    send(Request(STORY, max_tokens=1))
    assert time.monotonic() - start < 15


def test_a_cached_model_is_silent_needs_no_network_and_ends_cleanly_on_ctrl_c() -> None:
    code = f"""
import asyncio, gc, signal, sys
gc.disable()  # Speeds up the imports.
from runner.messages import Message
from runner.models.local import LocalBackend
from runner.models.protocol import Model, Request
signal.signal(signal.SIGINT, signal.default_int_handler)
request = Request((Message("user", "Tell a long story."),))
try:
    asyncio.run(LocalBackend(sys.exit).send(Model("{MODEL.name}"), request, lambda _: print(flush=True)))
except KeyboardInterrupt:
    sys.exit(130)
"""
    env = os.environ | {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    with subprocess.Popen(
        [sys.executable, "-c", code], env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stdout is not None
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=30)
    assert (process.returncode, out.strip(), err) == (130, b"", b"")
