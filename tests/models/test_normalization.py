import json
import random

import pytest

from runner.messages import Message, ToolCall
from runner.models.normalization import UnusableReplyError, normalize_reply
from runner.models.protocol import Request, ToolDefinition

PARAMS = {
    "type": "object",
    "properties": {
        "text": {"type": "string"},
        "count": {"type": "integer"},
        "flag": {"anyOf": [{"type": "boolean"}, {"type": "null"}]},
        "either": {"type": ["integer", "string"]},
        "anything": {},
        "level": {"enum": [1, 2]},
        "numbers": {"type": "array", "items": {"type": "number"}},
        "part": {"$ref": "#/$defs/Part"},
    },
    "$defs": {
        "Part": {"type": "object", "properties": {"grams": {"type": "integer"}, "part": {"$ref": "#/$defs/Part"}}}
    },
}
AGENT = Request((), (ToolDefinition("look", "", PARAMS),))
OPTIONAL = {
    "type": "object",
    "properties": {"city": {"type": "string", "default": ""}, "guests": {"type": "integer", "default": 0}},
    "required": [],
    "additionalProperties": False,
}
CALL = '{"name": "look", "arguments": {"text": "펜"}}'


def read(text, request=AGENT, strict=True):
    return normalize_reply(request, Message("assistant", text), strict=strict)


def answer(text, schema=OPTIONAL, strict=True):
    return json.loads(read(text, Request((), schema=schema), strict).content)


def arguments(text):
    message = Message("assistant", "", (ToolCall("1", "look", text),))
    return json.loads(normalize_reply(AGENT, message, strict=True).calls[0].arguments)


@pytest.mark.parametrize(
    "text",
    [
        "<think>Owls?</think>Night Oven",
        "\n<think>\nOwls?\n</think>\n\nNight Oven",
        "<think></think><think>Owls?</think> Night Oven",
        "Owls, or `bats`?\n</think>\n\nNight Oven",
    ],
)
def test_thinking_is_removed(text):
    assert read(text).content == "Night Oven"


@pytest.mark.parametrize(
    "text",
    [
        "It ends with `</think>`, then the answer follows.",
        "Models write:\n```\nreasoning\n</think>\nanswer\n```",
        "Like this:\n<think>\nreasoning\n</think>\nanswer",
        "  Leading space stays.\n",
        "Put the call in `<tool_call>` tags.",
        '{"note": "It printed <tool_call> twice."}',
        '{"name": "Mina", "age": 31}',
        "I used look(text) to find it.",
    ],
)
def test_an_answer_stays_as_it_is(text):
    assert read(text) == Message("assistant", text)


@pytest.mark.parametrize("text", [" ", "<think>Owls?</think>\n", "<think>Owls? Bats?"])
def test_thinking_alone_is_an_empty_reply(text):
    with pytest.raises(UnusableReplyError, match="empty"):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        CALL,
        f"```json\n{CALL}\n```",
        f"<tool_call>\n{CALL}\n</tool_call>",
        f"<think>Look it up.</think><tool_call>{CALL}",
        f"[TOOL_CALLS][{CALL}]",
        '<|python_tag|>{"type": "function", "name": "look", "parameters": {"text": "펜"}}',
        '{"action": "look", "action_input": {"text": "펜"}}',
        json.dumps({"tool_calls": [{"id": "1", "function": {"name": "look", "arguments": '{"text": "펜"}'}}]}),
    ],
)
def test_a_reply_that_is_only_a_call_is_a_call(text):
    message = read(text)
    assert message.content == ""
    assert [(call.name, json.loads(call.arguments)) for call in message.calls] == [("look", {"text": "펜"})]


def test_text_before_tagged_calls_is_their_reason():
    message = read(f"Checking both.\n<tool_call>{CALL}</tool_call>\n<tool_call>{CALL}</tool_call>")
    assert (message.content, len(message.calls)) == ("Checking both.", 2)


@pytest.mark.parametrize(
    "text",
    [
        f"I will look it up:\n```json\n{CALL}\n```",
        f"<tool_call>{CALL}</tool_call>\nIt costs $5.",
        '<tool_call>{"name": "look", "arguments": {"text": </tool_call>',
        '{"name": "look", "arguments": {"text": "pen"',
        "{'name': 'look', 'arguments': {'text': 'pen'}}",
        "<function=look><parameter=text>pen</parameter></function>",
        '{"thought": "Ask.", "name": "look", "arguments": {}}',
        '[look(text="pen")]',
        'Thought: I need the price.\nAction: look\nAction Input: {"text": "pen"}',
    ],
)
def test_a_call_with_no_safe_reading_is_never_an_answer(text):
    with pytest.raises(UnusableReplyError, match="as text") as caught:
        read(text, strict=False)
    assert "no tool was run" in caught.value.feedback


