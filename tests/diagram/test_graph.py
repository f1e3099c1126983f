import re
from itertools import combinations
from xml.etree import ElementTree

import pytest

from runner.diagram.elements import build_diagram
from runner.diagram.labels import measure_width, wrap_text
from runner.diagram.svg import render_svg
from runner.language.loader import load
from tests.cli.command import cli
from tests.diagram.patterns import FOLDER, render_diagrams
from tests.plan.adversary import CostlyGenerator
from tests.project import KEY, ROOT

NASTY = """inputs.글 == "</text><script>a & b</script> `x` #1; %%{init}%%" """.strip()
AWKWARD = {
    "name": '"><b>',
    "inputs": {"글": "string"},
    "nodes": {
        "subgraph": {"prompt": "a", "next": [{"when": NASTY, "to": "end"}]},
        "초안을_쓰고_고치는_아주_긴_이름을_가진_노드입니다": {"prompt": "b", "if": f"inputs.글 != '\x07{KEY}'"},
    },
}


def arrows(diagram):
    shapes = diagram.shapes
    return {(shapes[a.source].name, shapes[a.target].name, *filter(None, [a.caption])) for a in diagram.arrows}


def draw(project, workflow):
    return build_diagram(load(project.write("flow.yaml", workflow)).workflow)


def test_only_nodes_that_wait_for_each_other_are_joined(project):
    diagram = draw(
        project,
        """
        tools: {pay: {python: ./shop.py:pay}}
        nodes:
          plan: {prompt: plan}
          a: {prompt: "{{ plan }}", history: h}
          b: {prompt: "{{ plan }}"}
          c: {prompt: "{{ plan }}", history: h}
          paid: {tool: pay, args: {to: me}}
          d: {prompt: d}
          e: {prompt: e}
        """,
    )
    pairs = "start plan, plan a, plan b, a c, b paid, c paid, paid d, paid e, d end, e end"
    assert arrows(diagram) == {tuple(pair.split()) for pair in pairs.split(", ")}


def test_routes_errors_and_rounds_carry_their_conditions(project):
    diagram = draw(
        project,
        """
        nodes:
          tries:
            on_error: {to: sorry}
            next: end
            loop:
              max: 3
              until: "{{ round > 1 }}"
              nodes:
                draft: {prompt: draft}
                judge:
                  prompt: "{{ draft }}"
                  next: [{when: judge == 'ok', to: break}, {to: draft, max: 2}]
          sorry: {fail: sorry}
        """,
    )
    assert arrows(diagram) == {("start", "tries"), ("tries", "end"), ("tries", "sorry", "on error")}
    assert arrows(diagram.shapes[0].inner) == {
        ("draft", "judge"),
        ("judge", "break", "when judge == 'ok'"),
        ("judge", "draft", "otherwise, at most 2 times"),
        ("judge", "end", "after that"),
        ("end", "draft", "again, until round > 1"),
    }


def test_tools_show_their_risk_and_gate_under_the_callers_policy(project):
    pay = {"python": "./shop.py:pay", "approval": "allow"}
    project.write("inner.yaml", {"tools": {"pay": pay}, "nodes": {"paid": {"tool": "pay", "args": {"to": "me"}}}})
    tools = {
        "pay": pay | {"ask_if": "args.amount > 5", "fallback": "wipe"},
        "wipe": {"python": "./shop.py:pay", "risk": "destructive", "approval": "deny"},
        "expert": {"workflow": "./inner.yaml"},
    }
    nodes = {"agent": {"prompt": "go", "tools": ["pay", "expert"]}, "called": {"workflow": "./inner.yaml"}}
    project.write("flow.yaml", {"tools": tools, "nodes": nodes})
    root = ElementTree.fromstring(cli("graph", "flow.yaml", "--format", "svg").out)
    assert [(g.get("data-risk"), "".join(g.itertext()).strip()) for g in root.iterfind(".//*[@data-risk]")] == [
        ("write", "pay: write, asks if args.amount > 5"),
        ("destructive", "wipe: fallback, destructive, denied"),
        ("write", "expert: workflow, up to write"),
        ("write", "pay: write, asks"),
    ]
    assert [g.get("data-node") for g in root.iterfind(".//*[@class='node']")] == ["agent", "called", "called/paid"]
    chart = cli("graph", "flow.yaml").out
    wipe = re.search(r'(n\d+)\[\["wipe<br>', chart)[1]
    assert f"class {wipe} destructive" in chart and project.effects == []


