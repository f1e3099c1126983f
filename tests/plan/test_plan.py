import pytest

from tests.cli.command import cli

ASK = {"prompt": "hi"}
PAY = {"python": "./shop.py:pay"}
PAID = {"tool": "pay", "args": {"to": "me"}}
PRICED = {"name": "openai/fake", "max_tokens": 100, "price": {"input": 1, "output": 10}, "retry": {"attempts": 1}}


@pytest.fixture
def plan(project):
    def plan(nodes, *words, **rest):
        finished = cli("plan", project.write("flow.yaml", {"nodes": nodes, **rest}), "--json", *words)
        assert finished.code == 0, finished.err
        return finished.json

    return plan


def loop(most, **nodes):
    return {"loop": {"max": most, "nodes": nodes or {"inner": ASK}}}


def each(over, **rest):
    return {"for_each": {"over": over, "nodes": {"inner": ASK}, **rest}}


def route(to, **rest):
    return {"next": [{"to": to, **rest}]}


LISTED = ASK | {
    "returns": {"things": {"type": "array", "items": "string", "maxItems": 4}, "any": "string[]"},
    "repairs": 0,
}


@pytest.mark.parametrize(
    ("nodes", "calls", "chain"),
    [
        ({"a": ASK, "b": ASK, "c": {"prompt": "{{ a }}"}}, 3, 2),
        ({"a": ASK | {"history": "h"}, "b": ASK | {"history": "h"}}, 2, 2),
        ({"a": ASK, "gate": {"ask": "Go on?"}, "b": ASK}, 2, 2),
        ({"a": ASK | {"returns": "string"}, "b": ASK | {"check": {"that": "result != ''", "else": "no"}}}, 6, 3),
        ({"a": ASK | route("c", when="a == ''"), "b": loop(5) | route("end"), "c": loop(7, other=ASK)}, 8, 8),
        ({"a": ASK, "b": ASK | route("a", max=2), "c": ASK | route("a", max=3)}, 16, 16),
        ({"a": ASK | route("a", max=10**9)}, 10**9 + 1, 10**9 + 1),
        ({"a": ASK | route("end") | {"on_error": {"to": "b"}}, "b": ASK}, 2, 2),
        ({"a": ASK, "stop": {"fail": "no"}, "b": ASK}, 1, 1),
        ({"a": loop(10**9)}, 10**9, 10**9),
        ({"a": loop(9) | {"budget": {"model_calls": 4}}}, 4, 4),
        ({"a": loop(9, b=ASK | route("end", when="b == ''"), c=ASK | route("break"))}, 10, 10),
        ({"a": loop(3, b=ASK, c=ASK | {"if": "b != '' and round < 3"})}, 5, 5),
        ({"a": loop(3, b=each("range(round)", max=5))}, 15, 3),
        ({"a": each([1, 2, 3], concurrency=2)}, 3, 2),
        ({"a": each([1, 2, 3], max=2)}, 0, 0),
        ({"a": LISTED, "b": each("a.things | unique")}, 5, 2),
        ({"a": LISTED, "b": each("a.things + a.things")}, 9, 2),
        ({"a": LISTED, "b": each("a.any[:6]")}, 7, 2),
        ({"a": LISTED, "b": each("a.any")}, 1001, 126),
        ({"zip": ASK, "b": ASK | {"if": "zip is defined"}}, 2, 2),
    ],
)
def test_model_calls_and_their_longest_chain(plan, nodes, calls, chain):
    worst = plan(nodes)["worst_case"]
    assert (worst["model_calls"], worst["longest_chain"]) == (calls, chain)


