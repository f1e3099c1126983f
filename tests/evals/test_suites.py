import json
import os
import shutil

import openpyxl
import pytest
from human_eval.data import read_problems

import runner
from runner.runtime.patterns import LIBRARY
from tests.cli.command import cli
from tests.models.providers import Answer
from tests.project import KEY, said

ASK = """
inputs: {question: string, style: {type: string, default: plain}}
nodes:
  reply: {prompt: "{{ inputs.style }} {{ inputs.question }}"}
"""
SUITE = """
data: ./rows.csv
hidden: [answer]
variants:
  plain: {}
  wise: {inputs: {style: wise}}
scorers:
  right: output == row.answer
"""


@pytest.fixture
def evaluate(project, model):
    """`wise` knows every answer, and `plain` only the first two."""
    project.write("rows.csv", "question,answer\n" + "".join(f"q{n},hidden-{n}\n" for n in range(10)))

    def reply(body):
        style, _, number = said(body).partition(" q")
        return f"hidden-{number}" if style == "wise" or int(number) < 2 else "no idea"

    def evaluate(suite=SUITE, *options, workflow=ASK):
        project.write("workflow.yaml", workflow)
        return cli("eval", project.write("eval.yaml", suite), *options)

    model.answers(reply)
    return evaluate


def scores(result, scorer):
    return [variant["scores"][scorer]["mean"] for variant in result.json["variants"]]


def test_variants_are_compared_and_no_hidden_column_reaches_a_prompt(evaluate, model):
    result = evaluate(SUITE + "repeats: 2", "--json")
    against = result.json["variants"][1]["against_baseline"]["scores"]["right"]
    assert (result.code, scores(result, "right"), len(model.requests)) == (0, [0.2, 1.0], 40)
    assert [against[key] for key in ("won", "lost", "tied", "verdict")] == [8, 0, 2, "better"]
    assert "hidden-" not in json.dumps(model.requests)


def test_a_hidden_column_cannot_be_an_input(evaluate, model):
    result = evaluate(workflow=ASK.replace("{question:", "{Answer: {type: string, default: ''}, question:"))
    assert (result.code, model.requests) == (2, [])
    assert "the column `answer` is for scorers" in result.err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("row.answer", "row.question", "`row` has only the hidden columns"),
        ("output ==", "outptu ==", "did you mean `output`?"),
        ("style: wise", "stile: wise", "did you mean `style`?"),
        ("variants", "varaints", "did you mean `variants`?"),
        ("./rows.csv", "./gone.csv", "gone.csv"),
        ("./rows.csv", "{python: ./shop.py:look}", "cannot load the rows"),
        ("output == row.answer", "{python: ./shop.py:look}", "it may take `output`"),
        ("output == row.answer", "{judge: ./workflow.yaml}", "the judge's inputs are invalid"),
    ],
)
def test_an_invalid_suite_costs_nothing(evaluate, model, old, new, message):
    result = evaluate(SUITE.replace(old, new))
    assert (result.code, model.requests) == (2, [])
    assert message in result.err


def test_failed_runs_count_as_zero_and_are_not_retried_until_they_pass(evaluate, model):
    model.answers(lambda body: "no" if said(body) < "wise q5" else f"hidden-{said(body)[-1]}")
    strict = ASK + """  refuse: {fail: too short, if: reply == "no"}\noutput: "{{ reply }}\""""
    for _ in range(2):
        result = evaluate(SUITE, "--json", workflow=strict)
        assert (scores(result, "right"), len(model.requests)) == ([0, 0.5], 20)
    assert result.json["variants"][1]["statuses"] == {"failed": 5, "done": 5}
    assert "too short" in result.json["notes"][0]
    evaluate(SUITE, "--seed", "again", workflow=strict)
    assert len(model.requests) == 40


def test_runs_that_a_provider_rejected_count_and_are_retried(evaluate, model):
    model.answers(lambda body: Answer([b"{}"], 401))
    assert scores(evaluate(SUITE, "--json"), "right") == [0, 0]
    model.answers(lambda body: f"hidden-{said(body)[-1]}")
    assert scores(evaluate(SUITE, "--json"), "right") == [1, 1]


def test_the_notice_separates_reused_runs_from_retried_ones(evaluate, model):
    model.answers(lambda body: Answer([b"{}"], 401) if said(body).endswith("q3") else "x")
    assert "--seed" not in evaluate().err
    result = evaluate()
    assert (result.code, len(model.requests)) == (0, 22)
    assert "Reused from the journal: 18 of 20 runs.\nRetried, because a provider did not reply: 2 of 20" in result.err
    assert "give a new --seed" in result.err


