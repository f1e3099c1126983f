import json

import pytest

from runner.control.retry import RetryPolicy
from tests.models.providers import HANG_UP, anthropic, gemini, openai, plain, serving
from tests.project import said

pytestmark = pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier", "ignore::DeprecationWarning:litellm")
QUICK = {"retry": {"wait": 0}}


def flow(node=None, **models):
    return {"models": models, "nodes": {"a": node or {"prompt": "x"}}}


def refusal(status, **headers):
    return plain({"error": {"message": "refused"}}, status, **headers)


def asked(model):
    return [body["model"] for body in model.requests]


@pytest.mark.parametrize(
    ("answer", "attempts"),
    [
        *((refusal(status), 3) for status in (408, 409, 429, 500, 503, 529)),
        *((refusal(status), 1) for status in (400, 401, 403, 404, 422)),
        (HANG_UP, 3),
        (" \n", 3),
        (plain("{"), 3),
        (refusal(429, Retry_After="86400"), 1),
    ],
)
def test_attempts_before_the_fallback(project, model, answer, attempts):
    model.answers(lambda body: answer if body["model"] == "fake" else "ok")
    assert project.output(flow(default=QUICK | {"fallback": "b"}, b="openai/b")) == "ok"
    assert asked(model) == ["fake"] * attempts + ["b"]


def test_fallbacks_are_tried_once_each_in_order(project, model):
    model.answers(lambda body: refusal(400))
    b = {"name": "openai/b", "fallback": ["d", "default"]}
    result = project.run(flow(default={"fallback": ["b", "c"]}, b=b, c="openai/c", d="openai/d"))
    assert asked(model) == ["fake", "b", "c", "d"]
    assert all(f"openai/{name} failed" in result.error for name in asked(model))


def test_unset_variable_of_a_fallback_is_named(project):
    result = project.run(flow(default={"fallback": "b"}, b={"name": "openai/b", "api_key": "{{ env.NOT_SET }}"}))
    assert (result.status, result.error) == ("invalid", "the workflow reads `NOT_SET` from the environment; set it")


@pytest.mark.parametrize(
    ("attempt", "asked_for", "least", "most"), [(1, 0, 0.5, 1), (3, 0, 2, 4), (9999, 0, 15, 30), (1, 45, 45, 45)]
)
def test_pause(attempt, asked_for, least, most):
    assert all(least <= RetryPolicy().delay(attempt, asked_for) <= most for _ in range(50))


@pytest.mark.parametrize("reply", [openai("", finish="length"), openai("", [("look", {"item": "a"})], "length")])
def test_cut_off_reply_is_neither_retried_nor_acted_on(project, model, reply):
    model.says(reply)
    tools = {"tools": {"look": {"python": "./shop.py:look", "risk": "read"}}}
    result = project.run(tools | flow({"prompt": "x", "tools": "look"}))
    assert "`max_tokens`" in result.error
    assert (len(model.requests), project.effects) == (1, [])


def test_settings_reach_the_server(project, model):
    model.says("ok")
    settings = {"temperature": 0, "max_tokens": 9, "api_key": "{{ env.RUNNER_MODEL }}-key", "params": {"stop": ["\n"]}}
    project.output(flow(default=settings))
    assert model.requests[0].items() >= {"temperature": 0, "max_tokens": 9, "stop": ["\n"]}.items()
    assert model.server.seen[0].headers["Authorization"] == "Bearer openai/fake-key"


@pytest.mark.parametrize(
    ("option", "names"),
    [
        (None, ["own", "b", "own"]),
        ("openai/x", ["x", "x", "x"]),
        ({"b": "openai/x"}, ["own", "x", "own"]),
        ({"default": "openai/x"}, ["x", "b", "x"]),
    ],
)
def test_which_model(project, model, option, names):
    model.answers(lambda body: body["model"])
    project.write("child.yaml", flow())
    nodes = {"a": {"prompt": "x"}, "b": {"prompt": "x", "model": "b"}, "c": {"workflow": "child.yaml"}}
    workflow = flow(default="openai/own", b="openai/b") | {"nodes": nodes, "output": "{{ [a, b, c] }}"}
    assert project.output(workflow, model=option) == names


def test_inherited_name_keeps_its_server(project, model):
    project.write("child.yaml", flow(default={"temperature": 0}))
    with serving() as own:
        own.script(openai("ok"))
        project.run(flow({"workflow": "child.yaml"}, default={"name": "openai/own", "base_url": own.url}))
    assert (len(own.seen), model.requests) == (1, [])


def test_unknown_alias_in_the_option(project):
    assert "did you mean `judge`?" in project.run(flow(judge="openai/b"), model={"jugde": "openai/x"}).error


@pytest.mark.parametrize(
    ("price", "usd"),
    [
        ({"input": 1, "output": 10}, 100e-6),
        ({"input": 1, "output": 10, "cached": 0}, 80e-6),
        ({"input": 0, "output": 0}, 0),
        (None, None),
    ],
)
def test_cost(project, model, price, usd):
    model.says("ok")
    assert project.run(flow(default={"price": price})).usage.usd == pytest.approx(usd)


def test_price_stays_with_an_alias_whose_name_is_given_late(project, model):
    model.says("ok")
    result = project.run(flow(default={"price": {"input": 1, "output": 10}}), model="openai/x")
    assert result.usage.usd == pytest.approx(100e-6)


def test_concurrency_holds_across_nodes_and_files(project, model):
    model.answers(said, delay=lambda body: 0.03)
    project.write("child.yaml", flow())
    inner = {"b": {"prompt": "x"}, "c": {"workflow": "child.yaml"}}
    project.output(flow({"for_each": {"over": "range(4)", "nodes": inner}}, default={"concurrency": 2}))
    assert len(model.requests) == 8
    assert model.most_at_once <= 2


def test_rpm_holds_requests_back(project, model):
    model.answers(said)
    each = {"for_each": {"over": "range(3)", "nodes": {"b": {"prompt": "x"}}}}
    result = project.run(flow(each, default={"rpm": 1}), budget={"time": 0.3})
    assert result.status == "limit"
    assert len(model.requests) <= 1


THOUGHT = {"type": "thinking", "thinking": "Look it up.", "signature": "c2lnbmVk"}
PEN = [("look", {"item": "펜"})]
PROVIDERS = {
    "anthropic/claude-haiku-4-5": (anthropic, anthropic("", PEN, thinking=[THOUGHT])),
    "gemini/gemini-3.5-flash": (gemini, gemini("", PEN, signature="c2lnbmVk")),
    "openai/fake": (openai, None),
}


@pytest.mark.parametrize("second", PROVIDERS)
@pytest.mark.parametrize("first", list(PROVIDERS)[:2])
def test_signature_goes_only_to_its_own_provider(project, first, second):
    with serving() as one, serving() as other:
        one.script(PROVIDERS[first][1], refusal(400))
        other.script(PROVIDERS[second][0]('{"n": 5}'))
        workflow = flow(
            {"prompt": "x", "tools": "look", "returns": {"n": "integer"}, "max_steps": 2},
            default={"name": first, "base_url": one.url, "api_key": "sk-one-1234", "fallback": "b"},
            b={"name": second, "base_url": other.url, "api_key": "sk-other-1234"},
        )
        assert project.output(workflow | {"tools": {"look": {"python": "./shop.py:look", "risk": "read"}}}) == {"n": 5}
    sent = json.dumps(other.body, ensure_ascii=False)
    assert (project.effects, "found 펜" in sent) == (["look 펜"], True)
    assert "c2lnbmVk" in json.dumps(one.body)
    assert ("c2lnbmVk" in sent) == (first == second)
