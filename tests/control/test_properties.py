import random

import pytest

import runner
from runner.language.risk import RISKS
from tests.control.generated import Generator, jitter, one_at_a_time, reply
from tests.models.providers import completion, plain

TOOLS = {
    "look": {"python": "./shop.py:look", "risk": "read"},
    "pay": {"python": "./shop.py:pay", "risk": "write", "approval": "allow"},
}


def writes_of(project):
    writes = [line for line in project.effects if not line.startswith("look")]
    (project.folder / "effects.txt").unlink(missing_ok=True)
    return writes


def test_overlap_changes_neither_the_output_nor_the_order_of_writes(project, model):
    overlapped = written = 0
    for seed in range(40):
        workflow = Generator(seed).workflow() | {"tools": TOOLS}
        model.answers(reply)
        model.most_at_once = 0
        expected, writes = project.output(one_at_a_time(workflow)), writes_of(project)
        assert model.most_at_once <= 1, seed

        model.answers(reply, jitter(seed))
        assert (project.output(workflow), writes_of(project)) == (expected, writes), seed
        overlapped += model.most_at_once > 1
        written += len(writes) > 1
    assert min(overlapped, written) >= 10


@pytest.mark.parametrize("key", ["model_calls", "tool_calls", "tokens", "usd"])
def test_no_schedule_overspends_and_a_higher_budget_finishes_the_run(project, model, key):
    billed, limits = {}, 0

    def greedy(body):
        """Uses every output token that it is given."""
        answer = reply(body)
        if not isinstance(answer, str):
            billed["tokens"] += 37
            billed["usd"] += 30e-6 + 7e-5
            billed["model_calls"] += 1
            return answer
        sent, made = sum(len(m["content"] or "") // 4 + 1 for m in body["messages"]), body["max_tokens"]
        billed["tokens"] += sent + made
        billed["usd"] += sent * 1e-6 + made * 1e-5
        billed["model_calls"] += 1
        usage = {"prompt_tokens": sent, "completion_tokens": made}
        return plain(completion({"content": answer}, usage=usage))

    models = {"default": {"name": "openai/fake", "max_tokens": 50, "price": {"input": 1, "output": 10}}}
    for seed in range(12):
        workflow = Generator(seed, failures=False).workflow() | {"tools": TOOLS, "models": models}
        model.answers(greedy, jitter(seed))
        billed.update(model_calls=0, tokens=0, usd=0)
        free = project.run(workflow)
        need = (billed | {"tool_calls": len(project.effects)})[key]
        writes = writes_of(project)
        billed.update(model_calls=0, tokens=0, usd=0)
        ceiling = need * random.Random(seed).uniform(0.2, 0.9)
        ceiling = ceiling if key == "usd" else int(ceiling)

        result = project.run(workflow, budget={key: ceiling})

        assert (billed | {"tool_calls": len(project.effects)})[key] <= ceiling + 1e-12, seed
        limits += result.status == "limit"
        resumed = runner.resume("last", budget={key: 10**6})
        assert (resumed.output, writes_of(project)) == (free.output, writes), seed
        assert resumed.usage.model_calls == free.usage.model_calls, seed
    assert limits >= 6


def expected_answer(tool, approvals, callers, flag):
    """The rules, written out apart from the code that applies them."""
    risk = tool["risk"]
    default = "allow" if risk in ("safe", "read") else "ask"
    answers = [tool.get("approval") or approvals.get(risk, default)]
    answers += [] if callers is None else [callers.get(risk, default)]
    if "deny" in (*answers, approvals.get(risk)) or tool.get("only_if") is False:
        return "deny"
    if risk == "critical" or tool.get("ask_if"):
        return "ask"
    return "ask" if "ask" in answers and not (flag and RISKS.index(risk) <= RISKS.index(flag)) else "allow"


def test_no_tool_runs_against_the_policy(project, model):
    model.answers(reply)
    seen = set()
    for seed in range(120):
        rng = random.Random(seed)

        def answer(risk, rng=rng):
            return rng.choice(["ask", "deny"] if risk == "critical" else ["allow", "allow", "ask", "deny"])

        def some_approvals(rng=rng):
            return {risk: answer(risk) for risk in RISKS if rng.random() < 0.3}

        risk, approvals = rng.choice(RISKS), some_approvals()
        extras = {"approval": answer(risk), "only_if": rng.random() < 0.6, "ask_if": rng.random() < 0.5}
        tool = {"python": "./shop.py:pay", "risk": risk} | {k: v for k, v in extras.items() if rng.random() < 0.4}
        workflow = Generator(seed, ["pay"], failures=False).workflow() if seed % 4 == 0 else {"nodes": {}}
        workflow["nodes"] = {"first": {"tool": "pay", "args": {"to": "x"}, "on_error": "continue"}, **workflow["nodes"]}
        workflow |= {"tools": {"pay": tool}, "approvals": approvals}
        callers, flag = rng.choice([None, some_approvals()]), rng.choice([None, "read", "write", "destructive"])
        if callers is not None:
            project.write("inner.yaml", workflow)
            as_tool = {"tools": {"it": {"workflow": "inner.yaml"}}, "nodes": {"go": {"tool": "it"}}}
            workflow = rng.choice([as_tool, {"nodes": {"go": {"workflow": "inner.yaml"}}}]) | {"approvals": callers}
        expected = expected_answer(tool, approvals, callers, flag)

        result, approved = project.run(workflow, approve=flag), 0
        while result.status == "paused":
            assert len(project.effects) == approved, seed
            yes = rng.random() < 0.7
            (runner.approve if yes else runner.deny)(result.pending[0].id)
            approved, result = approved + yes, runner.resume("last")

        asked = [e for e in project.events("approval.decided") if not e["by"].startswith("--approve")]
        fired = len(writes_of(project))
        assert result.status == "done", (seed, result)
        assert bool(asked) == (expected == "ask"), seed
        assert fired > 0 if expected == "allow" else fired == approved, seed
        seen.add((expected, callers is None))
    assert len(seen) == 6
