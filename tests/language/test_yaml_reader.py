import json
import random

import pytest

from runner.language.diagnostics import Source
from runner.language.yaml_reader import MAX_BYTES, MAX_DEPTH, read_yaml, strip_locations

FLOW = "nodes:\n  인사:\n    value: 안녕\n  b:\n    value: '{{ 인사말 }}'\n"


def read(text):
    diagnostics = []
    data = strip_locations(read_yaml(Source("flow.yaml", text), diagnostics))
    assert not diagnostics
    return data


@pytest.mark.parametrize(
    "word",
    [
        "no",
        "on",
        "Off",
        "y",
        "1:30",
        "2026-01-01",
        "007",
        "0x1f",
        "0o7",
        "1_000",
        ".inf",
        ".nan",
        "1e999",
        "1.2.3",
        "=",
    ],
)
def test_text_stays_text(word):
    assert read(f"{word}: {word}") == {word: word}


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("[true, FALSE, tRuE, 'true', !!str 1]", [True, False, True, "true", "1"]),
        ("[null, ~, 0, -3, 1.5, .5, 1e3, 0e0, -0.0]", [None, None, 0, -3, 1.5, 0.5, 1000.0, 0.0, -0.0]),
        ("{true: 1, 1.10: 2, null: 3}", {"true": 1, "1.10": 2, "null": 3}),
        ("[&a {x: 1, y: 1}, {y: 2, <<: *a}]", [{"x": 1, "y": 1}, {"y": 2, "x": 1}]),
        ("{<<: [{x: 1}, {x: 2, y: 2}], y: 3}", {"x": 1, "y": 3}),
        ("---\na: 1\n...\n", {"a": 1}),
        ("a: 1\n---\n", {"a": 1}),
        (json.dumps(["😀"]), ["😀"]),
    ],
)
def test_values(written, value):
    assert repr(read(written)) == repr(value)


def generate_data(rng, depth=3):
    def text():
        return "".join(rng.choices("a 한:#-\"'\\/{}[]&*!|\n\t\x01é0<", k=rng.randrange(6)))

    size = range(rng.randrange(4))
    match rng.randrange(6 if depth else 4):
        case 0 | 1:
            return text()
        case 2:
            return rng.choice([None, True, False, rng.randint(-(10**20), 10**20)])
        case 3:
            return rng.uniform(-1, 1) * 10.0 ** rng.randint(-30, 30)
        case 4:
            return [generate_data(rng, depth - 1) for _ in size]
    return {text(): generate_data(rng, depth - 1) for _ in size}


@pytest.mark.parametrize("style", [{}, {"indent": "\t"}, {"ensure_ascii": False, "separators": (",", ":")}], ids=str)
def test_agrees_with_json(style):
    rng = random.Random(1)
    for _ in range(500):
        data = [generate_data(rng)]
        assert repr(read(json.dumps(data, **style))) == repr(data)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"), [("", "utf-8"), *(("\ufeff", name) for name in ("utf-8", "utf-16-le", "utf-16-be"))]
)
def test_locations_are_the_same_in_every_encoding(validate, mark, encoding, line_end):
    [diagnostic] = validate((mark + FLOW.replace("\n", line_end)).encode(encoding))
    assert str(diagnostic).splitlines() == [
        "flow.yaml:5:16: unknown name `인사말`; did you mean `인사`?",
        "        value: '{{ 인사말 }}'",
        "                   ^",
    ]


@pytest.mark.parametrize("encoding", ["cp949", "utf-16-le", "utf-32"])
def test_other_encodings_are_rejected(validate, encoding):
    [diagnostic] = validate(FLOW.encode(encoding))
    assert "save the file as UTF-8" in diagnostic.message


BOMB = "x-0: &a0 [a, a]\n" + "".join(f"x-{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
TOWER = "x-0: &a0 []\n" + "".join(f"x-{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 99))
TYPES = "types:\n  T0: string\n" + "".join(f"  T{n + 1}: {{fields: {{a: T{n}, b: T{n}}}}}\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (BOMB, "limit of 1,000,000"),
        (TOWER, f"limit of {MAX_DEPTH}"),
        (TYPES, "limit of 10,000"),
        ("x-a: " + "[" * 50_000, f"limit of {MAX_DEPTH}"),
        ("x-a: &a [*a]\n", "anchor"),
        ("output: '{{ " + "(" * 500 + "1" + ")" * 500 + " }}'\n", "too deep"),
    ],
    ids=["aliases", "nested aliases", "types", "nesting", "cycle", "template"],
)
def test_limits(validate, text, words):
    assert words in validate(text + "nodes: {a: {value: 1}}")[0].message


def test_size_limit(project):
    assert "larger than the limit of 5 MB" in project.run("#" * MAX_BYTES + "\nnodes: {a: {value: 1}}").error
