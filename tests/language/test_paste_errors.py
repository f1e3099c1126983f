"""Special spaces and Markdown code fences are named when they break a file, and are left alone inside text.

In the cases, `_` stands for a special space, and `^` marks the location of the error.
"""

from pathlib import Path

import pytest

from runner.evals.suite import Suite
from runner.language.diagnostics import FileError, Source
from runner.language.inputs import parse_inputs_yaml
from runner.language.loader import load, load_spec
from runner.testing.cases import Cases

NBSP = "\u00a0"
FLOW = "nodes:\n  a:\n    prompt: Hello\n"
FENCED_PROMPT = "nodes:\n  a:\n    prompt: |\n      Reply like this:\n      ```yaml\n      nodes: {}\n      ```\n"


def unmark(marked, space=NBSP):
    return marked.replace("^", "").replace("_", space)


def assert_at_mark(diagnostic, marked):
    before = marked.partition("^")[0].split("\n")
    assert (diagnostic.location.line, diagnostic.location.column) == (len(before) - 1, len(before[-1]))


@pytest.mark.parametrize(
    ("space", "name"),
    [
        (NBSP, "no-break space (U+00A0)"),
        ("\u202f", "narrow no-break space (U+202F)"),
        ("\u3000", "ideographic space (U+3000)"),
    ],
)
@pytest.mark.parametrize(
    "marked",
    [
        "nodes:\n^__a:\n____prompt: Hello\n",
        "nodes:\n^_ a:\n_ _ prompt: |\n_ _ _ Hello\n_ _ _ there\n",
        "nodes:\n  a:\n  ^__prompt: Hello\n",
        "nodes:\n  a:\n    prompt: Hello\n^____system: Hi\n",
        "nodes:\n  a:\n    prompt: Hello\n    ^_system: Hi\n",
        "nodes:\n  a:\n    prompt: Hello\n^_b:\n    prompt: Hi\n",
        "nodes:\n  a:\n    prompt: |\n^______Hello\n",
        "nodes:\n^__a:\n______prompt: Hello\n____system: badly indented too\n",
        "nodes:\n  a:\n    prompt:^_Hello\n",
        "nodes:\n  a:\n    prompt:^_Hello\n    system: Hi\n",
        "nodes:^_\n  a:\n    prompt: Hello\n",
        "nodes:^_{a:_{value:_1}}\n",
        "nodes: {a: {prompt: x,^_system: y}}\n",
        "nodes:\n  a:\n    prompt: |^_\n      Hello\n",
        "nodes:\n  a:\n    prompt: 'Hello'^_\n",
        "nodes:\n  a: {value: 1}\n^_\n  b: {value: 1}\n",
        "nodes:\n  a: {value: 1}\n  b:\n    value: 1\n    after:\n      -^_a\n",
        "nodes:\n  a:\n    prompt: x\n    examples:\n      -^_user: a\n        assistant: b\n",
        "nodes:\n  a:\n    prompt^_: Hello\n",
        "nodes:\n  a:\n    pro^_mpt: Hello\n",
        "inputs:\n  topic^_: string\nnodes: {a: {value: '{{ inputs.topic }}'}}\n",
        "description: Note:_one_two\nnodes:\n  a:\n    prompt: |\n      _One\n      two_\n    system:^_Hi\n",
    ],
)
def test_special_space_is_named(validate, marked, space, name):
    [error] = validate(unmark(marked, space).encode())
    assert name in error.message
    assert_at_mark(error, marked)


@pytest.mark.parametrize(
    "marked",
    [
        "^_nodes:\n  a:\n    prompt: Hello\n",
        "nodes:\n  a:\n^_    prompt: Hello\n",
        "nodes:\n  a:\n    prompt:^_ Hello\n",
        "nodes:\n  a:\n    prompt:^_Hello\n",
        "nodes:\n  a:\n    pro^_mpt: Hello\n",
        "nodes:\n  a: {value: 1}\n  b:\n    value: 1\n    after:\n      -^_ a\n",
        "nodes:\n  a: {value: 1}\n  b:\n    value: 1\n    after:\n      -^_a\n",
    ],
)
def test_zero_width_space_is_named(validate, marked):
    [error] = validate(unmark(marked, "\u200b").encode())
    assert "zero width space (U+200B)" in error.message
    assert_at_mark(error, marked)


@pytest.mark.parametrize(
    ("text", "space", "fix"),
    [
        ("nodes:\n  a:\n    prompt:_Hello\n", NBSP, "; replace it with an ordinary space"),
        ("nodes:\n__a:\n____prompt: Hello\n", NBSP, "; replace it with an ordinary space (the file has 5 more)"),
        ("nodes:\n  a:\n    pro_mpt: Hello\n", NBSP, "; delete it"),
        ("nodes:\n  a:\n    prompt:_ Hello\n", "\u200b", "; delete it"),
        ("nodes:\n  a:\n    prompt:_Hello\n", "\u200b", "; replace it with an ordinary space"),
    ],
)
def test_special_space_error_has_the_fix(validate, text, space, fix):
    [error] = validate(unmark(text, space).encode())
    assert error.message.endswith(fix)


