"""Seeded runs in which something changes underneath: a list, a secret, a thread, a server's counts or the clock."""

import base64
import json
import random
import time
from urllib.parse import quote, quote_plus

import pytest

import runner
from runner.journal import timestamps
from runner.runtime.pruning import prune
from runner.runtime.queries import prompt_at
from runner.secrets import SECRETS
from tests.control.shop import ALLOW, STOP, approve, each, edit, flow, pay
from tests.models.providers import completion, plain
from tests.project import calls, observed, said

REFUSAL = plain({"error": {"message": "refused"}}, 400)
CHAT = flow({"c": {"prompt": "{{ inputs.m }}", "history": "h", "tools": ["pay"]}}, inputs={"m": "string"})


def chat_reply(body):
    return calls(("pay", {"to": said(body)})) if said(body).startswith("pay") and " 1" not in said(body) else "ok"


@pytest.mark.parametrize("seed", range(12))
def test_each_item_writes_once_however_a_resume_shifts_the_list(project, model, seed):
    generator = random.Random(seed)
    names = generator.choices("abc", k=6)  # Some are equal.
    failing = {*generator.sample(range(6), 3)}

    def reply(body):
        if said(body).startswith("mail"):
            return f"{said(body)} {generator.random()}"  # A mail that is written again has other words.
        if said(body) == "end":
            return "end" if body["model"] == "fixed" else REFUSAL
        index, name = said(body).split()
        return REFUSAL if int(index) in failing and body["model"] != "fixed" else name

    model.answers(reply)
    nodes = {
        "picked": each(names, {"name": {"prompt": "{{ index }} {{ item }}"}}, on_item_error="skip"),
        "sent": each("picked", {"mail": {"prompt": "mail {{ item }}"}, "send": pay("{{ mail }}")}),
        "last": {"prompt": "end", "after": ["sent"]},
    }
    assert project.run(flow(nodes, approvals=ALLOW, output="{{ sent }}")).status == "failed"
    result = runner.resume("last", model="openai/fixed")
    assert sorted(effect.split()[2] for effect in project.effects) == sorted(names)
    assert [text.split()[2] for text in result.output] == names


def test_the_same_write_from_a_changed_item_asks(project):
    def workflow(items, rest):
        return flow(
            {"fan": each(items, {"a": pay("{{ item.to }}", **{"if": "item.to is not none"})}), **rest}, approvals=ALLOW
        )

    project.run(workflow([{"to": "ann", "note": 1}], STOP))
    result = edit(project, workflow([{"to": None}, {"to": "ann", "note": 2}], {}))
    assert ("already ran" in result.pending[0].warning, project.effects) == (True, ["pay ann 1"])


@pytest.mark.parametrize("seed", range(6))
def test_a_thread_keeps_every_turn_in_whatever_order_they_finish(project, model, seed):
    generator = random.Random(seed)
    model.answers(chat_reply)
    waiting, finished = [], []
    for number in range(8):
        text = generator.choice(["pay", "say"]) + f"-{number}"
        result = project.run(CHAT, {"m": text}, thread="t")
        if result.status == "paused":
            waiting.append((text, result))
        else:
            finished.append(text)
        while waiting and (generator.random() < 0.3 or number == 7):
            text, result = waiting.pop(generator.randrange(len(waiting)))
            assert approve(result).status == "done"
            finished.append(text)

    project.run(CHAT, {"m": "last"}, thread="t")
    sent = model.requests[-1]["messages"]
    assert sorted(message["content"] for message in sent if message["role"] == "user") == sorted([*finished, "last"])
    assert len(model.requests) == 9 + len(project.effects)
    position = [event["event"] for event in project.events()].index("model.called")
    assert [message["content"] or None for message in prompt_at("last", position)] == [m["content"] for m in sent]


def test_prune_keeps_a_turn_that_overlapped_with_one_that_is_kept(project, model):
    model.answers(chat_reply)
    waiting = project.run(CHAT, {"m": "pay"}, thread="t")
    project.run(CHAT, {"m": "I moved"}, thread="t")
    assert prune(0) == []
    approve(waiting)
    project.run(CHAT, {"m": "thanks"}, thread="t")
    assert "I moved" in json.dumps(model.requests[-1])


def test_a_thread_that_is_pruned_while_a_turn_starts_begins_again(project, model):
    model.answers(chat_reply)
    project.run(CHAT, {"m": "one"}, thread="t")
    project.write(
        "slow.py", "from runner.runtime.pruning import prune\nprune(0)\n\ndef pay(to: str) -> str:\n    return to\n"
    )
    pruning = CHAT | {"tools": {"pay": {"python": "./slow.py:pay"}}}
    assert project.output(pruning, {"m": "two"}, thread="t") == "ok"
    assert project.output(CHAT, {"m": "three"}, thread="t") == "ok"
    assert [message["content"] for message in model.requests[-1]["messages"]] == ["two", "ok", "three"]


