"""One mistake causes one diagnostic, with the right location and a fix. `^` marks the location."""

import pytest

PAY = "tools: {pay: {python: ./shop.py:pay}}\n"
ONE = "\nnodes: {a: {value: 1}}"
JUDGE = "{prompt: x, returns: {score: number}}"

ERRORS = [
    ("^", "a mapping with"),
    ("^name: x", "`nodes` is missing"),
    ("^node: {a: {value: 1}}", "did you mean `nodes`?"),
    ("nodes: ^[a]", "a mapping, not a list"),
    ("version: ^2" + ONE, "`1`"),
    ("version: ^true" + ONE, "`1`"),
    ("nodes:\n  a: {value: 1}\n  ^a: {value: 2}", "first on line 2"),
    ("nodes:\n^\ta: {value: 1}", "not tabs"),
    ("nodes:\n  a:\n    prompt: Task^: write", "quote text that contains `: `"),
    ("nodes:\n  a:\n    prompt: ^{{ inputs }}", "must be quoted"),
    ("nodes:\n  a:\n    prompt: ^'unclosed\n", "quotes"),
    ("nodes: {a: {value: ^!!python/name:os.getcwd x}}", "tags are not supported"),
    ("budget: {time: ^2 minutes}" + ONE, "`2m`"),
    ("budget: {usd: ^-1}" + ONE, "greater than or equal to 0"),
    ("approvals: {^wirte: allow}" + ONE, "did you mean `write`?"),
    ("approvals: {critical: ^allow}" + ONE, "always ask"),
    ("inputs: {n: ^int}" + ONE, "did you mean `integer`?"),
    ("inputs: {n: {type: number, ^minimun: 1}}" + ONE, "did you mean `minimum`?"),
    ("inputs: {n: {type: number, default: ^many}}" + ONE, "default does not match"),
    ("inputs: {n: {type: string, pattern: ^'('}}" + ONE, "`pattern`"),
    ("inputs: {n: {type: string, required: ^false}}" + ONE, "give it a `default`"),
    ("inputs: {n: {extends: ^string}}" + ONE, "a type with fields"),
    ("types: {T: {fields: {t: ^T}}}" + ONE, "contains itself"),
    ("models: {default: {name: x, fallback: [^backup]}}" + ONE, "unknown model alias"),
    ("prompts: {p: {file: ^gone.md}}" + ONE, "no file `gone.md`"),
    ("prompts: {p: '{{ ^env.KEY }}'}" + ONE, "only inside `models` and `tools`"),
    ("prompts: {p: '{{ step }}'}\nnodes: {a: {value: '{{ prompts.^p() }}'}}", "reads `step`"),
    ("nodes: {a: {^promt: x}}", "did you mean `prompt`?"),
    ("nodes: {a: {prompt: x, ^value: 1}}", "both `prompt` and `value`"),
    ("nodes: {a: {prompt: x, ^temperature: 1}}", "under `models`"),
    ("nodes: {a: {prompt: x, model: ^openai/gpt-4o}}", "give it an alias"),
    ("nodes: {a: {prompt: x, explain: ^yes}}", "`true` or `false`"),
    ("nodes: {a: {prompt: x, max_steps: ^0}}", "at least 1"),
    ("nodes: {a: {prompt: x, tools: [^pay]}}", "declare it under `tools`"),
    ("nodes: {a: {prompt: x, check: [^{that: 'true'}]}}", "`else` is missing"),
    ("nodes: {a: {prompt: x, returns: {n: number}, check: [{that: result.^m, else: x}]}}", "no field `m`"),
    ("nodes: {^my-node: {value: 1}}", "did you mean `my_node`?"),
    ("nodes: {^inputs: {value: 1}}", "already has a meaning"),
    ("nodes: {a: {value: 1}, l: {loop: {max: 1, nodes: {^a: {value: 1}}}}}", "duplicate node"),
    ("nodes: {a: {value: 1, after: [^b]}, b: {value: 1}}", "move that node above"),
    ("nodes: {a: {value: 1, next: ^a}}", "needs `max`"),
    ("nodes: {a: {value: 1, next: ^break}}", "use `end`"),
    ("nodes: {a: {value: 1, on_error: {to: ^a}}}", "a later node"),
    ("nodes: {a: {value: 1, on_error: ^skip}}", "`continue`"),
    ("nodes: {l: {loop: {max: 1, nodes: {a: {value: 1, next: ^b}}}}, b: {value: 1}}", "in this block"),
    ("nodes: {l: {loop: ^{nodes: {a: {value: 1}}}}}", "`max` is missing"),
    ("nodes: {l: {loop: {max: 1, nodes: {a: {value: 1}}}, ^until: a}}", "indent it"),
    ("nodes: {n: {value: 1}, l: {loop: {max: '{{ ^n }}', nodes: {a: {value: 1}}}}}", "`inputs`"),
    ("nodes: {l: {loop: {max: 2, best: ^a, nodes: {a: {prompt: x}}}}}", "must be a number"),
    ("nodes: {l: {loop: {max: 2, nodes: {a: {value: '{{ ^a }}'}}}}}", "`previous.a`"),
    ("nodes: {l: {loop: {max: 2, nodes: {a: {value: '{{ previous.^a }}'}}}}}", "null in round 1"),
    ("nodes: {l: {loop: {max: 2, nodes: {a: {value: 1}}}}}\noutput: '{{ ^a }}'", "inside `l`"),
    (PAY + "nodes: {l: {loop: {max: 2, ^until: a, nodes: {a: {value: 1}}}}, b: {prompt: x, tools: pay}}", "on_limit"),
    ("nodes: {a: {prompt: x}, e: {for_each: {over: ^a, nodes: {b: {value: 1}}}}}", "must be a list"),
    ("nodes: {a: {value: '{{ ^item }}'}}", "only inside a `for_each`"),
    ("nodes: {a: {value: '{{ ^b }}'}, b: {value: 1}}", "move it up"),
    ("inputs: {topic: string}\nnodes: {a: {value: '{{ ^topic }}'}}", "`inputs.topic`"),
    ("nodes: {a: {value: '{{ 1 | ^lenght }}'}}", "did you mean `length`?"),
    ("nodes: {a: {value: ^'{{ 1 '}}", "close each"),
    ("nodes:\n  a:\n    prompt: |\n      b\n      {{ 1 }} b {{ ^b }}\n", "unknown name `b`"),
    ("nodes: {a: {prompt: x}, b: {value: 1, if: ^a}}", "returns text"),
    ("nodes: {a: {value: 1}, b: {value: 1, if: ^'{{ a }} > 0'}}", "without braces"),
    ("nodes: {a: {value: 1}, b: {value: 1, if: ^'0 < {{ a }}'}}", "without braces"),
    ("nodes: {a: {prompt: x}}\noutput: '{{ a.^score }}'", "`returns`"),
    ("nodes: {a: {value: 1}}\noutput: '{{ meta.a.^staus }}'", "did you mean `status`?"),
    ("nodes: {a: " + JUDGE + "}\noutput: '{{ a.^scor | default(0) }}'", "did you mean `score`?"),
    ("nodes: {l: {loop: {max: 1, nodes: {a: " + JUDGE + "}}}}\noutput: '{{ l.^scor }}'", "`score`?"),
    ("nodes: {e: {for_each: {over: [1], nodes: {a: " + JUDGE + "}}}}\noutput: '{{ e[0].^scor }}'", "`score`?"),
    (
        "nodes: {e: {for_each: {over: [1], nodes: {a: " + JUDGE + "}}}}\noutput: \"{{ e | selectattr('^scor') }}\"",
        "`score`?",
    ),
    ("nodes: {a: {workflow: child.yaml, with: {topic: x}}}\noutput: '{{ a.^scor }}'", "`score`?"),
    ("nodes: {a: {value: 1, if: 1 > 2}}\noutput: '{{ ^a }}'", "its `if` may skip it"),
    ("nodes: {a: {value: 1, on_error: continue}}\noutput: '{{ ^a }}'", "it may fail"),
    ("nodes: {a: {value: 1, on_error: {to: b}}, b: {value: '{{ ^a }}'}}", "it may fail"),
    (
        "nodes: {a: {value: 1, next: {when: a > 1, to: end}}, b: {value: 1}}\noutput: '{{ ^b }}'",
        "a route may bypass it",
    ),
    ("nodes: {a: {value: '{{ ^b }}'}, b: {value: 1, next: {to: a, max: 1}}}", "may not have run yet"),
    ("nodes: {a: {value: 1, if: 1 > 2}, b: {value: '{{ ^a }}', if: a is not defined}}", "may have no result"),
    ("nodes: {a: {value: 1, if: 1 > 2}}\noutput: '{{ a | default(0) }} {{ ^a }}'", "may have no result"),
    ("nodes: {a: {workflow: ^flow.yaml}}", "would run itself"),
    ("nodes: {a: {^workflow: child.yaml}}", "missing required `topic`"),
    ("nodes: {a: {workflow: child.yaml, with: {^topc: x}}}", "did you mean `topic`?"),
    (PAY + "nodes: {a: {tool: pay, args: {to: x, amount: ^many}}}", "invalid value for `amount`"),
    ("tools: {t: {python: ^./shop.py:pai}}" + ONE, "did you mean `pay`?"),
    ("nodes: {a: {prompt: x, returns: ^{type: array, items: string}}}", "under `types`"),
    ("nodes: {a: {prompt: x, returns: ^{enum: [a, b]}}}", "under `types`"),
    ("nodes: {a: {prompt: x, returns: {v: {enum: [yes, no]}}}, b: {value: 1, if: ^a.v}}", "returns text"),
    ("nodes: {a: {prompt: x}, b: {value: 1, if: ^a > 0.8}}", "`returns`"),
    ("nodes: {a: {value: 1}, b: {value: 1, if: meta.a.status == '^fialed'}}", "did you mean `failed`?"),
    ("nodes: {a: {value: 'x {{ ^loop.index }}'}}", "`loop`"),
    ("nodes: {a: {ask: x, choices: ^hello}}", "a list"),
    ("prompts: {p: '{{ step | default(1) }}'}\nnodes: {a: {value: '{{ prompts.p(^stpe=2) }}'}}", "`step`?"),
    ("prompts: {p: x, q: '{{ ^prompts.p() }}'}\nnodes: {a: {value: 1}}", "shared prompt"),
    (
        "nodes: {l: {loop: {max: 2, nodes: {a: {value: '{{ previous.^a if previous is defined }}'}}}}}",
        "null in round 1",
    ),
]
WARNINGS = [
    ("nodes: {a: {value: 1, next: end}, ^b: {value: 1}}", "no path reaches"),
    ("nodes: {a: {value: 1, next: [{when: a > 1, to: b}, {to: c}]}, ^b: {value: 1}, c: {value: 1}}", "falls through"),
    ("nodes: {l: {loop: {max: 2, ^best: b.score, nodes: {a: {prompt: x}, b: " + JUDGE + "}}}}", "its verdict"),
    (
        "nodes: {a: {prompt: x, next: {when: a == 'ok', to: end}}, b: {prompt: x, ^next: {to: a, max: 2}}}",
        "an `output`",
    ),
    ("nodes: {^index: {value: 1}, f: {for_each: {over: [1], nodes: {a: {value: '{{ index }}'}}}}}", "block's own"),
    ("nodes: {^rounds: {value: 1}, l: {loop: {max: 2, until: round > rounds, nodes: {a: {value: 1}}}}}", "block's own"),
    ("nodes: {safe: {prompt: x}, b: {fail: x, if: not ^safe}}", "`returns: boolean`"),
    ("nodes: {a: {value: {^'{{ run.id }}': 1}}}", "templates in keys are not evaluated"),
    ("nodes: {a: {prompt: x}, b: {prompt: x, attach: ^'{{ a }}'}}", "any image or PDF"),
    ("nodes: {a: {prompt: x, returns: {p: file}}, b: {prompt: x, attach: ^'{{ a.p }}'}}", "any image or PDF"),
    ("inputs: {p: 'string[]'}\nnodes: {a: {prompt: x, attach: [a.png, ^'{{ inputs.p }}']}}", "a `file` input"),
]