def test_a_new_seed_also_asks_the_judge_again(evaluate, project, model):
    model.answers(lambda body: "same")
    project.write("judge.yaml", {"nodes": {"a": {"prompt": "Judge."}}, "output": "{{ a == 'same' }}"})
    for seed in ("a", "a", "b"):
        evaluate(SUITE.replace("output == row.answer", "{judge: ./judge.yaml}"), "--rows", "1", "--seed", seed)
    assert [said(body) for body in model.requests].count("Judge.") == 2


@pytest.mark.parametrize("rejected", [("plain", "wise"), ("plain",), ("wise",)])
def test_a_variant_with_no_output_at_all_fails_the_evaluation(evaluate, model, rejected):
    model.answers(lambda body: Answer([b"{}"], 401) if said(body).startswith(rejected) else f"hidden-{said(body)[-1]}")
    result = evaluate(SUITE, "--json")
    verdict = result.json["variants"][1]["against_baseline"]["scores"]["right"]["verdict"]
    assert (result.code, result.json["status"], verdict) == (1, "failed", "no verdict")
    assert f"no run of `{rejected[0]}` gave an output" in result.json["error"]
    shown = evaluate()
    assert ("There is no verdict" in shown.out, "check its types" in shown.out) == (True, False)


def test_a_scorer_that_never_works_fails_the_evaluation(evaluate):
    result = evaluate(SUITE + "  broken: output | length", "--json")
    verdicts = [found["verdict"] for found in result.json["variants"][1]["against_baseline"]["scores"].values()]
    assert (result.code, verdicts) == (1, ["better", "no verdict"])
    assert "the scorer `broken` failed on every output of `plain`: a score is" in result.err


@pytest.mark.parametrize(("body", "cause"), [("raise SystemExit(0)", "SystemExit"), ("time.sleep(9)", "`timeout`")])
def test_a_scorer_that_exits_or_hangs_scores_zero(evaluate, project, body, cause):
    project.write("scorers.py", f"import time\ndef score():\n    {body}")
    suite = SUITE.replace("output == row.answer", "{python: ./scorers.py:score, timeout: 0.3s}")
    result = evaluate(suite, "--rows", "1", "--fail-under", "0.5")
    assert (result.code, cause in result.out) == (1, True)


def test_judges_keep_their_model_and_all_ask_in_parallel(evaluate, project, model):
    model.answers(said)
    nodes = {"a": {"prompt": "{{ inputs.text }}"}, "b": {"ask": "{{ a }}?", "returns": "number"}}
    project.write("judge.yaml", {"inputs": {"text": "string"}, "models": {"default": "openai/judge"}, "nodes": nodes})
    suite = SUITE.replace("output == row.answer", '{judge: ./judge.yaml, with: {text: "{{ output }}"}}')
    assert (evaluate(suite, "--rows", "2", "--model", "openai/tested").code, len(runner.pending())) == (3, 4)
    assert [body["model"] for body in model.requests] == ["tested"] * 4 + ["judge"] * 4


def test_answers_on_another_sheet_are_not_paired_by_position(evaluate, model):
    book = openpyxl.Workbook()
    for name in ("question", "answer"):
        book.create_sheet(name).append([name])
        book[name].append(["x"])
    book.save("rows.xlsx")
    assert (evaluate(SUITE.replace(".csv", ".xlsx")).code, model.requests) == (2, [])


def test_a_loop_that_fails_at_its_limit_has_no_further_round(evaluate):
    loop = {"max": 2, "until": "false", "on_limit": "fail", "nodes": {"a": {"value": 1}}}
    workflow = {
        "inputs": {"question": "string", "style": {"type": "string", "default": ""}},
        "nodes": {"l": {"loop": loop}},
    }
    assert len(evaluate(SUITE, "--json", workflow=workflow).json["variants"][0]["rounds"]) == 2


def test_an_edited_workflow_or_another_model_is_run_again(evaluate, model):
    evaluate(SUITE, "--rows", "2")
    evaluate(SUITE, "--rows", "3")
    assert len(model.requests) == 6
    evaluate(SUITE, "--rows", "3", "--model", "openai/other")
    evaluate(SUITE, "--rows", "3", workflow=ASK.replace("{prompt", "{system: Think., prompt"))
    assert len(model.requests) == 18


def test_a_budget_gives_no_partial_report(evaluate, model):
    result = evaluate(SUITE + "budget: {model_calls: 7}")
    assert (result.code, result.out, len(model.requests)) == (4, "", 7)
    assert (evaluate(SUITE, "--budget", "model_calls=20").code, len(model.requests)) == (0, 20)


def test_a_gate_pauses_the_evaluation(evaluate):
    gated = ASK.replace("nodes:", "nodes:\n  sure: {ask: Go?}")
    assert evaluate(SUITE, "--rows", "1", workflow=gated).code == 3
    for item in runner.pending():
        runner.approve(item.id)
    assert evaluate(SUITE, "--rows", "1", workflow=gated).code == 0


