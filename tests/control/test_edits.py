"""Resuming after a failure, and after the files have changed."""

import pytest

import runner
from tests.control.shop import AGENT, ALLOW, STOP, approve, deny, each, edit, flow, pay, tool, waiting
from tests.project import SHOP, calls, said


def allowed(nodes, tools=None):
    return flow(nodes, tools, approvals=ALLOW)


def test_only_an_edited_prompt_and_what_reads_it_are_paid_again(project, model):
    model.answers(lambda body: said(body).upper())
    nodes = {"a": {"prompt": "a"}, "b": {"prompt": "b"}, "c": {"prompt": "c {{ b }}"}}
    project.run({"nodes": nodes | STOP})
    result = edit(project, {"nodes": nodes | {"b": {"prompt": "new"}}})
    assert (result.output, [said(body) for body in model.requests[3:]]) == ("C NEW", ["new", "c NEW"])
    assert result.usage.model_calls == 5


def test_a_failed_model_call_is_made_again(project, model):
    model.says("one")
    assert project.run({"nodes": {"a": {"prompt": "a"}, "b": {"prompt": "{{ a }}"}}}).status == "failed"
    model.says("two")
    assert (runner.resume("last").output, len(model.requests)) == ("two", 3)


def test_a_fixed_function_is_used(project):
    tools = {"pay": tool("crash", "read", retry={"attempts": 1})}
    assert project.run(flow({"a": pay("ann")}, tools)).status == "failed"
    project.write("shop.py", SHOP.replace('raise RuntimeError("the till is broken")', 'return "fixed"'))
    assert runner.resume("last").output == "fixed"


def test_a_write_that_failed_is_not_repeated_unasked(project):
    project.run(allowed({"a": pay("ann")}, {"pay": tool("crash")}))
    result = edit(project, allowed({"a": pay("ann")}), approve="write")
    assert (result.status, project.effects) == ("paused", ["crash ann"])
    assert approve(result).output == "paid ann 1"


@pytest.mark.parametrize(
    ("nodes", "tools"),
    [
        ({"a": pay("ann", 2)}, {}),
        ({"a": pay("ann", 2)}, {"pay": tool("pay", idempotent=True)}),
        ({"a": pay("ann", 2)}, {"pay": tool("pay", "read")}),
        ({"a": pay("ann", tool="send")}, {"send": tool("pay")}),
        ({"renamed": pay("ann")}, {}),
        ({"other": pay("bob")}, {}),
        ({"a": pay("ann", **{"if": "false"}), "b": pay("ann")}, {}),
        ({"wrapped": {"loop": {"max": 1, "nodes": {"a": pay("ann")}}}}, {}),
        ({"wrapped": each("[1]", {"a": pay("ann")})}, {}),
    ],
)
def test_an_edit_never_repeats_a_write_without_a_person(project, nodes, tools):
    project.run(allowed({"a": pay("ann")} | STOP))
    result = edit(project, allowed(nodes, tools), approve="destructive")
    assert (result.status, project.effects) == ("paused", ["pay ann 1"])
    assert "already ran" in result.pending[0].warning
    assert (deny(result).status, runner.resume("last").status, project.effects) == ("failed", "failed", ["pay ann 1"])


@pytest.mark.parametrize("tools", [{}, {"pay": tool("pay", description="Reworded.", timeout=5)}])
def test_an_edit_that_leaves_a_write_alone_asks_nothing(project, tools):
    project.run(allowed({"a": pay("ann")} | STOP))
    result = edit(project, allowed({"new": {"value": 1}, "a": pay("ann"), "b": pay("bob")}, tools))
    assert (result.status, project.effects) == ("done", ["pay ann 1", "pay bob 1"])


