import csv
import json
import signal
import threading
import time

import openpyxl
import pytest

import runner
from tests.cli.command import cli
from tests.models.providers import Answer
from tests.project import said

ECHO = """
inputs: {word: string, times: {type: integer, default: 1}}
nodes:
  echo: {prompt: "{{ inputs.word * inputs.times }}"}
"""
TWICE = ECHO + '  again: {prompt: "{{ echo }}"}\n'
PAYING = """
inputs: {word: string}
tools:
  pay: {python: ./shop.py:pay, risk: write, approval: allow, ask_if: "args.to == 'b'"}
nodes:
  echo: {prompt: "{{ inputs.word }}"}
  paid: {tool: pay, args: {to: "{{ inputs.word }}"}}
"""
COMMAND = ("batch", "flow.yaml", "rows.csv", "--out", "out.jsonl")


@pytest.fixture
def batch(project, model):
    model.answers(lambda body: said(body).upper())

    def batch(workflow, words, *options):
        project.write("flow.yaml", workflow)
        project.write("rows.csv", "\n".join(["word", *words, ""]))
        return cli(*COMMAND, *options)

    return batch


def results(project, *keys):
    lines = [json.loads(line) for line in (project.folder / "out.jsonl").read_text(encoding="utf-8").splitlines()]
    return [tuple(line[key] for key in keys) if keys[1:] else line[keys[0]] for line in lines]


def test_results_come_in_row_order_with_the_other_columns(project, model):
    project.write("flow.yaml", ECHO)
    project.write("rows.csv", " Word ;times;메모\n007;2;=1+1\n비;;끝\n")
    model.answers(said, delay=lambda body: 0.2 * (said(body) == "007007"))
    ended = cli(*COMMAND, "--json")
    assert (ended.code, ended.json["statuses"], ended.json["usage"]["model_calls"]) == (0, {"done": 2}, 2)
    assert results(project, "output", "row") == [
        ("007007", {"word": "007", "times": 2, "메모": "=1+1"}),
        ("비", {"word": "비", "times": None, "메모": "끝"}),
    ]
    assert [runner.resume(run).output for run in results(project, "run")] == ["007007", "비"]

    cli(*COMMAND[:-1], "out.xlsx")
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet[2][:3]] == [("007", "s"), (2, "n"), ("=1+1", "s")]
    cli(*COMMAND[:-1], "out.csv")
    with (project.folder / "out.csv").open(encoding="utf-8-sig") as file:
        assert [row["output"] for row in csv.DictReader(file)] == ["007007", "비"]


def test_a_bad_cell_in_the_last_row_stops_all_before_any_call(project, model):
    project.write("flow.yaml", ECHO)
    project.write("rows.csv", "word,times\na,1\nb,many\n")
    ended = cli(*COMMAND)
    assert (ended.code, model.requests, (project.folder / "out.jsonl").exists()) == (2, [], False)
    assert 'line 3, column `times`: "many" is not a whole number' in ended.err


@pytest.mark.parametrize("out", ["rows.csv", "out.txt", "nowhere/out.csv"])
def test_results_that_cannot_be_kept_cost_nothing(batch, project, model, out):
    assert (batch(ECHO, "ab", "--out", out).code, model.requests) == (2, [])
    assert (project.folder / "rows.csv").read_text() == "word\na\nb\n"


def test_failed_and_paused_rows_hold_up_no_other_and_the_same_command_finishes_them(batch, project, model):
    model.answers(lambda body: Answer([b"{}"], 400) if said(body) == "a" else "fine")
    assert batch(PAYING, "abc", "--concurrency", "1").code == 1
    assert (results(project, "status"), project.effects) == (["failed", "paused", "done"], ["pay c 1"])

    runner.approve(results(project, "pending")[1][0]["id"])
    model.answers(said)
    assert batch(PAYING, "abc").code == 0
    assert (sorted(project.effects), len(model.requests)) == (["pay a 1", "pay b 1", "pay c 1"], 4)


def test_equal_rows_each_run_and_added_or_sorted_rows_repeat_no_other(batch, project, model):
    batch(PAYING, "aac")
    ended = batch(PAYING, "dcaa")
    assert sorted(project.effects) == ["pay a 1", "pay a 1", "pay c 1", "pay d 1"]
    assert "3 of 4 rows are done already." in ended.err
    assert "although the workflow or the model has changed" in batch(PAYING + "description: new", "dcaa").err


@pytest.mark.parametrize("budget", ["model_calls=7", "tokens=400"])
def test_one_budget_covers_all_rows_and_all_commands(batch, project, model, budget):
    workflow = (
        TWICE.replace("{prompt", "{system: " + "Echo. " * 15 + ", prompt") + "models: {default: {max_tokens: 20}}"
    )
    ended = batch(workflow, "abcdefghij", "--budget", budget, "--json")
    spent = len(model.requests)
    assert (ended.code, ended.json["usage"]["model_calls"]) == (4, spent)
    assert spent == 7 if "calls" in budget else 300 < spent * 37 <= 400
    assert set(results(project, "status")) <= {"done", "limit"}
    assert (batch(workflow, "abcdefghij", "--budget", budget).code, len(model.requests)) == (4, spent)
    assert (batch(workflow, "abcdefghij", "--budget", "model_calls=20").code, len(model.requests)) == (0, 20)


def test_concurrency_and_a_models_own_limit_hold_across_rows(batch, model):
    model.answers(said, delay=lambda body: 0.05)
    batch(ECHO, "abcdefgh", "--concurrency", "3")
    assert model.most_at_once <= 3
    model.most_at_once = 0
    batch(ECHO + "models: {default: {concurrency: 1}}", "ijklmnop")
    assert model.most_at_once == 1


