import pytest

TOOLS = "tools: {t: {command: [never-run], risk: critical}, look: {python: ./shop.py:look}}\n"
JUDGE = "{prompt: x, returns: {score: {type: number, minimum: 0, maximum: 1}}}"


@pytest.mark.parametrize(
    "nodes",
    [
        "a: {prompt: x, tools: [look], returns: {n: integer}, check: {that: result.n > 99, else: more}}",
        "a: {tool: look, args: {item: pen}}, b: {value: '{{ a.upper() }}'}",
        "a: {ask: Go}, b: {ask: Which, choices: [x, y]}, c: {ask: N, returns: integer}, d: {value: '{{ c + 1 }}'}",
        "a: {prompt: x, returns: 'string[]'}, e: {for_each: {over: a, nodes: {b: {prompt: '{{ item }}'}}}}",
        "a: {tool: t}, e: {for_each: {over: a.rows, nodes: {b: {value: '{{ item.name }}'}}}}",
        "a: {tool: t}, b: {value: 1, if: a.ok}",
        "a: {tool: t}, b: {value: 1, next: {when: a.total > 50, to: end}}",
        "a: {tool: t}, b: {value: '{{ a.price * 1.1 + 1 }}'}",
        "a: {tool: t}, b: {value: \"{{ a | map(attribute='price') | sum }}\"}",
        "l: {loop: {max: 2, best: a.passed, nodes: {a: {tool: t}}}}",
        "l: {loop: {max: 2, until: a.score >= 0.8, on_limit: fail, nodes: {a: " + JUDGE + "}}}",
    ],
)
def test_mock_gets_to_the_end_and_calls_nothing(project, model, nodes):
    result = project.run(f"{TOOLS}nodes: {{{nodes}}}", mock=True)
    assert (result.error, result.status, result.mock) == (None, "done", True)
    assert (model.requests, project.effects) == ([], [])


def test_mock_needs_no_key_or_price(project):
    flow = "models: {default: {name: x/y, api_key: '{{ env.NOT_SET }}'}}\nbudget: {usd: 1}\nnodes: {a: " + JUDGE + "}"
    assert 0 <= project.output(flow, mock=True)["score"] <= 1