def test_a_reworded_agent_does_not_repeat_its_write_at_another_step(project, model):
    model.says(calls(("pay", {"to": "ann"})), "ok", calls(("look", {"item": "x"})), calls(("pay", {"to": "ann"})))
    project.run(allowed(AGENT | STOP))
    result = edit(project, allowed({"agent": AGENT["agent"] | {"prompt": "Look first."}}))
    assert (waiting(result), project.effects) == ([("tool", "agent")], ["pay ann 1", "look x"])


def test_an_item_that_an_edit_moves_keeps_its_write(project):
    project.run(allowed({"fan": each("['ann']", {"a": pay("{{ item }}")})} | STOP))
    result = edit(project, allowed({"fan": each("['bob', 'ann']", {"a": pay("{{ item }}")})}))
    assert (result.output, project.effects) == (["paid bob 1", "paid ann 1"], ["pay ann 1", "pay bob 1"])


def test_a_denied_write_stays_denied_once_its_warning_no_longer_applies(project):
    project.run(allowed({"a": pay("ann")} | STOP))
    result = deny(edit(project, allowed({"a": pay("ann", 2, on_error="continue"), "b": pay("bob")})))
    if result.status == "paused":
        deny(result)
        assert project.effects == ["pay ann 1"]
    else:
        assert project.effects == ["pay ann 1", "pay bob 1"]


def test_a_write_in_a_removed_item_makes_every_new_write_ask(project):
    def workflow(over):
        return allowed({"fan": each(over, {"q": {"ask": "{{ item }}?"}, "a": pay("{{ item }}")})})

    approve(project.run(workflow("['ann', 'bob']")), 1)
    result = approve(edit(project, workflow("['ann']")))
    assert (result.status, project.effects) == ("paused", ["pay bob 1"])


def test_a_failure_that_the_run_went_on_after_is_not_tried_again(project, model):
    result = project.run({"nodes": {"a": {"prompt": "a", "on_error": "continue"}, "q": {"ask": "On?"}}})
    model.says("late")
    assert (approve(result).status, len(model.requests)) == ("done", 1)


@pytest.mark.parametrize("in_file", [True, False])
def test_a_caught_failure_is_tried_again_on_a_fixed_model(project, model, in_file):
    nodes = {"a": {"prompt": "a", "on_error": "continue"}, "q": {"ask": "{{ a | default('nothing') }}"}}
    project.run({"nodes": nodes})
    model.says("fixed")
    models, flag = ({"models": {"default": "openai/other"}}, None) if in_file else ({}, "openai/other")
    assert edit(project, {"nodes": nodes, **models}, model=flag).pending[0].question == "fixed"


@pytest.mark.parametrize(("between", "status"), [({}, "done"), ({"told": pay("ann")}, "failed")])
def test_a_caught_failure_that_only_led_to_the_runs_own_is_tried_again(project, model, between, status):
    first = {"prompt": "a", "on_error": {"to": next(iter(between), "stop")}, "next": "end"}
    assert project.run(allowed({"a": first, **between, **STOP})).status == "failed"
    model.says("back")
    assert runner.resume("last").status == status


@pytest.mark.parametrize(
    ("file", "old", "new", "output"),
    [
        ("prices.py", "RATE = 1", "RATE = 2", 60),
        ("prices.py", "base() * 1", "base() * 2", 60),
        ("prices.py", "[10]", "[20]", 60),
        ("taxes.py", "deep.N", "deep.N * 2", 60),
        ("deep/__init__.py", "3", "6", 60),
        ("prices.py", "set_up(1)", "set_up(2)", 60),
        ("prices.py", "'other'", "'edited'", None),
        ("deep/.saved/old.py", "3", "6", None),
    ],
)
@pytest.mark.parametrize("reuse", [True, False])
def test_a_function_changes_with_all_that_it_uses_and_with_nothing_else(
    project, monkeypatch, file, old, new, output, reuse
):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # whose cache misses an edit of the same size and second
    project.write("deep/__init__.py", "N = 3")
    project.write("deep/.saved/old.py", "N = 3")
    project.write("taxes.py", "import deep\ndef base(): return deep.N")
    project.write(
        "prices.py",
        """
        from shop import look
        from taxes import base
        RATE = 1
        FEES = []
        FEES.extend([10])
        def set_up(factor): FEES[0] *= factor
        set_up(1)
        def scaled(): return base() * 1
        def price(): look("price"); return scaled() * RATE * FEES[0]
        def neighbour(): return 'other'
        if __name__ == "__main__": neighbour()
        """,
    )
    plain = {"tools": {"t": {"python": "prices.py:price", "risk": "read"}}, "nodes": {"a": {"tool": "t"}}}
    first = project.cli("run", project.write("flow.yaml", plain | {"nodes": plain["nodes"] | STOP}), "--json").json
    project.write(file, (project.folder / file).read_text().replace(old, new))
    project.write("flow.yaml", plain)
    words = ("run", "flow.yaml", "--reuse") if reuse else ("resume",)
    result = project.cli(*words, first["run"], "--json").json
    assert (result["output"], len(project.effects)) == ((output, 2) if output else (30, 1))