def test_rows_run_side_by_side(batch, model):
    all_there = threading.Barrier(4, timeout=20)
    model.server.script(lambda seen: (all_there.wait(), Answer([b"{}"], 400))[1])
    batch(ECHO, "abcd")
    assert (len(model.requests), all_there.broken) == (4, False)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_after_a_kill_the_same_command_pays_for_no_finished_call_again(project, model, ending):
    project.write("flow.yaml", TWICE)
    project.write("rows.csv", "word\n" + "\n".join("abcdef"))
    model.answers(lambda body: said(body).upper(), delay=lambda body: 30 * (said(body) == "D"))
    process = project.start(*COMMAND, "--concurrency", "1", "--budget", "model_calls=12", "--json")
    while len(model.requests) < 8:
        assert process.poll() is None
        time.sleep(0.01)
    assert "still running" in cli(*COMMAND).err
    process.send_signal(ending)
    if (ended := project.finish(process)).code == 130:
        assert ended.json["statuses"] == {"done": 3, "interrupted": 3}
        assert results(project, "status") == ["done"] * 3 + ["interrupted"] * 3

    model.answers(lambda body: said(body).upper())
    assert cli(*COMMAND, "--budget", "model_calls=12").code == 0
    assert (results(project, "output"), len(model.requests)) == (list("ABCDEF"), 13)


def test_saving_the_rows_meanwhile_changes_nothing(batch, project, model):
    words = [f"{number:03}" + "x" * 200 for number in range(60)]  # more than one buffer

    def reply(body):
        (project.folder / "rows.csv").write_text("\n".join(["word", *reversed(words)]))
        return said(body)

    model.answers(reply)
    assert (batch(ECHO, words).code, results(project, "output"), len(model.requests)) == (0, words, 60)


def test_a_new_optional_input_repeats_no_row(batch, project):
    batch(PAYING, "a")
    batch(PAYING.replace("word: string", "word: string, tone: {type: string, default: dry}"), "a")
    assert project.effects == ["pay a 1"]


@pytest.mark.parametrize(
    ("declared", "options"),
    [
        ("word: string, lang: string", ()),
        ("word: any", ()),
        ("word: string", ("-i", "n=2")),
    ],
)
def test_a_change_of_the_inputs_fires_no_write_again(project, batch, declared, options):
    flow = PAYING.replace("word: string", "word: string, n: {type: integer, default: 1}")
    project.write("rows.csv", "word,lang\n7,ko\n")
    project.write("flow.yaml", flow)
    assert cli(*COMMAND).code == 0
    project.write("flow.yaml", flow.replace("word: string", declared))
    refused = cli(*COMMAND, *options)
    assert (refused.code, "could call `pay` a second time" in refused.err) == (2, True)
    project.write("flow.yaml", flow)
    assert (cli(*COMMAND).code, project.effects) == (0, ["pay 7 1"])


@pytest.mark.parametrize(("choice", "rows", "code"), [("A", "word\na", 2), ("a", "word,n\na,\nc,2", 0)])
def test_new_choices_fire_no_write_again_and_a_new_column_is_no_hindrance(project, batch, choice, rows, code):
    flow = PAYING.replace("word: string", "word: {enum: [%s, c]}, n: {type: integer, default: 1}")
    batch(flow % "a", "a")
    project.write("flow.yaml", flow % choice)
    project.write("rows.csv", rows)
    assert (cli(*COMMAND).code, project.effects) == (code, ["pay a 1"] + ["pay c 1"] * (code == 0))


def test_a_change_of_the_inputs_is_told_where_nothing_writes(batch, project):
    batch(ECHO, "a")
    assert "Rows run again, because the input `times` has changed" in batch(ECHO, "a", "-i", "times=2").err
    assert results(project, "output") == ["AA"]


def test_a_mock_overwrites_only_its_own_results(batch, project):
    assert [batch(ECHO, "a", *options).code for options in (["--mock"], ["--mock"], [], ["--mock"])] == [0, 0, 0, 2]
    assert results(project, "output") == ["A"]


def test_a_file_is_known_by_its_content(batch, project, model):
    workflow = "inputs: {word: file}\nnodes: {a: {prompt: Look., attach: '{{ inputs.word }}'}}"
    model.answers(lambda body: "seen")
    for name, content, calls in [("a.png", b"1", 1), ("b.png", b"1", 1), ("b.png", b"2", 2)]:
        (project.folder / name).write_bytes(b"\x89PNG" + content)
        assert (batch(workflow, [name]).code, len(model.requests)) == (0, calls)


def test_an_approved_row_stays_within_the_batchs_budget(batch, project, model):
    assert batch(ECHO.replace("nodes:", "nodes:\n  sure: {ask: Go?}"), "abc", "--budget", "model_calls=1").code == 3
    assert ([cli("approve", item.id).code for item in runner.pending()], len(model.requests)) == ([0, 4, 4], 1)
    assert (cli("resume", "last", "--budget", "model_calls=1").code, len(model.requests)) == (0, 2)


def test_removed_rows_still_count_against_the_budget(batch, model):
    batch(ECHO, "ab", "--budget", "model_calls=3")
    assert (batch(ECHO, "cd", "--budget", "model_calls=3").code, len(model.requests)) == (4, 3)
    cli("prune", "--unfinished", "--older-than", "0s")
    assert batch(ECHO, "cd", "--budget", "model_calls=3").code == 0


def test_an_input_cannot_be_both_a_column_and_an_option(batch):
    assert "both a column" in batch(ECHO, "a", "-i", "word=b", "-i", "times=2").err
