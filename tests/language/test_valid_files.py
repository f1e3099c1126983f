"""Valid files raise no alarm, in the runner or in an editor, and broken ones never crash the runner."""

import copy
import json
import random
import re

import jsonschema_rs
import pytest

from runner.language.diagnostics import Source
from runner.language.editor_schema import build_workflow_schema
from runner.language.yaml_reader import read_yaml, strip_locations
from tests.project import ROOT

WHOLE = """
version: 1
name: 2026
x-careful: &careful {temperature: 0, retry: {attempts: 2, wait: 250ms}}
inputs: {topic: string, n: {type: integer, default: 2}, scan: {type: file, default: null}}
types:
  Note: {fields: {score: {type: number, maximum: 1}, tags: "string[]"}}
  Long: {extends: Note, fields: {why: {type: array, items: string}}}
prompts: {intro: "{{ inputs.topic }} {{ step | default('') }}"}
models:
  default: {<<: *careful, name: openai/a, fallback: [backup], price: {input: 0, output: 0.5}, params: {seed: 1}}
  backup: anthropic/b
tools:
  pay: {python: ./shop.py:pay, bind: {amount: "{{ inputs.n }}"}, only_if: args.to != "all", timeout: 1.5}
  post: {http: {method: post, url: "{{ env.URL }}/{{ args.id }}"}, params: {id: integer}, risk: read}
  list: {command: [ls, -1], risk: read, fallback: rows}
  rows: {sql: select 1, database: a.db, risk: read}
  files: {mcp: {command: [server]}, risks: {read: read}, only: [read]}
  expert: {workflow: ./child.yaml}
  search: {builtin: web_search}
approvals: {write: allow}
budget: {usd: 1, time: 2m}
nodes:
  초안:
    prompt: "{{ prompts.intro(step='Go') }}"
    system: Be brief.
    examples: [{user: a, assistant: {score: 1}}]
    attach: "{{ inputs.scan }}"
    returns: Long
    check: [{that: result.score > 0, else: "{{ result.score }} is low"}]
    tools: [pay, files.read, expert]
    history: main
    x-note: anything
  refine:
    loop:
      max: "{{ inputs.n }}"
      until: judge.score > 0.5
      best: "{{ judge.score }}"
      on_limit: keep
      nodes:
        judge: {prompt: "{{ previous.judge.tags | default(초안) }}", returns: Note}
      output: {kept: "{{ judge }}"}
    budget: {tokens: 100}
  each:
    for_each:
      over: refine.kept.tags
      as: tag
      nodes:
        sub: {workflow: child.yaml, with: {topic: "{{ tag }}"}, on_error: continue}
  gate:
    ask: Send?
    choices: [yes, no]
    on_error: {to: stop}
    next: [{when: gate == "no", to: refine, max: 2}]
  send: {tool: pay, args: {to: "{{ gate }}"}, after: [each], next: end}
  stop: {fail: "{{ meta.gate.error }}"}
output: ["{{ send }}", "{{ run.id }}"]
"""
MAYBE = """
inputs: {go: boolean, k: string}
nodes:
  a: {prompt: x, if: inputs.go, returns: {n: number, tags: "string[]", by: object}}
  b: {prompt: x, if: not inputs.go}
"""


def parse_yaml(text):
    return strip_locations(read_yaml(Source("flow.yaml", text), []))


@pytest.fixture(scope="module")
def editor():
    return jsonschema_rs.validator_for(json.loads((ROOT / "schemas/workflow.json").read_text(encoding="utf-8")))