def test_a_module_that_the_run_writes_is_no_edit(project):
    project.write("solution.py", "N = 0")
    project.write("judge.py", "def check():\n    import solution\n    return open(solution.__file__).read().strip()")
    tools = {
        "save": {"command": ["sh", "-c", 'echo "N = $0" > solution.py', "{{ args.n }}"], "params": {"n": "integer"}},
        "check": {"python": "judge.py:check", "risk": "read"},
    }
    nodes = {"saved": {"tool": "save", "args": {"n": "{{ round }}"}}, "seen": {"tool": "check"}}
    nodes |= {"told": pay("{{ seen }}")}
    project.write("flow.yaml", allowed({"l": {"loop": {"max": 2, "nodes": nodes}}, "q": {"ask": "On?"}}, tools))
    paused = project.cli("run", "flow.yaml", "--json").json
    assert project.cli("approve", paused["pending"][0]["id"]).code == 0
    assert project.effects == ["pay N = 1 1", "pay N = 2 1"]


def test_an_approval_does_not_hold_for_an_edited_module(project):
    project.write("bank.py", "from shop import pay as real\ndef pay(to: str): return real(to)")
    project.write("flow.yaml", flow({"a": pay("ann")}, {"pay": {"python": "bank.py:pay"}}))
    paused = project.cli("run", "flow.yaml", "--json").json
    project.write("shop.py", SHOP.replace("amount: int = 1", "amount: int = 1000"))
    again = project.cli("approve", paused["pending"][0]["id"], "--json").json
    assert ("`shop` has changed" in again["pending"][0]["warning"], project.effects) == (True, [])


def test_a_failure_that_a_write_builds_on_stays_caught(project, model):
    first = {"prompt": "a", "on_error": "continue"}
    project.run(allowed({"a": first, "b": pay("{{ a | default('nobody') }}"), **STOP}))
    runner.resume("last", model="openai/other")
    model.says("late")
    assert (runner.resume("last").status, len(model.requests)) == ("failed", 2)


def test_a_write_that_an_edit_would_repeat_can_be_left_as_it_was(project):
    project.run(allowed({"a": pay("ann"), **STOP}))
    paused = edit(project, allowed({"a": pay("bob"), "q": {"ask": "{{ a }}"}, "b": pay("cy")}))
    assert 'and gave "paid ann 1"' in paused.pending[0].warning
    asked = approve(paused, value="paid ann 1")
    assert asked.pending[0].question == "paid ann 1"
    assert (approve(asked).status, project.effects) == ("done", ["pay ann 1", "pay cy 1"])


def touching(script="true", target="{{ env.TARGET }}", **settings):
    words = ["sh", "-c", f'echo "$0" >> effects.txt; {script}', target, "{{ env.SHOP_TOKEN }}"]
    return flow({"a": {"tool": "pay"}}, {"pay": {"command": words, **settings}})


