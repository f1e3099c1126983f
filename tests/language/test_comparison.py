from unicodedata import normalize

import pytest

from runner.language.diagnostics import Source, SourceLocation
from runner.language.templates import Template
from runner.language.validation import Schema
from runner.testing.case_runner import run_cases

LOCATION = SourceLocation(Source("flow.yaml", ""))
COMPOSED = "반품 café"
DECOMPOSED = normalize("NFD", COMPOSED)


@pytest.mark.parametrize(("a", "b"), [(COMPOSED, DECOMPOSED), (DECOMPOSED, COMPOSED)])
@pytest.mark.parametrize(
    "condition",
    [
        "a == b and not a != b",
        "a != b ~ '!' and a != 1 and [a] != [b, b] and {a: 1} != {b: 2}",
        "[{a: a}] == [{b: b}]",
        "a in b ~ '!' and a in [1, b] and a in {b: 1}",
        "not (a not in [b]) and a not in ['교환']",
        "{b: 1}[a] == 1 and {b: 1}.get(a) == 1",
        "a is holding(b | upper)",
        "[a] | select('eq', b) | select('in', [b]) | reject('ne', b) | length == 1",
        "(a | default('') | length) != (b | length)",
    ],
)
def test_unicode_forms_are_equal(condition, a, b):
    assert Template(condition, LOCATION, expression=True).value({"a": a, "b": b}) is True


def test_a_choice_gets_its_declared_form_and_other_text_keeps_its_own():
    schema = Schema({"properties": {"kind": {"enum": [1, COMPOSED]}, "note": {"type": "string"}}})
    assert schema.conform({"kind": DECOMPOSED, "note": DECOMPOSED}) == ({"kind": COMPOSED, "note": DECOMPOSED}, [])


def test_expectations_match_either_form(project):
    project.write("workflow.yaml", f"nodes: {{a: {{prompt: {DECOMPOSED}}}}}")
    expect = f"{{output: {COMPOSED}, prompts: {{a: {COMPOSED}}}}}"
    project.write("tests.yaml", f"cases: {{one: {{replies: {{a: {DECOMPOSED}}}, expect: {expect}}}}}")
    assert [case.problems for case in run_cases(project.folder / "tests.yaml")] == [[]]