@pytest.mark.parametrize(
    ("declared", "words", "calls"),
    [
        ({"maximum": 6}, [], 13),
        ({"exclusiveMaximum": 6}, [], 11),
        ({"enum": [1, 4]}, [], 9),
        ({"maximum": 6, "default": 2}, [], 5),
        ({"maximum": 6}, ["-i", "n=3"], 7),
        ({}, [], None),
    ],
)
def test_a_count_comes_from_the_input_its_default_or_its_type(plan, project, declared, words, calls):
    inputs = {"n": {"type": "integer", **declared}, "text": "string"}
    project.write("inner.yaml", {"inputs": {"m": "integer"}, "nodes": {"a": loop("{{ inputs.m + 1 }}")}})
    called = {"workflow": "./inner.yaml", "with": {"m": "{{ inputs.n * 2 }}"}}
    found = plan({"called": called}, *words, inputs=inputs)
    assert found["worst_case"]["model_calls"] == calls
    assert ("inputs.m + 1" in str(found["unbounded"].get("model_calls"))) == (calls is None)


def test_an_input_that_is_missing_decides_no_condition(plan):
    nodes, inputs = {"a": ASK | {"if": "inputs.deep | default(false)"}}, {"deep": "boolean"}
    counts = [plan(nodes, *words, inputs=inputs)["worst_case"]["model_calls"] for words in ([], ["-i", "deep=false"])]
    assert counts == [1, 0]


def test_only_a_budget_bounds_an_agents_tool_calls_and_the_workflows_behind_them(plan, project):
    rounds = {"n": {"type": "integer", "default": 1, "maximum": 5}}
    project.write("inner.yaml", {"inputs": rounds, "nodes": {"a": loop("{{ inputs.n }}")}})
    agent, tools = ASK | {"tools": ["expert"], "max_steps": 3}, {"expert": {"workflow": "./inner.yaml"}}
    found = plan({"agent": agent}, tools=tools, budget={"model_calls": 30, "tool_calls": 4})
    assert (found["worst_case"]["model_calls"], found["worst_case"]["tool_calls"]) == (None, None)
    assert "any number of tool calls" in found["unbounded"]["model_calls"][0]
    assert (found["ceiling"]["model_calls"], found["ceiling"]["longest_chain"]) == (3 + 4 * 5, 3 + 2 * 5)
    assert (found["binds_first"], found["budgets"]["model_calls"]["binds"]) == ("tool_calls", False)
    own = plan({"agent": agent | {"budget": {"tool_calls": 2}}}, tools=tools)
    assert {row["node"]: row["runs"] for row in own["nodes"]} == {
        "agent": 1,
        "agent/expert/a": 2,
        "agent/expert/a/inner": 10,
    }
    assert plan({"agent": agent | {"max_steps": 1}}, tools=tools)["worst_case"]["tool_calls"] == 0


def test_tokens_and_dollars_count_every_attempt_and_need_no_key(plan):
    backup = PRICED | {"max_tokens": 50, "retry": {"attempts": 2}, "api_key": "{{ env.NOT_SET_ANYWHERE }}"}
    models = {"default": PRICED | {"fallback": "backup"}, "backup": backup}
    found = plan({"a": loop(3)}, models=models)
    assert [found["worst_case"][key] for key in ("output_tokens", "output_usd", "usd")] == [600, 0.006, None]
    assert list(found["unbounded"]) == ["usd"] and found["binds_first"] is None
    assert plan({"a": loop(3)}, "--budget", "tokens=5000", models=models)["ceiling"]["usd"] == 0.05


def test_unknown_limits_and_prices_of_a_model_are_explained(plan):
    found = plan({"a": ASK})
    assert "`max_tokens`" in found["unbounded"]["output_tokens"][0] and "`price`" in found["unbounded"]["usd"][0]
    assert plan({"a": ASK}, "--budget", "tokens=1000000")["worst_case"]["output_tokens"] == 3 * 4096
    assert plan({"a": ASK}, "--model", "openai/gpt-4o-mini")["worst_case"]["output_tokens"] == 3 * 16384
    named = {"default": "{{ inputs.m | default('openai/gpt-4o-mini') }}"}
    assert "inputs.m" in plan({"a": ASK}, models=named, inputs={"m": "string"})["unbounded"]["usd"][0]
    loose = {"default": PRICED | {"params": {"max_tokens": 9000}}}
    assert plan({"a": ASK}, "--budget", "tokens=100", models=loose)["ceiling"]["output_tokens"] is None