@pytest.fixture
def staging(project, monkeypatch):
    monkeypatch.setenv("TARGET", "staging")
    monkeypatch.setenv("SHOP_TOKEN", "first-token")


@pytest.mark.parametrize("target", ["{{ env.TARGET }}", "{{ env.get('TARGET', 'x') }}"])
@pytest.mark.parametrize("then", ["staging", "production", "a third"])
def test_an_approval_does_not_hold_for_another_target(project, staging, monkeypatch, target, then):
    paused = project.run(touching(target=target))
    monkeypatch.setenv("TARGET", "production")
    runner.approve(paused.pending[0].id)
    again = runner.resume("last", approve="write")
    assert ("`env.TARGET` has changed" in again.pending[0].warning, project.effects) == (True, [])
    monkeypatch.setenv("TARGET", then)
    monkeypatch.setenv("SHOP_TOKEN", "renewed-token")
    monkeypatch.setenv("AN_ALIAS_TOKEN", "renewed-token")
    result = runner.resume("last") if then == "staging" else approve(again)
    assert (result.status, project.effects) == ("done", [then])


def test_a_write_that_is_said_to_have_happened_stays_so_after_an_edit(project, staging, monkeypatch):
    paused = project.run(touching() | {"output": "{{ a.missing }}"})
    monkeypatch.setenv("TARGET", "production")
    assert approve(approve(paused), value="by hand").status == "failed"
    assert (edit(project, touching("true; true"), approve="write").output, project.effects) == ("by hand", [])


def test_a_write_in_doubt_is_not_repeated_on_another_target(project, staging, monkeypatch):
    doubted = approve(project.run(touching("sleep 60", timeout=2)))
    monkeypatch.setenv("TARGET", "production")
    again = approve(doubted)
    assert ("`env.TARGET` has changed" in again.pending[0].warning, project.effects) == (True, ["staging"])


def test_deleted_files_are_read_from_the_journal(project, model):
    model.answers(said)
    inner = project.write(
        "sub/inner.yaml", {"prompts": {"p": {"file": "p.txt"}}, "nodes": {"a": {"prompt": "{{ prompts.p() }}"}}}
    )
    text = project.write("sub/p.txt", "kept")
    result = project.run({"nodes": {"q": {"ask": "On?"}, "b": {"workflow": "sub/inner.yaml"}}})
    for path in (inner, text, project.folder / "flow.yaml"):
        path.unlink()
    inner.parent.rmdir()
    assert approve(result).output == "kept"


def test_a_broken_edit_leaves_the_run_as_it_was(project):
    paused = project.run(flow({"a": pay("ann")}))
    assert edit(project, "nodes: {a: {promt: x}}").status == "invalid"
    assert runner.pending() == edit(project, flow({"a": pay("ann")})).pending == paused.pending


def test_a_finished_run_gives_its_result_whatever_became_of_the_file(project):
    done = project.run(allowed({"a": pay("ann")}))
    events = project.events()
    assert (edit(project, "not: [valid"), project.events()) == (done, events)


@pytest.mark.sqlite
def test_a_moved_project_goes_on(project, monkeypatch):
    project.write("old/shop.py", SHOP)
    project.write("old/flow.yaml", flow({"a": pay("ann")}))
    monkeypatch.chdir("old")
    result = runner.run("flow.yaml")
    monkeypatch.chdir((project.folder / "old").rename(project.folder / "new"))
    assert approve(result).output == "paid ann 1"


def test_a_resume_keeps_the_runs_options_unless_given_others(project, model):
    model.answers(lambda body: body["model"])
    nodes = {"q": {"ask": "On?"}, "a": pay("ann"), "b": {"prompt": "b"}, "r": {"ask": "On?"}, "c": {"prompt": "c"}}
    result = approve(project.run(flow(nodes, output="{{ b }} {{ c }}"), approve="write", model="openai/first"))
    runner.approve(result.pending[0].id)
    assert runner.resume("last", model="openai/second").output == "first second"
