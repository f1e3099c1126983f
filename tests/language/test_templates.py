import pytest

from runner.errors import NodeError
from runner.language.diagnostics import Source, SourceLocation
from runner.language.templates import Template

LOCATION = SourceLocation(Source("flow.yaml", ""))
SCOPE = {
    "a": {"items": [1, 2], "keys": "k", "_id": 7, "nothing": None},
    "rows": [{"n": 2, "이름": "펜"}, {"n": 1, "이름": "먹"}],
    "words": ["펜", None, True],
    "code": "{{ 1 + 1 }}\r\n",
}
WORDS = '["펜", null, true]'


def value(text):
    return Template(text, LOCATION).value(SCOPE)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" {{ a.items }}\n", [1, 2]),
        ("{{ 1 }}{{ 2 }}", "12"),
        ("{% if true %}{{ 1 }}{% endif %}", "1"),
        ("{{ '1' }}", "1"),
        ("{{ [a.keys, a._id, a.items.1, a.items[-1], a.items[:1]] }}", ["k", 7, 2, 2, [1]]),
        ("{{ rows[0].items() }}", [["n", 2], ["이름", "펜"]]),
        ("{{ [null, a.nothing is null, a.nothing is defined, a.nothing | default(1)] }}", [None, True, True, None]),
        ("{{ [x.y.z | default(1), a.nothing.z | default(2), rows[9].n | default(3)] }}", [1, 2, 3]),
        ("{{ code }}", SCOPE["code"]),
        (">{{ code }}", ">" + SCOPE["code"]),
        ("{% raw %}{{ x }}{% endraw %}\n", "{{ x }}\n"),
        ('{"a": {"b": 1}}', '{"a": {"b": 1}}'),
        ("{{ rows | map(attribute='n') | length }}", 2),
        ("{{ (rows | selectattr('n', 'lt', 2))[0].이름 }}", "먹"),
        ("{% set n = rows | map(attribute='n') %}{{ n | sum }}{{ n | sum }}", "33"),
        ("{{ rows | sort(attribute='n') | join('/', attribute='이름') }}", "먹/펜"),
        ("{{ rows | groupby('n') | map(attribute='grouper') }}", [1, 2]),
        ("{{ [a] | map(attribute='items') | flatten }}", [1, 2]),
        ("{{ zip(range(2), 'ab') }}", [[0, "a"], [1, "b"]]),
        ("{{ '{\"n\": 1}' | fromjson }}", {"n": 1}),
        ("{% set s = namespace(n=0) %}{% for r in rows %}{% set s.n = s.n + r.n %}{% endfor %}{{ s.n }}", "3"),
        ("{% for r in rows %}{{ loop.index }}{{ ',' if not loop.last }}{% endfor %}", "1,2"),
        ("{% macro m(x) %}<{{ x }}>{% endmacro %}{{ m(true) }}", "<true>"),
        ("{{ '<&>' | tojson }}", '"<&>"'),
    ],
)
def test_value(text, expected):
    assert repr(value(text)) == repr(expected)


@pytest.mark.parametrize(
    "expression",
    [
        *("words", "'' ~ words", "words | string", "words | tojson", "words | trim", "[words] | join"),
        *("words | capitalize", "'%s' | format(words)", "'%s' % (words,)", "'{}'.format(words)"),
    ],
)
def test_data_in_text_is_json(expression):
    assert value(f">{{{{ {expression} }}}}") == f">{WORDS}"


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("x", "`x` is undefined"),
        ("[1, {'k': x}]", "`x` is undefined"),
        ("x | length", "`x` is undefined"),
        ("x | int", "`x` is undefined"),
        ("x == 1", "`x` is undefined"),
        ("a.itms", "did you mean `items`?"),
        ("rows | map(attribute='m')", "no field `m`"),
        ("rows[2]", "a list of 2 has no `2`"),
        ("a.nothing.x", "null has no field `x`"),
        ("words.append(1)", "append"),
        ("a.update(x=1)", "update"),
        ("code.__class__", "__class__"),
        ("range(1).__class__", "__class__"),
        ("1 / 0", "division by zero"),
        ("'nan' | float", "not JSON"),
        ("'x' * 10**9", "limit"),
        ("'x'.ljust(10**9)", "limit"),
        ("'x' | center(10**9)", "limit"),
        ("9 ** 999999", "too large"),
        ("10 ** 5000", "too large"),
        ("10.0 ** 5000", "too large"),
        ("10**2000 * 10**2000 * 10**2000", "too large"),
        ("('f' * 5000) | int(base=16)", "too large"),
        ("[1] | slice(10**9)", "limit"),
        ("[1] | batch(10**9, 0)", "limit"),
        ("1 | round(-(10**9))", "limit"),
        ("[[1]] | tojson(10**9)", "limit"),
        ("('x\\n' * 9999) | indent(10**6)", "limit"),
        ("('x' * 10**7) | wordwrap(1)", "limit"),
        ("'%*d' % (10**9, 1)", "limit"),
        ("'{:>{}}'.format(1, 10**9)", "limit"),
        ("(['x'] * 9999) | map('center', 10**7) | length", "limit"),
        ("range(10**9)", "too big"),
        ("('x' * 5000) | replace('x', 'y' * 5000) | length", "limit"),
        ("range(5000) | join('y' * 5000) | length", "limit"),
        ("('%25000000d' % 1) | length", "limit"),
        ("'{:25000000}'.format(1) | length", "limit"),
    ],
)
def test_error_has_a_location_and_a_cause(expression, words):
    with pytest.raises(NodeError, match=r"^flow\.yaml:1:1: ") as caught:
        value(f"{{{{ {expression} }}}}")
    assert words in str(caught.value)


@pytest.mark.parametrize(
    "text",
    [
        "{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}",
        "{% for i in range(999) %}{{ 'x' * 99999 }}{% endfor %}",
        "{% set s = namespace(t='x') %}{% for i in range(26) %}{% set s.t = s.t ~ s.t %}{% endfor %}",
    ],
)
def test_loops_are_bounded(text):
    with pytest.raises(NodeError, match="limit"):
        value(text)


@pytest.mark.parametrize(
    ("text", "holds"),
    [("a._id > 1", True), (" {{ a._id > 9 }}\n", False), ("rows\nand\n[]", False), ("a.nothing", False), ("1", True)],
)
def test_condition(text, holds):
    assert Template(text, LOCATION, expression=True).is_true(SCOPE) is holds


@pytest.mark.parametrize("text", ["'false'", "''", "true and a.keys"])
def test_condition_that_gives_text(text):
    with pytest.raises(NodeError, match="gives the text"):
        Template(text, LOCATION, expression=True).is_true(SCOPE)