@pytest.mark.parametrize("seed", range(6))
def test_a_new_password_never_takes_the_place_of_an_old_one(project, model, monkeypatch, seed):
    generator = random.Random(seed)
    model.answers(
        lambda body: (
            "ok" if observed(body) and body["messages"][-1]["role"] == "tool" else calls(("pay", {"to": "ann"}))
        )
    )
    passwords = ["postgres"]
    monkeypatch.setenv("DB_PASSWORD", "postgres")

    def maybe_rotate():
        if generator.random() < 0.5:
            passwords.append(f"Zq7-made-up-{len(passwords)}")
            monkeypatch.setenv("DB_PASSWORD", passwords[-1])

    for turn in range(3):
        paused = project.run(CHAT, {"m": "Back up postgres." if turn == 0 else "Again."}, thread="t")
        maybe_rotate()
        assert approve(paused).output == "ok"
        maybe_rotate()
    assert "Zq7" not in json.dumps(model.requests)
    assert (len(model.requests), len(project.effects)) == (6, 3)


def test_a_write_with_a_secret_that_has_changed_is_not_repeated_and_a_new_one_asks(project, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "postgres")
    nodes = {"a": pay("{{ inputs.x }}"), "q": {"ask": "On?"}, "b": pay("{{ inputs.x }}", 2)}
    paused = project.run(flow(nodes, approvals=ALLOW, inputs={"x": "string"}), {"x": "postgres"})
    monkeypatch.setenv("DB_PASSWORD", "Zq7-made-up")
    asked_again = approve(paused)  # The data that the question was about has changed.
    (item,) = approve(asked_again).pending
    assert (item.path, "secret has changed" in item.warning, project.effects) == ("b", True, ["pay postgres 1"])


@pytest.mark.parametrize("encode", [quote, quote_plus, lambda text: quote(text, "!'()*")])
def test_a_secret_is_masked_and_restored_in_its_url_encodings(monkeypatch, encode):
    monkeypatch.setenv("SHOP_SECRET", "made up/K7(MD)+x=")
    SECRETS.refresh()
    text = encode("made up/K7(MD)+x=")
    assert "K7" not in SECRETS.mask(text)
    assert SECRETS.unmask(SECRETS.mask(text), set()) == text


@pytest.mark.parametrize("seed", range(9))
def test_a_budget_holds_whatever_makes_the_input_large(project, model, seed):
    generator = random.Random(seed)
    kind = ["reasoning", "base64", "unreported"][seed % 3]
    billed = []

    def reply(body):
        sent = json.dumps(body["messages"])
        input_tokens = len(sent) * 3 // 4 if kind == "base64" else len(sent) // 6
        item = base64.b64encode(generator.randbytes(900)).decode() if kind == "base64" else f"word{len(billed)} " * 200
        call = {"id": "", "type": "function", "function": {"name": "look", "arguments": json.dumps({"item": item})}}
        message = {"tool_calls": [call], **({"reasoning_content": "think " * 3000} if kind == "reasoning" else {})}
        billed.append(input_tokens + 10)
        usage = {"prompt_tokens": 0 if kind == "unreported" else input_tokens, "completion_tokens": 10}
        return plain(completion(message, "tool_calls", usage))

    model.answers(reply)
    limit = generator.randint(10_000, 40_000)
    workflow = flow(
        {"a": {"prompt": "Go.", "tools": ["look"], "max_steps": 50}}, models={"default": {"max_tokens": 20}}
    )
    assert project.run(workflow, budget={"tokens": limit}).status == "limit"
    assert len(billed) > 1 and sum(billed) <= limit


def test_a_jump_of_the_wall_clock_is_not_running_time(project, model, monkeypatch):
    class Clock:
        monotonic = time.monotonic
        time = time.time

    def reply(body):
        Clock.time = lambda: time.time() + 3600
        return "ok"

    monkeypatch.setattr(timestamps, "time", Clock)
    model.answers(reply)
    project.run({"nodes": {"a": {"prompt": "x"}}})
    first, *_, last = project.events()
    assert timestamps.seconds_between(first["time"], last["time"]) < 600


def test_a_chat_that_repeats_a_message_refers_to_its_history_in_one_range(project, model):
    model.answers(lambda body: f"reply {len(body['messages']) % 3}")
    project.output({"nodes": {"chat": {"loop": {"max": 12, "nodes": {"turn": {"prompt": "go on", "history": "h"}}}}}})
    assert project.events("model.called")[-1]["messages"] == [
        {"from": 0, "to": 21},
        {"role": "user", "content": "go on"},
    ]