@pytest.mark.parametrize(("marked", "words"), ERRORS + WARNINGS)
def test_location_and_fix(validate, marked, words):
    [diagnostic] = validate(marked.replace("^", ""))
    before = marked.partition("^")[0].split("\n")
    assert words in diagnostic.message
    assert (diagnostic.location.line, diagnostic.location.column) == (len(before) - 1, len(before[-1]))
    assert diagnostic.warning == ((marked, words) in WARNINGS)


@pytest.mark.parametrize("kind", ["file", "'file[]'", "{type: file, default: a.png}", "{enum: [a.png, b.png]}"])
def test_an_attachment_that_is_no_free_text_gets_no_warning(validate, kind):
    assert validate(f"inputs: {{p: {kind}}}\nnodes: {{a: {{prompt: x, attach: '{{{{ inputs.p }}}}'}}}}") == []


def test_every_error_at_once(validate):
    diagnostics = validate("""
        inputs: {n: numbr}
        modles: {}
        nodes:
          a: {prompt: "{{ nope }}", retuns: string}
          b: {promt: x}
          c: {value: "{{ a }} {{ b.x }} {{ inputs.n }}", next: d}
          e: {tool: gone}
        """)
    assert [diagnostic.location.line + 1 for diagnostic in diagnostics] == [1, 2, 4, 4, 5, 6, 7]


def test_error_in_another_file_is_shown_there(project):
    project.write("sub/p.md", "Hello\n{{ inputs.nope }}")
    project.write("sub/child.yaml", "prompts: {p: {file: p.md}}\nnodes: {a: {value: 1}}")
    assert "sub/p.md:2:11: " in project.run("nodes: {a: {workflow: sub/child.yaml}}").error


def test_no_user_code_runs(validate, tmp_path):
    (tmp_path / "loud.py").write_text("open('ran', 'w')\ndef f(): ...")
    assert validate("tools: {f: {python: ./loud.py:f}}\nnodes: {a: {tool: f}}") == []
    assert not (tmp_path / "ran").exists()
