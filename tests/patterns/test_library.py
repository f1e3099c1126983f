import json
import sqlite3
from contextlib import closing

import pytest

import runner
from runner.cli.schema import SCHEMAS
from runner.language.diagnostics import Source
from runner.language.validation import Schema
from runner.language.yaml_reader import read_yaml, strip_locations
from runner.runtime.patterns import LIBRARY, patterns
from tests.project import ROOT, calls, observed


def test_every_pattern_passes_its_own_tests(project):
    result = project.cli("test", LIBRARY, "--json")
    assert [case for case in result.json["cases"] if case["problems"]] == []
    assert (result.code, len({case["file"] for case in result.json["cases"]})) == (0, len(patterns()))


@pytest.mark.parametrize("name", patterns())
def test_pattern_has_no_warning_and_runs_as_a_mock_on_its_example_inputs(project, name):
    workflow = runner.load(LIBRARY / name)
    assert (workflow.name, workflow.warnings) == (name, [])
    assert runner.run(workflow, mock=True).status == "done"


@pytest.mark.parametrize("kind", SCHEMAS)
def test_the_committed_schema_is_current_and_accepts_every_pattern(kind):
    schema = json.loads((ROOT / "schemas" / f"{kind}.json").read_text(encoding="utf-8"))
    assert schema == SCHEMAS[kind](), "run `make schemas`"
    files = list(LIBRARY.glob("*/eval.yaml" if kind == "suite" else f"*/{kind}.yaml"))
    assert len(files) == (2 if kind == "suite" else len(patterns()))
    for file in files:
        data = strip_locations(read_yaml(Source(file.name, file.read_text(encoding="utf-8")), []))
        assert Schema(schema).conform(data)[1] == [], file
    assert Schema(schema).conform({"nodes": {"a": {"promt": 1}}, "cases": 1})[1]


def test_init_copies_a_pattern_that_works_and_never_overwrites(project):
    assert "support-desk" in project.cli("init").out
    assert project.cli("init", "react", "내 폴더").code == 0
    assert project.cli("test", "내 폴더").code == 0
    workflow = project.folder / "내 폴더" / "workflow.yaml"
    assert (workflow.parent / workflow.read_text().partition("$schema=")[2].split()[0]).exists()

    workflow.write_text("mine")
    (workflow.parent / "shop.py").unlink()
    again = project.cli("init", "react", "내 폴더")
    assert (again.code, workflow.read_text(), (workflow.parent / "shop.py").exists()) == (2, "mine", False)
    assert "did you mean `react`" in project.cli("init", "raect").err


def test_support_desk_really_writes_and_only_for_its_customer(project, model):
    project.cli("init", "support-desk")
    acts = [
        ("refund", {"order": 1003, "amount": 30}),
        ("refund", {"order": 1001, "amount": 30}),
        ("move_delivery", {"order": 1002, "day": "2030-03-11"}),
        ("send_message", {"text": "환불했습니다"}),
    ]
    model.says(calls(*acts, text="As the policy says."), "Done.")
    result = runner.run("support-desk", approve="destructive")
    while result.status == "paused":
        result = runner.resume(runner.approve(result.pending[0].id))

    assert result.output == "Done."
    assert "has no order 1003" in observed(model.requests[-1])[0]
    with closing(sqlite3.connect("support-desk/shop.db")) as db:
        assert db.execute("select id, refunded from orders where refunded > 0").fetchall() == [(1001, 30)]
        assert db.execute("select day from calendar").fetchall() == [("2030-03-11",)]
    sent = (project.folder / "support-desk/outbox.jsonl").read_text(encoding="utf-8")
    assert json.loads(sent) == {"to": "c-17", "text": "환불했습니다"}