def test_fail_under(evaluate):
    result = evaluate(SUITE, "--fail-under", "0.2", "--json")
    assert (result.code, result.json["status"], result.json["error"]) == (0, "done", None)
    result = evaluate(SUITE, "--fail-under", "0.21", "--json")
    assert (result.code, result.json["status"], result.json["error"] in result.err) == (1, "failed", True)
    assert result.json["error"] == "`plain` scores 0.200 on `right`, which is under 0.21"


def test_every_kind_of_scorer(evaluate, project, model):
    project.write("scorers.py", "def length(output, row):\n    return 0.5 * (len(output) == len(row['answer']))\n")
    project.write("judge.yaml", "inputs: {text: string}\nnodes: {v: {value: {score: \"{{ '-' in inputs.text }}\"}}}")
    result = evaluate(
        SUITE
        + """\
  function: {python: ./scorers.py:length}
  judged: {judge: ./judge.yaml, with: {text: "{{ output }}"}}
  tested: {tests: {code: "reply = '{{ output }}'", tests: "assert reply == '{{ row.answer }}'"}}
  broken: output | length
""",
        "--json",
    )
    assert [scores(result, name) for name in ("function", "judged", "tested")] == [[0.1, 0.5], [0.2, 1], [0.2, 1]]
    assert (scores(result, "broken"), result.json["variants"][0]["scorer_errors"]["broken"]) == ([0, 0], 10)


def test_the_figures_by_round_equal_those_of_runs_with_that_max(evaluate, model):
    looping = """
        inputs: {question: string, rounds: integer}
        models: {default: {price: {input: 1000, output: 1000}}}
        nodes:
          tries:
            loop:
              max: "{{ inputs.rounds }}"
              until: guess == "hidden-0"
              best: guess | length
              nodes:
                guess: {prompt: "{{ round }} {{ inputs.question }}"}
        output: "{{ tries }}"
    """
    model.answers(
        lambda body: f"hidden-{said(body)[-1]}" if int(said(body)[0]) == int(said(body)[-1]) // 2 + 1 else "?"
    )
    variants = "".join(f"  max {rounds}: {{inputs: {{rounds: {rounds}}}}}\n" for rounds in (1, 2, 3))
    result = evaluate(
        SUITE.replace("  plain: {}\n  wise: {inputs: {style: wise}}\n", variants), "--json", workflow=looping
    )
    keys = ("scores", "mean_usd", "mean_model_calls")
    real = [[variant[key] for key in keys] for variant in result.json["variants"]]
    assert [[after[key] for key in keys] for after in result.json["variants"][2]["rounds"]] == real
    assert scores(result, "right") == [0.2, 0.4, 0.6]


def test_the_page_shows_the_rows_that_differ_as_text(evaluate, project, model):
    model.answers(lambda body: "hidden-3" if said(body) == "wise q3" else f"<script>alert(1)</script> 비 {KEY}")
    result = evaluate(SUITE, "--html", "report.html")
    page = (project.folder / "report.html").read_text(encoding="utf-8")
    assert "no evidence of a difference between wise and plain" in result.out
    assert "&lt;script&gt;alert(1)&lt;/script&gt; 비 [secret:OPENAI_API_KEY]" in page
    assert ("<script" in page, "://" in page, "<svg" in page) == (False, False, True)


def test_the_role_suite_scores_the_last_number(project, model):
    model.answers(lambda body: {"reasoning": "…", "answer": "It is 1,000,000."})
    result = cli("eval", LIBRARY / "role-prompting/eval.yaml", "--rows", "2", "--json")
    assert (scores(result, "right"), len(model.requests)) == ([0, 0, 0], 6)
    assert [variant["scorer_errors"] for variant in result.json["variants"]] == [{"right": 0}] * 3


@pytest.mark.skipif(not (shutil.which("bwrap") or os.environ.get("CI")), reason="bubblewrap is not installed")
@pytest.mark.parametrize(("body", "score"), [("canonical_solution", 1), (None, 0)])
def test_humaneval_passes_its_reference_solutions_and_no_empty_body(project, model, body, score):
    problems = {problem["prompt"].strip(): problem for problem in read_problems().values()}

    def reply(request):
        problem = problems[said(request).strip()]
        return f"```python\n{problem['prompt']}{problem.get(body, '    pass')}\n```"

    model.answers(reply)
    suite = shutil.copytree(LIBRARY / "reflexion-code", project.folder / "suite") / "eval.yaml"
    suite.write_text(suite.read_text().replace("  reflexion: {workflow: ./workflow.yaml}\n", ""))
    result = cli("eval", suite, "--json")
    (variant,) = result.json["variants"]
    assert (variant["statuses"], variant["scorer_errors"]) == ({"done": 164}, {"passes": 0})
    assert scores(result, "passes") == [score]
    assert "def check(" not in json.dumps(model.requests)
