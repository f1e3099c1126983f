import pytest

MEET = """
    import threading

    both = threading.Barrier(2, timeout=10)

    def meet(after: str = ""):
        both.wait()
        return "met"
    """
TOOLS = "tools: {meet: {python: ./meet.py:meet, risk: read}, pay: {python: ./shop.py:pay, approval: allow}}\n"


@pytest.mark.parametrize(
    "nodes",
    [
        "a: {tool: meet}, b: {value: x}, c: {tool: meet, args: {after: '{{ b }}'}}",
        "a: {tool: meet, on_error: continue}, l: {loop: {max: 1, nodes: {b: {tool: meet, next: end}}}}",
        "e: {for_each: {over: [1, 2], nodes: {a: {tool: pay, args: {to: x}}, b: {tool: meet}}}}",
    ],
)
def test_runs_side_by_side(project, nodes):
    project.write("meet.py", MEET)
    project.output(f"{TOOLS}nodes: {{{nodes}}}")
    assert not project.events("tool.failed")


@pytest.mark.parametrize(
    "second",
    [
        "{prompt: y, after: a}",
        "{prompt: y, history: h}",
        "{prompt: y, system: '{{ meta.a.status }}'}",
        "{prompt: y, check: {that: result == a, else: x}}",
        "{prompt: \"{{ meta[['a'] | first].status }}\"}",
        "{prompt: y, next: end}",
        "{prompt: y, tools: pay}",
        "{workflow: pays.yaml}",
        "{loop: {max: 1, nodes: {c: {prompt: y, history: h}}}}",
        "{loop: {max: 1, until: a == 'ok', nodes: {c: {prompt: y}}}}",
        "{for_each: {over: [1], nodes: {c: {prompt: y, after: a}}}}",
    ],
)
def test_waits_for_the_node_above(project, model, second):
    model.answers(lambda body: "ok")
    project.write("meet.py", MEET)
    project.write("pays.yaml", TOOLS + "nodes: {p: {prompt: y, tools: pay}}")
    project.output(f"{TOOLS}nodes: {{a: {{prompt: x, history: h}}, b: {second}}}")
    order = [(event["event"], event.get("path")) for event in project.events()]
    assert order.index(("node.finished", "a")) < order.index(("node.started", "b"))
