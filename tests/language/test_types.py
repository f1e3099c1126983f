import random

import jsonschema_rs
import pytest

from runner.language.diagnostics import Source
from runner.language.mock_values import mock_value
from runner.language.type_syntax import TypeParser
from runner.language.validation import Schema
from runner.language.yaml_reader import read_yaml

NAMED = """
types:
  Answer: {fields: {text: string, sure: {type: boolean, default: true}}}
  Revision: {extends: Answer, fields: {sources: "string[]"}}
  Level: {enum: [low, high], default: low}
"""


def parse_field_type(written):
    diagnostics = []
    raw = read_yaml(Source("flow.yaml", f"{NAMED}fields:\n  x: {written}"), diagnostics)
    schema = TypeParser(raw["types"], diagnostics).parse_schema(raw["fields"], raw.location)
    assert not diagnostics
    return schema


@pytest.mark.parametrize(
    ("written", "given", "completed"),
    [
        ("integer", {"x": 2.0}, 2),
        ("any", {"x": None}, None),
        ("object", {"x": {"k": 1}}, {"k": 1}),
        ("number[][]", {"x": [[1.5], []]}, [[1.5], []]),
        ("Level", {}, "low"),
        ("{type: Level, default: high}", {}, "high"),
        ("{type: string, default: 1.10}", {}, "1.10"),
        ("{type: Answer, default: null}", {}, None),
        ("{type: Answer, default: null}", {"x": {"text": ""}}, {"text": "", "sure": True}),
        ("{type: [string, 'null']}", {"x": None}, None),
        ("Revision[]", {"x": [{"text": "", "sources": []}]}, [{"text": "", "sources": [], "sure": True}]),
        ("{fields: {type: string, default: integer}}", {"x": {"type": "", "default": 1}}, {"type": "", "default": 1}),
        ("{properties: {level: Level}}", {"x": {}}, {"level": "low"}),
        ("{type: object, additionalProperties: Answer}", {"x": {"k": {"text": ""}}}, {"k": {"text": "", "sure": True}}),
    ],
)
def test_fitting_value_gets_its_defaults(written, given, completed):
    assert repr(parse_field_type(written).conform(given)) == repr(({"x": completed}, []))


@pytest.mark.parametrize(
    ("written", "given", "error"),
    [
        ("integer", True, '`x`: true is not of type "integer"'),
        ("number", "1", '`x`: "1" is not of type "number"'),
        ("string", None, '`x`: null is not of type "string"'),
        ("Level", "중간", '`x`: "중간" is not one of ["low", "high"]'),
        ("Revision[]", [{"sources": []}], "`x[0].text` is missing"),
        ("Answer", {"text": "", "shure": True}, "`x.shure` is unknown; did you mean `sure`?"),
        ("{type: number, maximum: 1, default: null}", 2, "`x`: 2 is greater than the maximum of 1"),
        ("{type: 'string[]', minItems: 1}", [], "`x`: [] has less than 1 item"),
        ("{type: string, format: date}", "soon", '`x`: "soon" is not a "date"'),
    ],
)
def test_error_names_the_field(written, given, error):
    assert parse_field_type(written).conform({"x": given})[1] == [error]


def test_value_that_fits_no_option_is_not_blamed_on_the_first():
    [error] = parse_field_type("{anyOf: [string, integer]}").conform({"x": []})[1]
    assert error != '`x`: [] is not of type "string"'


@pytest.mark.parametrize(
    "written",
    [
        *("any", "object", "Revision[]", "Level", "{const: 3}", "{type: Answer, default: null}"),
        *(f"{{type: string, format: {name}}}" for name in ("date", "date-time", "email", "uri", "uuid")),
        r"{type: string, pattern: '^[A-Z]{2}-\d+(a|b)?$'}",
        "{type: string, pattern: '^[a-z]+$', minLength: 3}",
        "{type: string, minLength: 40}",
        "{type: string, maxLength: 2}",
        "{type: [number, 'null'], minimum: 0.1, maximum: 0.9}",
        "{type: array, items: string, minItems: 5, uniqueItems: true}",
        "{type: array, items: {type: integer, minimum: 1, maximum: 5}, minItems: 3, uniqueItems: true}",
        "{type: array, items: {type: string, format: email}, uniqueItems: true}",
        "{type: array, uniqueItems: true}",
        "{type: array, prefixItems: [string, integer], items: false}",
        "{type: array, maxItems: 0}",
        "{type: object, required: [k]}",
        "{type: object, additionalProperties: number, minProperties: 1}",
        "{oneOf: [Answer, integer]}",
    ],
)
def test_mock_value_fits(written):
    schema = parse_field_type(written)
    assert schema.conform(mock_value(schema.json))[1] == []


def test_mock_value_fits_any_bounds_that_a_number_fits():
    rng = random.Random(1)
    for _ in range(500):
        step = rng.choice([1, 1, 2, 5])
        inside = step * rng.randint(-3, 3)
        low = rng.choice([{}, {"minimum": inside - rng.randrange(4)}, {"exclusiveMinimum": inside - 0.5}])
        high = rng.choice([{}, {"maximum": inside + rng.randrange(4)}, {"exclusiveMaximum": inside + 1}])
        schema = {"type": rng.choice(["integer", "number"]), **low, **high}
        schema |= {"multipleOf": step} if step > 1 else {}
        assert Schema(schema).conform(mock_value(schema, rng.randrange(3)))[1] == [], schema


def test_plain_fields_fit_exactly_where_the_validator_says_so():
    rng, kinds = random.Random(0), [{"type": kind} for kind in ("string", "integer", "boolean", "number")]
    verdicts = set()
    for _ in range(1000):
        fields = {name: rng.choice([*kinds, {"type": "integer", "minimum": 2}]) for name in rng.sample("abc", 2)}
        schema = {"type": "object", "properties": fields, "required": rng.sample(sorted(fields), rng.randint(0, 2))}
        schema |= rng.choice([{}, {"additionalProperties": False}, {"minProperties": 2}])
        value = {name: rng.choice(["비", 1, True, 0.5, None, 2**70]) for name in rng.sample("abc", rng.randint(0, 2))}
        verdicts.add(fits := not Schema(schema).conform(value)[1])
        assert fits == jsonschema_rs.is_valid(schema, value), (schema, value)
    assert verdicts == {True, False}
