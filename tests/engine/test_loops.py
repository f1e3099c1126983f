import pytest

from tests.project import said


def judged(keys, scores, routes=""):
    return f"""
        nodes:
          scores: {{value: {scores}}}
          tries:
            loop:
              max: {len(scores)}
              {keys}
              nodes:
                draft: {{value: "d{{{{ round }}}}", {routes}}}
                score: {{value: "{{{{ scores[round - 1] }}}}"}}
              output: "{{{{ draft }}}}"
        output: "{{{{ tries }}}} {{{{ meta.tries.stopped }}}} {{{{ meta.tries.kept }}}}/{{{{ meta.tries.rounds }}}}"
        """.replace("; ", "\n              ")


@pytest.mark.parametrize(
    ("keys", "scores", "routes", "output"),
    [
        ("", [3, 2, 1], "", "d3 max 3/3"),
        ("until: score > 5", [3, 2, 1], "", "d3 max 3/3"),
        ("until: score > 5; on_limit: fail", [3, 2, 6], "", "d3 until 3/3"),
        ("best: score", [1, 3, 3, 2], "", "d2 max 2/4"),
        ("best: score", [0, -1], "", "d1 max 1/2"),
        ("best: -score", [3, 1, 2], "", "d2 max 2/3"),
        ("best: score; until: score == 1", [3, 1, 9], "", "d2 until 2/2"),
        ("", [1, 2, 3], "next: {when: round == 2, to: break}", "d2 break 2/2"),
        ("best: score; until: score > 9", [5, 9, 9], "next: {when: round == 2, to: break}", "d1 break 1/2"),
        ("best: score | default(0)", [1, 9, 2], "next: {when: round == 2, to: end}", "d3 max 3/3"),
    ],
)
def test_kept_round(project, keys, scores, routes, output):
    assert project.output(judged(keys, scores, routes)) == output


@pytest.mark.parametrize(
    ("keys", "scores", "words"),
    [
        ("until: score > 5; on_limit: fail", [1, 2], "`score > 5` was not met in 2 rounds"),
        ("best: score", ["high"], '`best` must be a number, not "high"'),
        ("until: score", ["false"], 'gives the text "false"'),
    ],
)
def test_failed_loop(project, keys, scores, words):
    result = project.run(judged(keys, scores))
    assert result.status == "failed"
    assert words in result.error


def test_rounds_see_earlier_rounds_and_their_meta(project):
    assert project.output("""
        nodes:
          tries:
            loop:
              max: 3
              nodes:
                odd: {value: "{{ round }}", if: round is odd}
              output: ["{{ rounds | map(attribute='odd', default=0) }}", "{{ previous.meta.odd.status | default('') }}"]
        """) == [[1, 0], "skipped"]


def test_inner_loop_has_its_own_round(project):
    assert project.output("""
        nodes:
          outer:
            loop:
              max: 2
              nodes:
                inner: {loop: {max: 9, nodes: {n: {value: "{{ round }}", next: {when: n == 3, to: break}}}}}
              output: "{{ [round, inner, meta.inner.rounds] }}"
        """) == [2, 3, 3]


@pytest.mark.parametrize(("count", "status"), [(2, "done"), (0, "invalid")])
def test_count_from_inputs(project, count, status):
    flow = "inputs: {n: integer}\nnodes: {l: {loop: {max: '{{ inputs.n }}', nodes: {a: {value: '{{ round }}'}}}}}"
    result = project.run(flow, {"n": count})
    assert (result.status, result.output) == (status, count or None)


@pytest.mark.parametrize(
    ("keys", "output"),
    [
        ("over: [], nodes: {a: {fail: x}}", []),
        ("over: [x, '{{ 1 }}'], as: 것, nodes: {a: {value: '{{ [index, 것] }}'}}", [[0, "x"], [1, 1]]),
        ("over: range(3), nodes: {a: {value: '{{ item }}', if: item != 1}}", [0, None, 2]),
        ("over: [1, 2], max: 2, nodes: {a: {value: 1, next: {when: item == 1, to: end}}, b: {value: 2}}", [1, 2]),
        (
            "over: [[1, 2], [3]], nodes: {a: {for_each: {over: item, nodes: {b: {value: '{{ -item }}'}}}}}",
            [[-1, -2], [-3]],
        ),
    ],
)
def test_items(project, keys, output):
    assert project.output(f"nodes: {{each: {{for_each: {{{keys}}}}}}}") == output


@pytest.mark.parametrize(
    ("keys", "words"),
    [("over: range(1001)", "`max` of 1,000"), ("over: [1, 2], max: 1", "`max` of 1"), ("over: 1 + 1", "a list, not 2")],
)
def test_refused_before_any_item(project, model, keys, words):
    assert words in project.run(f"nodes: {{each: {{for_each: {{{keys}, nodes: {{a: {{prompt: x}}}}}}}}}}").error
    assert not model.requests


def test_failed_item_starts_no_more(project, model):
    model.says("one")
    result = project.run(
        "nodes: {e: {for_each: {over: [a, b, c], concurrency: 1, nodes: {p: {prompt: '{{ item }}'}}}}}"
    )
    assert (result.status, [said(body) for body in model.requests]) == ("failed", ["a", "b"])


def test_skipped_items_are_listed(project):
    assert project.output("""
        nodes:
          each:
            for_each:
              over: [1, 0, 2]
              on_item_error: skip
              nodes: {stop: {fail: zero, if: item == 0}, keep: {value: "{{ item }}"}}
        output: ["{{ each }}", "{{ meta.each.errors }}"]
        """) == [[1, 2], [{"index": 1, "item": 0, "error": "zero"}]]
