import pytest

import runner
from runner.testing.case_runner import run_cases
from tests.cli.command import cli
from tests.models.providers import Answer
from tests.project import KEY, calls, observed, said

WORKFLOW = """
tools:
  look: {python: ./shop.py:look, risk: read}
  pay: {python: ./shop.py:pay, risk: write, approval: allow}
nodes:
  agent: {prompt: Buy a pen, tools: [look, pay]}
"""
LOOKS = "replies: {agent: [{calls: {look: {item: pen}}}, bought]}"


def problems(project, case):
    project.write("workflow.yaml", WORKFLOW)
    (case_result,) = run_cases(project.write("tests.yaml", f"cases:\n  it: {{{case}}}\n"))
    return case_result.problems


def test_a_correct_case_passes_with_its_read_tools_real_and_leaves_no_journal(project, model):
    expect = "output: bought, calls: [{look: {item: pen}}], prompts: {agent: found pen}, that: usage.tool_calls == 1"
    assert problems(project, f"{LOOKS}, expect: {{{expect}}}") == []
    assert (project.effects, model.requests, (project.folder / ".runner").exists()) == (["look pen"], [], False)


@pytest.mark.parametrize(
    ("case", "problem"),
    [
        ("expect: {status: failed}", "`agent` has no reply left"),
        ("replies: {agent: [a, b]}, expect: {}", "1 of the replies of `agent` went unused"),
        ("replies: {agent: a}, tools: {look: x}, expect: {}", "results of `look` went unused"),
        ("replies: {agent: a}, decisions: {pay: deny}, expect: {}", "decisions of `pay` went unused"),
        (f"{LOOKS}, tools: {{look: {{args: {{item: ink}}}}}}, expect: {{}}", "has no result left"),
        (f"{LOOKS}, expect: {{status: paused}}", "expected the status paused, and got done"),
        (f"{LOOKS}, expect: {{output: sold}}", 'expected the output "sold", and got "bought"'),
        (f"{LOOKS}, expect: {{output: null}}", "expected the output null"),
        (f"{LOOKS}, expect: {{error: broken}}", "expected an error"),
        (f"{LOOKS}, expect: {{pending: pay}}", "expected the pending items"),
        (f"{LOOKS}, expect: {{calls: []}}", "expected the calls []"),
        (f"{LOOKS}, expect: {{calls: [{{look: {{item: ink}}}}]}}", "expected the calls"),
        (f"{LOOKS}, expect: {{meta: {{agent: {{stopped: max}}}}}}", "`meta.agent.stopped`"),
        (f"{LOOKS}, expect: {{meta: {{agnet: {{error: null}}}}}}", "did you mean `agent`"),
        (f"{LOOKS}, expect: {{meta: {{agent: {{eror: null}}}}}}", "did you mean `error`"),
        (f"{LOOKS}, expect: {{prompts: {{agent: ink}}}}", 'no request of `agent` holds "ink"'),
        (f"{LOOKS}, expect: {{that: output == 'sold'}}", "does not hold"),
        (f"{LOOKS}, expect: {{that: outptu}}", "`outptu` is undefined"),
    ],
)
def test_each_kind_of_mismatch_fails_its_case(project, case, problem):
    (found,) = problems(project, case)
    assert problem in found


@pytest.mark.parametrize("reply", ["1.10", "1e3", ".5", "-0", "7", "True", "FALSE", "Null", "~"])
def test_a_bare_reply_is_sent_as_it_was_written(project, reply):
    for replies in (reply, f"[{reply}]"):
        assert problems(project, f"replies: {{agent: {replies}}}, expect: {{output: '{reply}'}}") == []
    fails = f"replies: {{agent: {{fails: {reply}}}}}, expect: {{status: failed, error: 'failed: {reply}'}}"
    assert reply in ("Null", "~") or problems(project, fails) == []


def test_a_run_is_recorded_again_each_time_that_it_has_continued(project, model):
    model.says(Answer([b"{}"], 400), "hi")
    run = project.run({"nodes": {"a": {"ask": "Go?"}, "b": {"ask": "{{ a }}?"}, "c": {"prompt": "{{ b }}"}}}).run
    for _ in range(4):  # paused, paused again, failed, done
        assert [cli("test", "--record", run).code for _ in range(2)] == [0, 2]
        for item in runner.pending():
            runner.approve(item.id)
        runner.resume(run)
    found = [(case_result.case, case_result.problems) for case_result in run_cases(project.folder / "flow.tests.yaml")]
    assert found == [(f"as run {run}{more}", []) for more in ("", " (2)", " (3)", " (4)")]