def test_published_schema_is_current():
    assert json.loads((ROOT / "schemas/workflow.json").read_text(encoding="utf-8")) == build_workflow_schema()


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(WHOLE, id="whole"),
        *(
            pytest.param(path.read_text("utf-8"), id=path.parent.name)
            for path in ROOT.glob("workflows/*/workflow.yaml")
        ),
    ],
)
def test_editor_accepts(editor, text):
    assert [error.message for error in editor.iter_errors(parse_yaml(text))] == []


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("nodes:\n  초안", "steps:\n  초안"),
        ("system:", "sistem:"),
        ("system:", "value:"),
        ("on_limit: keep", "on_limit: go"),
        ('max: "{{ inputs.n }}"', "max: 0"),
        ('max: "{{ inputs.n }}"', "max: many"),
        ('max: "{{ inputs.n }}"', ""),
        ("time: 2m", "time: soon"),
        ("write: allow", "wirte: allow"),
        ("risk: read", "risk: low"),
        ("maximum: 1", "maximun: 1"),
        ("attempts: 2", "attempts: 0"),
        ("builtin: web_search", "builtin: web"),
    ],
)
def test_editor_and_runner_reject(editor, validate, right, wrong):
    text = WHOLE.replace(right, wrong)
    assert validate(text)
    assert not editor.is_valid(parse_yaml(text))


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(WHOLE, id="whole"),
        "tools: {x-base: {risk: read}}\nnodes: {x-base: &b {system: s}, a: {<<: *b, prompt: x}}",
        "models: {judge: {temperature: 0}}\nnodes: {a: {prompt: x, model: judge}}",
        "nodes: {a: {value: 1, next: {when: a > 1, to: c}}, b: {value: 1}, c: {value: '{{ a }}'}}",
        "nodes: {a: {value: 1, on_error: {to: c}}, b: {value: '{{ a }}', next: end}, c: {value: '{{ meta.a }}'}}",
        "nodes: {a: {value: 1, if: 1 > 2}, b: {fail: x, if: a is not defined}, c: {value: '{{ a }}'}}",
        "nodes: {a: {value: '{{ b | default(0) }}'}, b: {value: 1, next: {to: a, max: 1}}}\noutput: '{{ b }}'",
        "nodes: {l: {loop: {max: 2, nodes: {a: {value: '{{ previous.a if round > 1 else 0 }}'}}}}}",
        "nodes: {l: {loop: {max: 2, nodes: {a: {value: '{{ previous.meta.a }}', if: previous is not none}}}}}",
        "nodes: {l: {loop: {max: 2, nodes: {a: {value: '{{ previous.a[-1] | default(0) }}'}}}}}",
        "nodes: {l: {loop: {max: 2, nodes: {a: {value: \"{{ rounds | map(attribute='a.n') }}\"}}}}}",
        MAYBE + "  c: {if: a is defined, for_each: {over: a.tags, nodes: {d: {value: '{{ a.n }}'}}}}",
        MAYBE + "  c: {if: \"meta.a.status == 'ok'\", value: 1, next: {when: a.n > 1, to: end}}",
    ],
)
def test_no_false_alarm(validate, text):
    assert [str(diagnostic) for diagnostic in validate(text)] == []


@pytest.mark.parametrize(
    "template",
    [
        "{{ a.tags[0] | default(0) }}",
        "{{ a.tags[-1] | default(0) }}",
        "{{ a.by[inputs.k] | default(0) }}",
        "{{ a.by[inputs.k] if a.by[inputs.k] is defined else 0 }}",
        "{{ (a | default({})).n | default(0) }}",
        "{{ a | default(b | default(0)) }}",
        "{{ a | default(b) | default(0) }}",
        "{{ a is undefined or a.n > 1 }}",
        "{{ a.n if meta.a.status != 'skipped' else 0 }}",
        "{{ a.n if meta.a.status in ['ok'] else 0 }}",
        "{% if a is not defined %}-{% elif a.n %}{{ a.tags }}{% endif %}",
        "{% for tag in a.tags | default([]) %}{{ loop.index }}{{ tag.upper() }}{% endfor %}",
        "{% for key, one in inputs.items() %}{{ key }}{{ one }}{% endfor %}",
        "{% set a = 1 %}{{ a }}",
        "{% with x = inputs.get('k') %}{{ x }}{% endwith %}",
        "{% macro m(a) %}{{ a.anything }}{% endmacro %}{{ m(inputs) }}",
    ],
)
def test_guarded_use(validate, template):
    assert [str(diagnostic) for diagnostic in validate(f"{MAYBE}output: {json.dumps(template)}")] == []


def test_mutated_text_causes_only_diagnostics(validate):
    rng, words = random.Random(1), re.findall(r"\w+|\s+|.", WHOLE)
    for _ in range(150):
        mutated = list(words)
        for _ in range(rng.randint(1, 3)):
            mutated[rng.randrange(len(words))] = rng.choice(["", rng.choice(words)])
        assert all(str(diagnostic) for diagnostic in validate("".join(mutated)))


def slots(data):
    for key, part in data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ():
        yield data, key
        yield from slots(part)


def test_mutated_data_causes_only_diagnostics(validate):
    rng, odd = random.Random(1), [None, True, -1, 1.5, "", "{{", "{{ meta[0] }}", "a\0", [], [[]], {}, {"": {}}]
    for _ in range(120):
        data = parse_yaml(WHOLE)
        for _ in range(rng.randint(1, 3)):
            (owner, key), (other, its) = rng.choices(list(slots(data)), k=2)
            owner[key] = copy.deepcopy(rng.choice([other[its], rng.choice(odd)]))
        assert all(str(diagnostic) for diagnostic in validate(json.dumps(data)))
