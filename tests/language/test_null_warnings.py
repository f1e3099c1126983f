import json

import pytest

OPTIONAL = {"type": "string", "default": None}
URL = "http://localhost/"


def find_warnings(validate, tool=None, **node):
    tool = {"params": {"x": OPTIONAL}, "risk": "read", **(tool or {"http": URL})}
    nodes = {
        "maybe": {"value": "yes", "if": "inputs.x == 'a'"},
        "copy": {"value": "{{ inputs.x }}"},
        "call": {"tool": "send", **node},
    }
    found = validate(json.dumps({"inputs": {"x": OPTIONAL}, "tools": {"send": tool}, "nodes": nodes}, indent=1))
    assert all(diagnostic.warning for diagnostic in found), found
    return [diagnostic.message for diagnostic in found if "null" in diagnostic.message]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("a {{ inputs.x }}", 1),
        ("a {{ copy }}", 1),
        ("{{ 'a' ~ inputs.x }}", 1),
        ("{{ ['a', inputs.x] | join }}", 1),
        ("a {{ inputs.x | default('b') }}", 1),
        ("a {{ inputs.x if inputs.x is defined }}", 1),
        ("a {{ maybe | default(null) }}", 1),
        ("{{ inputs.x }}", 0),
        ("a {{ inputs.x or '' }}", 0),
        ("a {{ inputs.x | tojson }}", 0),
        ("a {{ inputs.x | default('b', true) }}", 0),
        ("a {{ maybe | default('') }}", 0),
        ("{{ 'a' ~ inputs.x if inputs.x else null }}", 0),
        ("{% if inputs.x is none %}a{% else %}{{ inputs.x }}{% endif %}", 0),
    ],
)
def test_a_null_that_becomes_text_in_an_argument_is_a_warning(validate, text, count):
    assert len(find_warnings(validate, args={"x": text})) == count


@pytest.mark.parametrize(
    ("tool", "count"),
    [
        ({"http": {"url": URL, "headers": {"A": "Bearer {{ args.x }}"}}}, 1),
        ({"http": {"url": URL, "body": "{{ args.x }}"}}, 1),
        ({"http": URL + "{{ 'a' ~ args.x }}"}, 1),
        ({"command": ["cat"], "stdin": "{{ args.x }}"}, 1),
        ({"command": ["cat"], "stdin": "{{ args.x }}", "only_if": "args.x != null"}, 0),
        ({"http": {"url": URL, "headers": {"A": "{{ args.x }}"}, "json": {"a": "{{ args.x }}"}}}, 0),
    ],
)
def test_a_null_that_becomes_text_in_a_tool_is_a_warning(validate, tool, count):
    warnings = find_warnings(validate, tool)
    assert ["`(args.x or '')`" in warning for warning in warnings] == [True] * count


def test_the_condition_of_a_node_rules_out_a_null(validate):
    assert find_warnings(validate, args={"x": "a {{ inputs.x }}"}, **{"if": "inputs.x"}) == []