@pytest.mark.parametrize("approval", ["ask", "allow"])
@pytest.mark.parametrize(("answer", "paid"), [({"value": "it stands"}, "it stands"), ({}, "paid lee 1")])
def test_a_run_that_was_asked_again_after_an_edit_is_recorded_like_a_new_run(project, approval, answer, paid):
    workflow = f"""
        tools: {{pay: {{python: ./shop.py:pay, approval: {approval}}}}}
        nodes:
          paid: {{tool: pay, args: {{to: kim}}}}
          sure: {{ask: "Was {{{{ paid }}}} right?"}}
        output: ["{{{{ paid }}}}", "{{{{ sure }}}}"]
    """
    result = project.run(workflow)
    if approval == "ask":
        runner.resume(runner.approve(result.pending[0].id))
    project.write("flow.yaml", workflow.replace("kim", "lee"))
    (warned,) = runner.resume(result.run).pending
    early = cli("test", "--record", result.run)
    assert (early.code, f"decide {warned.id}, then record it" in early.err) == (2, True)
    (sure,) = runner.resume(runner.approve(warned.id, **answer)).pending
    assert runner.resume(runner.approve(sure.id)).output == [paid, True]
    assert cli("test", "--record", result.run).code == 0
    assert [case_result.problems for case_result in run_cases(project.folder / "flow.tests.yaml")] == [[]]


@pytest.mark.parametrize("rule", ["approval: ask", "approval: allow", "approval: allow, ask_if: args.to == 'kim'"])
def test_a_decision_with_a_warning_is_recorded_if_a_new_run_needs_it(project, rule):
    workflow = f"""
        tools: {{pay: {{python: ./shop.py:pay, {rule}}}}}
        nodes:
          before: {{tool: pay, args: {{to: kim}}}}
          sure: {{ask: "Was {{{{ before }}}} right?"}}
    """
    result = project.run(workflow)
    if result.pending[0].tool:
        runner.resume(runner.approve(result.pending[0].id))
    project.write("flow.yaml", workflow.replace("before", "after"))
    (warned,) = runner.resume(result.run).pending
    assert warned.warning
    (sure,) = runner.resume(runner.approve(warned.id)).pending
    assert runner.resume(runner.approve(sure.id)).status == "done"
    assert cli("test", "--record", result.run).code == 0
    assert [case_result.problems for case_result in run_cases(project.folder / "flow.tests.yaml")] == [[]]
    assert project.effects == ["pay kim 1"] * 2


def test_a_test_never_writes(project):
    (found,) = problems(project, "replies: {agent: [{calls: {pay: {to: kim}}}, paid]}, expect: {}")
    assert ("would really write" in found, project.effects) == (True, [])


def test_exit_codes_tell_a_failed_case_from_an_invalid_file(project):
    assert project.cli("test").code == 2
    problems(project, f"{LOOKS}, expect: {{output: sold}}")
    failed = project.cli("test")
    assert (failed.code, "tests.yaml:2" in failed.out, failed.out.splitlines()[-1]) == (1, True, "0 passed, 1 failed")
    project.write("tests.yaml", "cases:\n  it: {expcet: {}}\n")
    invalid = project.cli("test")
    assert (invalid.code, "tests.yaml:2:8: unknown key `expcet`; did you mean `expect`?" in invalid.err) == (2, True)


def test_a_recorded_run_passes_offline_and_fails_after_an_edit(project, model):
    workflow = """
        inputs: {texts: "string[]"}
        tools:
          look: {python: ./shop.py:look, risk: read}
          pay: {python: ./shop.py:pay}
        nodes:
          each:
            for_each: {over: inputs.texts, nodes: {agent: {prompt: "{{ item }}", tools: [look]}}}
          size: {ask: "How much?", returns: integer}
          paid: {tool: pay, args: {to: kim, amount: "{{ size }}"}}
        output: ["{{ each }}", "{{ paid }}"]
    """
    texts = ["1e3", "007", "no", "true", "null", "두 줄\n  끝 \n", "a: b # c", "{{ x }}", KEY]
    model.answers(
        lambda body: (
            observed(body)[0].removeprefix("found ") if observed(body) else calls(("look", {"item": said(body)}))
        )
    )
    runner.resume(runner.approve(project.run(workflow, {"texts": texts}).pending[0].id, value=7))
    assert runner.resume(runner.approve(runner.pending()[0].id, args={"to": "lee"})).output == [texts, "paid lee 1"]
    tests = project.write("flow.tests.yaml", "# mine\ncases:\n    no input: {expect: {status: invalid}}")
    effects = project.effects

    assert project.cli("test", "--record", "last").code == 0
    assert project.cli("test", "--record", "last").code == 2
    assert (tests.read_text().startswith("# mine\n"), KEY in tests.read_text()) == (True, False)
    assert ([case_result.problems for case_result in run_cases(tests)], project.effects) == ([[], []], effects)
    project.write("flow.yaml", workflow.replace('"{{ paid }}"', "nothing"))
    assert "expected the output" in list(run_cases(tests))[1].problems[0]