def test_counts_too_large_for_a_float_have_no_bound(plan):
    vast = "{{ inputs.n }}"
    inputs = {"n": {"type": "integer", "maximum": 1e150}}
    found = plan({"a": loop(vast, b=loop(vast, c=loop(vast)))}, inputs=inputs, models={"default": PRICED})
    assert "too large" in found["unbounded"]["model_calls"][0]


def test_the_budget_that_covers_least_of_the_worst_case_binds_first(plan):
    rest = {"models": {"default": PRICED}, "budget": {"model_calls": 5, "usd": 0.008, "tokens": 5000, "time": 60}}
    found = plan({"a": loop(10)}, **rest)
    assert [budget["binds"] for budget in found["budgets"].values()] == [True, None, True, None]
    assert (found["binds_first"], found["worst_case"]["model_calls"], found["ceiling"]["model_calls"]) == (
        "model_calls",
        10,
        5,
    )
    assert plan({"a": loop(10)}, "--budget", "model_calls=10", **rest)["binds_first"] == "usd"


def test_each_reachable_write_is_listed_with_its_gates(plan, project):
    project.write("inner.yaml", {"tools": {"pay": PAY | {"approval": "allow"}}, "nodes": {"paid": PAID}})
    tools = {
        "pay": PAY | {"only_if": "args.to != 'all'", "fallback": "wire"},
        "wire": PAY | {"risk": "critical"},
        "wipe": PAY | {"risk": "destructive", "approval": "deny", "fallback": "unused"},
        "unused": PAY,
        "files": {"mcp": {"command": ["touch", "started"]}, "risks": {"read": "read"}},
    }
    nodes = {
        "maybe": {"ask": "Sure?", "on_error": "continue"},
        "first": PAID,
        "gate": {"ask": "Go on?"},
        "called": {"workflow": "./inner.yaml"},
        "agent": ASK | {"tools": ["wipe", "files"], "next": "end"},
        "never": PAID | {"tool": "unused"},
    }

    def listed(*words):
        found = plan(nodes, *words, tools=tools)["tools"]
        return [tuple(tool[key] for key in ("node", "tool", "approval", "after", "calls")) for tool in found]

    assert listed() == [
        ("first", "pay", "ask", [], 1),
        ("first", "wire", "ask", [], 1),
        ("called/paid", "pay", "ask", ["gate"], 1),
        ("agent", "files.read", "allow", ["gate"], None),
        ("agent", "files.*", "ask", ["gate"], None),
        ("agent", "wipe", "deny", ["gate"], 0),
    ]
    assert [row[2] for row in listed("--approve", "destructive")] == ["allow", "ask", "allow", "allow", "allow", "deny"]
    text = cli("plan", "flow.yaml").out
    assert "pay (write) in first, at most 1 call: only if args.to != 'all'; asks a person" in text
    assert "only after a person approves `gate`" in text


@pytest.mark.parametrize("command", ["plan", "graph"])
def test_nothing_is_run_called_or_recorded(project, model, command):
    project.write("loud.py", "open('imported', 'w').close()\ndef act() -> str: ...\n")
    tools = {"act": {"python": "./loud.py:act"}, "files": {"mcp": {"command": ["touch", "started"]}}}
    project.write("flow.yaml", {"tools": tools, "nodes": {"agent": ASK | {"tools": list(tools)}}})
    before = set(project.folder.iterdir())
    assert cli(command, "flow.yaml").code == 0
    assert (set(project.folder.iterdir()), model.requests) == (before, [])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-i", "n=0"], "at least 1"),
        (["-i", "n=many"], "integer"),
        (["-i", "m=1"], "no input `m`"),
        (["--model", "judge=openai/x"], "no model alias `judge`"),
        (["--budget", "euro=1"], "not a kind of budget"),
        (["--approve", "critical"], "always ask"),
    ],
)
def test_what_a_run_would_reject_is_rejected(project, words, message):
    project.write("flow.yaml", {"inputs": {"n": "integer"}, "nodes": {"a": loop("{{ inputs.n }}")}})
    finished = cli("plan", "flow.yaml", *words)
    assert finished.code == 2 and message in finished.err
