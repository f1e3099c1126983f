import pytest


@pytest.mark.parametrize(
    ("nodes", "output"),
    [
        ("a: {value: 1}, b: {value: 2, if: false}", 1),
        ("a: {value: 1, if: false}", None),
        ("a: {value: 1}, b: {value: null}", None),
        ("a: {value: 1, next: end}, b: {value: 2}", 1),
        ("a: {value: 1, next: end, if: false}, b: {value: 2}", 2),
        ("a: {value: 1, next: [{when: a > 1, to: end}]}, b: {value: 2}", 2),
        (
            "a: {value: 1, next: [{when: a > 0, to: c}, end]}, b: {fail: x}, c: {value: '{{ meta.b.status }}'}",
            "skipped",
        ),
        ("a: {value: '{{ a | default(0) + 1 }}', next: {to: a, max: 3}}", 4),
        ("a: {value: '{{ a | default(0) + 1 }}', next: [{to: a, max: 1}, {to: a, max: 2}]}", 4),
        ("a: {value: '{{ a | default(0) + 1 }}', next: {when: a < 2, to: a, max: 9}}", 2),
        (
            "a: {value: '{{ b | default(0) + 1 }}'}, b: {value: '{{ a * 10 }}', next: {to: a, max: 1}}",
            110,
        ),
        ("a: {value: 1, if: b is not defined}, b: {value: '{{ a is defined }}', next: {to: a, max: 1}}", False),
        ("a: {fail: 'no {{ 1 }}', on_error: continue}, b: {value: '{{ meta.a.error }}'}", "no 1"),
        ("a: {value: '{{ 1 / 0 }}', on_error: continue}, b: {value: '{{ a | default(meta.a.status) }}'}", "failed"),
        ("a: {value: {1: one}}, b: {value: '{{ a[1] }}'}", "one"),
        ("a: {fail: x, on_error: {to: c}}, b: {fail: y}, c: {value: 3}", 3),
        ("a: {value: 1, on_error: {to: c}}, b: {value: 2, next: end}, c: {value: 3}", 2),
        ("a: {fail: x, on_error: continue, next: c}, b: {fail: y}, c: {value: 3}", 3),
        ("range: {value: 1, if: false}, b: {value: '{{ range | default(0) }}'}", 0),
        ("loop: {value: 1}, class: {value: 2}, 漢: {value: '{{ loop + class }}'}, _é: {value: '{{ 漢 }}'}", 3),
    ],
)
def test_result(project, nodes, output):
    assert project.output(f"nodes: {{{nodes}}}") == output


def test_failure_names_its_path_and_holds_what_is_below(project, model):
    result = project.run("""
        nodes:
          each:
            for_each: {over: [a, b], nodes: {stop: {fail: "bad {{ item }}", if: index == 1}}}
          later: {prompt: x, after: each}
        """)
    assert (result.status, result.error, model.requests) == ("failed", "node `each[1]/stop`: bad b", [])


def test_route_is_counted_afresh_in_each_round(project):
    assert project.output("""
        nodes:
          twice:
            loop:
              max: 2
              nodes: {n: {value: "{{ n | default(0) + 1 }}", next: {to: n, max: 2}}}
              output: "{{ [previous.n | default(0), n] }}"
        """) == [3, 3]


def test_paths_are_relative_to_their_file(project):
    project.write(
        "sub/deep/leaf.yaml", "inputs: {n: {type: integer, default: 4}}\nnodes: {a: {value: '{{ inputs.n }}'}}"
    )
    project.write("sub/p.md", "{{ word }} {{ inputs.who }}")
    project.write(
        "sub/child.yaml",
        """
        inputs: {who: string}
        prompts: {p: {file: p.md}}
        nodes: {a: {workflow: deep/leaf.yaml}}
        output: "{{ prompts.p(word=a) }}"
        """,
    )
    assert project.output("nodes: {a: {workflow: sub/child.yaml, with: {who: \"{{ '{{ x }}' }}\"}}}") == "4 {{ x }}"


def test_unfit_input_fails_the_calling_node(project):
    project.write("child.yaml", "inputs: {n: integer}\nnodes: {a: {value: 1}}")
    result = project.run("nodes: {a: {workflow: child.yaml, with: {n: '{{ [1] }}'}}}")
    assert result.error == 'node `a`: the inputs do not fit: `n`: [1] is not of type "integer"'
