import json
import random

import pytest

from runner.language.validation import Schema
from runner.models.structured_output import parse_reply


def record(**fields):
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


TEXT, NUMBER = {"type": "string"}, {"type": "number"}
INTEGERS = {"type": "array", "items": {"type": "integer"}}
SCORE, NOTE, TEXTS = record(score=NUMBER), record(note=TEXT), {"type": "array", "items": TEXT}
WRAPPINGS = [
    "%s",
    "\ufeff %s\n",
    "```json\n%s\n```",
    "```\r\n%s\r\n```\r\nHope this helps {you}.",
    "```json\n%s",
    "Here it is: %s. Anything else?",
    "[Answer] {see below}\n%s",
    '<think>Perhaps {"note": "draft"} or ["draft"].</think>\n%s',
    'Perhaps {"note": "draft"}.\n</think>\n```json\n%s\n```',
]


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_value_is_found_however_it_is_wrapped(wrapping):
    rng, pieces = random.Random(1), ["```", "```json\n", "{", "}", "[", "]", '"', "\\", "\n", "한", " ", "</think>"]
    for _ in range(200):
        text = "".join(rng.choices(pieces, k=rng.randrange(6)))
        schema, value = rng.choice([(NOTE, {"note": text}), (TEXTS, [text])])
        reply = wrapping % json.dumps(value, ensure_ascii=False, indent=rng.choice([None, 2]))
        assert parse_reply(reply, Schema(schema)) == (value, []), reply


@pytest.mark.parametrize(
    ("schema", "reply", "value"),
    [
        (NUMBER, "```json\n0.5\n```", 0.5),
        ({"type": "integer"}, "<think>1 or 2</think> 2.0", 2),
        ({"type": "boolean"}, "True", True),
        ({"enum": ["yes", "no"]}, "no\n", "no"),
        ({"enum": ["yes", "no"]}, '"no"', "no"),
        (TEXT, "42", "42"),
        (TEXT, '"a\\nb"', "a\nb"),
        (TEXT, '```json\n"a"\n```', "a"),
        (TEXT, "```python\nx = 1\n```", "```python\nx = 1\n```"),
        (SCORE, '{"score": 1, "extra": 2}', {"score": 1}),
        (NOTE, '{"note": "two\nlines"}', {"note": "two\nlines"}),
        (SCORE, 'The schema is {"type": "object"}, so: {"score": 1}', {"score": 1}),
        (SCORE, 'Not {"score": 0}, but\n```json\n{"score": 1}\n```', {"score": 1}),
        (SCORE, '{"score": 1} Once more: {"score": 1}', {"score": 1}),
        (TEXTS, 'As [1] says, ["a"] it is.', ["a"]),
        (TEXTS, 'As [1, 2] say, ["a"] it is.', ["a"]),
        (INTEGERS, "The answer is `[2, 5]`.", [2, 5]),
        (INTEGERS, "It is: [2].", [2]),
        (INTEGERS, "The answer is [].", []),
        (INTEGERS, "None match.\n[]\nSorry.", []),
    ],
)
def test_value(schema, reply, value):
    assert repr(parse_reply(reply, Schema(schema))) == repr((value, []))


@pytest.mark.parametrize(
    ("schema", "reply", "words"),
    [
        (SCORE, "I cannot.", "holds no JSON"),
        (SCORE, "<think>hm</think>", "holds no JSON"),
        (SCORE, '<think>Perhaps {"score": 1}', "holds no JSON"),
        (SCORE, '{"score": NaN}', "not valid JSON"),
        (SCORE, "{'score': 1}", "double quotes"),
        (SCORE, 'As in [1]: {"score": "high"}', '`score`: "high"'),
        (SCORE, '{"result": {"score": 1}}', "`score` is missing"),
        (SCORE, '{"a": oops, "part": {"score": 1}}', "not valid JSON"),
        (SCORE, '```json\n{"a": oops, "part": {"score": 1}}\n```', "not valid JSON"),
        (TEXTS, '```json\n["a", oops, []]\n```', "not valid JSON"),
        (SCORE, 'The form is {"score": 1}. This one is bad, so: {"score": 0}', "several different answers"),
        (SCORE, 'The form is {"score": 1}. Mine: {"score": "low"}', "several different answers"),
        (SCORE, '```json\n{"score": 1}\n```\nNo:\n```json\n{"score": 0}\n```', "several different answers"),
        (SCORE, 'Like {"score": 1}:\n```json\n{"score": "high"}\n```', '`score`: "high"'),
        (TEXTS, "- [ ] buy milk\n- [ ] buy eggs", "JSON"),
        (INTEGERS, "Refund [2, 5].\nNot eligible: [1, 3]", "several different answers"),
        (INTEGERS, "Refund [2] only.\nNot eligible: [1, 3]", "several different answers"),
        (INTEGERS, "I cannot answer; see [1].", "JSON"),
        (INTEGERS, "Sources:\n[1] A book", "JSON"),
        (NUMBER, "about 5", 'not of type "number"'),
        (TEXTS, "[" * 50_000, "nested too deeply"),
    ],
    ids=lambda part: part[:40] if isinstance(part, str) else "",
)
def test_error(schema, reply, words):
    assert words in "".join(parse_reply(reply, Schema(schema))[1])
