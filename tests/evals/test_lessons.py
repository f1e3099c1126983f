"""Each run of an evaluation has lessons of its own."""

import os

import psycopg
import pytest

import runner
from runner.runtime.pruning import prune
from tests.cli.command import cli
from tests.cluster.servers import wait_until
from tests.models.providers import Answer

TOOLS = {"recall": {"builtin": "recall", "with": {"last": 99}}, "remember": {"builtin": "remember"}}
SUITE = {"data": "rows.csv", "variants": {"A": {}, "B": {}}, "scorers": {"own": "output == [[], [inputs.q]]"}}


def learning_workflow(between=None):
    nodes = {"before": {"tool": "recall"}, "keep": {"tool": "remember", "args": {"lesson": "{{ inputs.q }}"}}}
    nodes |= {
        "between": (between or {"value": 1}) | {"after": "keep"},
        "later": {"tool": "recall", "after": "between"},
    }
    output = ["{{ before }}", "{{ later }}"]
    return {"name": "w", "inputs": {"q": "string"}, "tools": TOOLS, "nodes": nodes, "output": output}


@pytest.fixture(autouse=True, params=["sqlite", "postgres"])
def suite(project, request, monkeypatch):
    monkeypatch.delenv("RUNNER_JOURNAL", raising=False)
    if request.param == "postgres":
        monkeypatch.setenv("RUNNER_JOURNAL", request.getfixturevalue("postgres_server").new_database())
    project.write("rows.csv", "q\n하나\n둘\n")
    project.write("eval.yaml", SUITE)


def scores(*options):
    return [
        variant["scores"]["own"]["mean"] for variant in cli("eval", "eval.yaml", "--json", *options).json["variants"]
    ]


def leftover_lessons(project):
    if url := os.environ.get("RUNNER_JOURNAL"):
        with psycopg.connect(url) as db:
            return db.execute("select lesson from runner.lessons where collection != 'w'").fetchall()
    return list(project.folder.glob(".runner/lessons/*"))


def test_runs_see_neither_the_real_lessons_nor_each_others_and_leave_none(project):
    project.run(learning_workflow(), {"q": "real"})
    project.write("workflow.yaml", learning_workflow())
    assert (scores(), leftover_lessons(project)) == ([1, 1], [])
    assert project.output(learning_workflow(), {"q": "next"}) == [["real"], ["real", "next"]]


def test_judges_and_the_files_that_they_call_have_their_own_lessons(project):
    project.write("workflow.yaml", {"inputs": {"q": "string"}, "nodes": {"a": {"value": "{{ inputs.q }}"}}})
    project.write("inner.yaml", learning_workflow())
    nodes = {"a": {"workflow": "inner.yaml", "with": {"q": "{{ inputs.q }}"}}}
    project.write("judge.yaml", {"inputs": {"q": "string"}, "nodes": nodes, "output": "{{ a == [[], [inputs.q]] }}"})
    project.write("eval.yaml", SUITE | {"scorers": {"own": {"judge": "judge.yaml", "with": {"q": "{{ output }}"}}}})
    assert (scores(), leftover_lessons(project)) == ([1, 1], [])


def test_a_run_keeps_its_lessons_across_an_approval(project):
    project.write("workflow.yaml", learning_workflow({"ask": "Go on?"}))
    assert cli("eval", "eval.yaml").code == 3
    assert [cli("approve", item.id).code for item in runner.pending()] == [0] * 4
    assert scores() == [1, 1]


def test_a_run_keeps_its_lessons_across_a_kill(project, model):
    model.answers(lambda body: "late", delay=lambda body: 3)
    project.write("workflow.yaml", learning_workflow({"prompt": "Wait."}))
    process = project.start("eval", "eval.yaml")
    wait_until(lambda: len(model.requests) == 4)
    process.kill()
    process.wait()
    model.answers(lambda body: "now")
    assert cli("resume", "last").code == 0
    assert scores() == [1, 1]


def test_a_pruned_run_leaves_no_lesson_to_the_next_of_its_id(project, model):
    model.answers(lambda body: Answer([b"{}"], 400))
    project.write("workflow.yaml", learning_workflow({"prompt": "Fail."}))
    assert (scores(), len(prune(0))) == ([0, 0], 4)
    assert leftover_lessons(project) == []
    model.answers(lambda body: "fine")
    assert (scores(), leftover_lessons(project)) == ([1, 1], [])
