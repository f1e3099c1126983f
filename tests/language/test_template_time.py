import re

import pytest

from runner.errors import NodeError
from runner.language.diagnostics import Source, SourceLocation
from runner.language.regular_expressions import find_all
from runner.language.template_timer import TimeLimit, apply_time_limit
from runner.language.templates import Template

BACKTRACKING = "{{ ('a' * 60 ~ '!') | findall('^(a|aa)+$') }}"
TEXTS = ["", "हिन्दी e\u0301 x² 한글_1 ٣\x1c\u00a0", "a{e} [:a] aab ab\nStraße STRASSE É é\n\n1.5, -2 <b>x</b>\r\n"]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "pattern",
    [
        r"\w+", r"\W+", r"\b\w", r"\B", r"\s+", r"[^\W\d]+", r"[\s\S]{2}", r"[^\s\S]", r"\D\d", "a{e}", "[[:alpha:]]",
        r"(?a)\w+\b", r"(?ai)é", "(?i)straße", "(?i)[^a-s]", "(?i)s(?-i:t)", "(?m)^.*$", "(?s).+?$",
        r"\A.|.\Z", r"(?P<n>a)(?P=n)(c)?", r"(-)?(?(1)\d|,)", r"(?<=<b>).*?(?=<)", r"(?<!a)a(?!a)", "a*", "|a", "a*+b",
        "(?>a|aa)b", "(?x) a b # c", "[a&&b|-]", r"-?\d+(?:\.\d+)?", "a{,2}", "[^a]", "",
    ],
)  # fmt: skip
def test_patterns_match_as_in_re(pattern):
    for text in TEXTS:
        assert find_all(pattern, text, 30) == re.findall(pattern, text)


@pytest.mark.parametrize(
    "text",
    [
        BACKTRACKING,
        "{% set s = 'x' * 10**7 %}{% for i in range(99999) %}{% if 'xy' in s %}{% endif %}{% endfor %}",
        "{{ range(99999) | select('in', range(99999) | list) | length }}",
        "{{ ([[1] * 9] * 999999) | sum(start=[]) | length }}",
    ],
)
def test_slow_template_stops_at_the_limit(text):
    template = Template(text, SourceLocation(Source("flow.yaml", "")))
    with apply_time_limit(TimeLimit(seconds=0.5)), pytest.raises(NodeError, match=r"longer than the limit of 0\.5s"):
        template.value({})


def test_slow_template_reaches_the_budget_of_the_run(project):
    result = project.run({"budget": {"time": "1s"}, "nodes": {"a": {"value": BACKTRACKING}}})
    assert result.status == "limit"


def test_slow_condition_fails_a_node_with_its_own_budget(project):
    node = {"if": BACKTRACKING, "value": 1, "budget": {"time": 0.1}}
    assert "raise that `budget`" in project.run({"nodes": {"a": node}}).error