@pytest.mark.parametrize(
    "marked",
    [
        f"^```\n{FLOW}```\n",
        f"^```yaml\n{FLOW}```",
        f"^~~~\n{FLOW}~~~\n",
        f"^~~~ yaml\n{FLOW}~~~\n",
        f"^````yaml\n{FENCED_PROMPT}````\n",
        f"^```yaml\n{FLOW}",
        f"{FLOW}^```\n",
        f"{FLOW}^~~~\n\nHope this helps!\n",
        f"Here is the workflow:\n\n^```yaml\n{FLOW}```\n\nRun it with: runner run\n",
        f"Sure! This should work.\n^~~~yaml\n{FLOW}~~~\nAnything else?\n",
        f"## Answer\n\n**Note:** it has: one node.\n\n^```yml\n{FLOW}```\n",
        f"*Updated* file\n\n^```yml\n{FLOW}```\n",
        f"workflow:\n^```\n{FLOW}```\n",
        "1. Save this:\n   ^```yaml\n   nodes:\n     a: {value: 1}\n   ```\n",
        '^~~~\n{"nodes":{"a":{"value":1}}}\n~~~\n',
        "^```yaml\nnodes:\n__a: {value: 1}\n```\n",
        "nodes:\n  a:\n    prompt: |\n      Not indented:\n^```\nx\n```\n",
    ],
)
def test_code_fence_is_named(validate, marked):
    [error] = validate(unmark(marked).encode())
    assert "Markdown code fence" in error.message
    assert "delete" in error.message
    assert_at_mark(error, marked)


def test_closing_fence_is_not_confused_with_one_in_a_prompt(validate):
    [error] = validate(f"```yaml\n{FENCED_PROMPT}```\n".encode())
    assert "closing fence on line 9" in error.message


VALID = [
    (FENCED_PROMPT, "Reply like this:\n```yaml\nnodes: {}\n```\n"),
    ('nodes:\n  a:\n    prompt: "Use\n```\nthis"\n', "Use ``` this"),
    ("nodes:\n  a:\n    prompt: |\n      _One_:\n      key:_x\n      -_y\n      ~~~\n", "_One_:\nkey:_x\n-_y\n~~~\n"),
    ("nodes:\n  a:\n    prompt: Note:_10_km_\n", "Note:_10_km_"),
    ("nodes:\n  a:\n    prompt:\n      Note:_x\n", "Note:_x"),
    ("#_comment\nnodes:\n  b: {value: {two_words: 1}}\n  a: {prompt: '_x'}\n", "_x"),
]


@pytest.mark.parametrize("space", [NBSP, "\u3000", "\u200b"])
@pytest.mark.parametrize(("text", "prompt"), VALID)
def test_text_keeps_special_spaces_and_fences(tmp_path, text, prompt, space):
    file = tmp_path / "flow.yaml"
    file.write_text(unmark(text, space), encoding="utf-8")
    assert load(file).workflow.nodes["a"].prompt.text == unmark(prompt, space)


@pytest.mark.parametrize("text", [text for text, _ in VALID])
@pytest.mark.parametrize(
    ("mistake", "words"),
    [("nmae: x\n", "did you mean `name`?"), ("name: a: b\n", "not valid YAML"), ("version: a_b\n", "version `1`")],
)
def test_text_is_not_blamed_for_another_mistake(validate, text, mistake, words):
    for broken in (mistake + text, text + mistake):
        [error] = validate(unmark(broken).encode())
        assert words in error.message


def test_special_space_in_an_included_file_is_shown_there(validate):
    Path("child.yaml").write_text(unmark("nodes:\n__a: {value: 1}\n"), encoding="utf-8")
    [error] = validate("nodes: {a: {workflow: child.yaml}}")
    assert str(error).startswith("child.yaml:2:1: this no-break space")


@pytest.mark.parametrize(
    ("spec_type", "marked", "words"),
    [
        (Cases, "cases:\n^__one: {}\n", "U+00A0"),
        (Cases, "^```yaml\ncases: {one: {}}\n```\n", "code fence"),
        (Suite, "data: rows.csv\nscorers^_: {}\n", "U+00A0"),
        (Suite, "^~~~\ndata: rows.csv\n~~~\n", "code fence"),
    ],
)
def test_test_and_suite_files(tmp_path, spec_type, marked, words):
    file = tmp_path / "file.yaml"
    file.write_text(unmark(marked), encoding="utf-8")
    with pytest.raises(FileError) as caught:
        load_spec(spec_type, file)
    [error] = caught.value.diagnostics
    assert words in error.message
    assert_at_mark(error, marked)


@pytest.fixture
def workflow(tmp_path):
    file = tmp_path / "flow.yaml"
    file.write_text("inputs: {topic: string, tags: {type: 'string[]', default: []}}\nnodes: {a: {value: 1}}")
    return load(file).workflow


@pytest.mark.parametrize(
    ("marked", "words"),
    [
        ("topic:^_rain\n", "U+00A0"),
        ("topic:^_rain\ntags: []\n", "U+00A0"),
        ("topic^_: rain\n", "U+00A0"),
        ("topic: light_rain\ntags:\n  -^_a\n", "U+00A0"),
        ("^```yaml\ntopic: rain\n```\n", "code fence"),
    ],
)
def test_inputs_file(workflow, marked, words):
    with pytest.raises(FileError) as caught:
        parse_inputs_yaml(Source("inputs.yaml", unmark(marked)), workflow, {})
    [error] = caught.value.diagnostics
    assert words in error.message
    assert_at_mark(error, marked)


def test_inputs_file_keeps_special_spaces_in_text_and_in_overridden_inputs(workflow):
    source = Source("inputs.yaml", unmark("topic: light_rain\ntags:\n  -_a\n"))
    assert parse_inputs_yaml(source, workflow, {"tags": []}) == {"topic": unmark("light_rain"), "tags": unmark("-_a")}