@pytest.mark.parametrize(
    "text", [f"Send {CALL} to get the price.", '{"name": "other", "arguments": {}}', '{"action": "look", "why": "x"}']
)
def test_a_possible_call_is_an_answer_once_the_model_confirms_it(text):
    with pytest.raises(UnusableReplyError):
        read(text)
    assert read(text, strict=False) == Message("assistant", text)


def test_a_call_is_an_answer_where_there_are_no_tools_or_the_type_describes_one():
    plan = {"type": "object", "properties": {"name": {"type": "string"}, "arguments": {"type": "object"}}}
    for request in (Request(()), Request((), AGENT.tools, schema=plan)):
        assert read(CALL, request) == Message("assistant", CALL)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"count": "3", "text": "007", "flag": "True"}, {"count": 3, "text": "007", "flag": True}),
        ({"numbers": '[1, "2.5"]', "level": "2"}, {"numbers": [1, 2.5], "level": 2}),
        ({"part": '{"part": {"grams": "20"}}'}, {"part": {"part": {"grams": 20}}}),
        ('{"count": 3}', {"count": 3}),
        ({"arguments": {"count": "3"}}, {"count": 3}),
    ],
)
def test_arguments_are_read_by_the_schema(given, expected):
    assert arguments(json.dumps(given)) == expected


@pytest.mark.parametrize(
    "given",
    [{"either": "3"}, {"anything": "[1]"}, {"text": 7}, {"count": "true"}, {"count": "three"}, {"other": "3"}],
)
def test_arguments_with_no_single_reading_stay(given):
    assert arguments(json.dumps(given)) == given


def test_a_wrapped_answer_is_unwrapped():
    assert answer('{"output": {"city": "군산"}}') == {"city": "군산"}
    assert answer('{"items": [1, 2]}', {"type": "array", "items": {"type": "integer"}}) == [1, 2]
    assert answer("{}") == {}


@pytest.mark.parametrize(
    ("text", "schema"),
    [
        ('{"town": "Gunsan"}', OPTIONAL),
        ('{"why": "stated", "output": {"city": "Gunsan"}}', OPTIONAL),
        ('{"output": {"guests": "many"}}', OPTIONAL),
        ('[{"city": "Iksan"}, {"booking": {"city": "Gunsan"}}]', {"type": "array", "items": OPTIONAL}),
    ],
)
def test_an_answer_does_not_become_all_defaults(text, schema):
    with pytest.raises(UnusableReplyError, match="does not list"):
        answer(text, schema, strict=False)


@pytest.mark.parametrize("text", [r"$\frac{\beta}{4}$", r"C:\bin\files", r"\rho"])
def test_lone_backslashes_are_restored(text):
    assert answer(f'{{"city": "{text}"}}') == {"city": text}
    assert arguments(f'{{"text": "{text}"}}') == {"text": text}


@pytest.mark.parametrize("text", [r"\frac{a}{b} \times 2", r"3 \times 4", r"$a \neq b$", r"C:\temp\new", r"$\nu$"])
def test_backslashes_with_two_readings_go_back(text):
    with pytest.raises(UnusableReplyError, match="backslashes"):
        answer(f'{{"city": "{text}"}}')


@pytest.mark.parametrize("text", ["one\ntwo\r\nthree\tfour", "Q:\nwhat", "$5\nto $6", "\\frac{a}{b}\nnext", "a\fB"])
def test_escapes_that_are_meant_stay(text):
    assert answer(json.dumps({"city": text})) == {"city": text}


def test_any_reply_is_normalized_or_rejected():
    pieces = [
        CALL,
        "<think>",
        "</think>\n",
        "<tool_call>",
        "```",
        "{",
        "}",
        "[",
        "]",
        '"',
        ":",
        "\\f",
        "null",
        "a",
        "1",
    ]
    pieces += ['{"output":', '{"city":', '{"function":', '{"tool_calls":', '"name": "look"', "\n", ","]
    generator = random.Random(12)
    requests = [AGENT, Request((), AGENT.tools, schema=OPTIONAL), Request((), schema={"type": "array", "items": True})]
    accepted = 0
    for _ in range(3000):
        request = generator.choice(requests)
        text = "".join(generator.choices(pieces, k=generator.randint(1, 7)))
        try:
            message = read(text, request)
        except UnusableReplyError:
            continue
        accepted += 1
        assert message.calls or message.content.strip(), text
        assert not message.calls or (request.tools and CALL in text), text
    assert 1000 < accepted < 3000