def test_svg_keeps_users_text_as_text(project):
    text = project.cli("graph", project.write("flow.yaml", AWKWARD), "--format", "svg").out
    root = ElementTree.fromstring(text)
    assert {element.tag.partition("}")[2] for element in root.iter()} == {"svg", "g", "rect", "path", "text", "title"}
    assert not [element for element in root.iter() if {"style", "id"} & element.attrib.keys()]
    assert f"when {NASTY}" in root.itertext() and KEY[:12] not in text
    nodes = root.findall(".//*[@class='node']")
    assert [(node.get("data-node"), node[0].get("class")) for node in nodes] == [(n, "box") for n in AWKWARD["nodes"]]


def test_mermaid_is_the_default_and_keeps_users_text_inside_its_quotes(project):
    chart = project.cli("graph", project.write("flow.yaml", AWKWARD)).out
    assert project.cli("graph", "flow.yaml", "--json").json == {"format": "mermaid", "text": chart}
    labels = re.findall(r'"([^"]*)"', chart)
    assert not re.search("[<>`%&]", "".join(labels).replace("<br>", "")) and KEY not in chart
    assert f"when {NASTY}" in [re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label) for label in labels]
    assert "subgraph" not in re.sub(r'"[^"]*"', "", chart)


@pytest.mark.parametrize("text", ["가나다라마바사아자차카타", "one two three four five", "x" * 500, "가" * 500])
def test_text_is_wrapped_by_its_width(text):
    lines = wrap_text(text, 10)
    assert measure_width("가a") == 3 and max(map(measure_width, lines)) <= 10
    assert "".join(lines).replace(" ", "") == text.replace(" ", "") or (len(lines), lines[-1][-1]) == (4, "…")


def rectangles(element, x=0.0, y=0.0, around=()):
    """Each with the nodes and labels that hold it."""
    if moved := re.fullmatch(r"translate\((\S+) (\S+)\)", element.get("transform", "")):
        x, y = x + float(moved[1]), y + float(moved[2])
    if element.get("class") in ("node", "label", "mark"):
        yield element, (x, y, x + float(element[0].get("width")), y + float(element[0].get("height"))), around
        around = (*around, element)
    for child in element:
        yield from rectangles(child, x, y, around)


def test_in_random_workflows_every_node_is_drawn_and_nothing_covers_anything(project):
    for seed in range(30):
        generator = CostlyGenerator(seed)
        for name, file in generator.files.items():
            project.write(name, file)
        workflow = load(project.write("flow.yaml", generator.file(depth=0, size=7))).workflow
        root = ElementTree.fromstring(render_svg(workflow))
        found = list(rectangles(root))
        assert {n.name for n in workflow.walk()} <= {e.get("data-node", "").split("/")[-1] for e, _, _ in found}
        page = (root, (0, 0, float(root.get("width")), float(root.get("height"))), ())
        for (first, a, _), (_, b, around) in combinations([page, *found], 2):
            if first is root or first in around:
                assert a[0] < b[0] and a[1] < b[1] and b[2] < a[2] and b[3] < a[3], seed
            else:
                assert a[2] < b[0] or b[2] < a[0] or a[3] < b[1] or b[3] < a[1], seed


def test_files_that_each_call_the_next_twice_still_give_a_diagram(project):
    project.write("f15.yaml", {"nodes": {"last": {"value": 1}}})
    for depth in range(15):
        project.write(f"f{depth}.yaml", {"nodes": {name: {"workflow": f"./f{depth + 1}.yaml"} for name in "ab"}})
    assert 500 <= cli("graph", "f0.yaml", "--format", "svg").out.count("data-node") < 600


def test_the_diagrams_in_the_docs_are_current():
    saved = {file.name: file.read_text(encoding="utf-8") for file in FOLDER.iterdir()}
    assert saved == render_diagrams(), "run: python -m tests.diagram.patterns"
    page = (ROOT / "docs" / "patterns.md").read_text(encoding="utf-8")
    assert set(re.findall(r"\(pictures/patterns/(.*)\)", page)) == set(saved)
