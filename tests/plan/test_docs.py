import re

import pytest
import yaml

from runner.runtime.patterns import copy_pattern, patterns
from tests.cli.command import cli
from tests.project import ROOT


def without_repairs(block):
    for node in block["nodes"].values():
        if "prompt" in node:
            node["repairs"] = 0
        if inner := node.get("loop") or node.get("for_each"):
            without_repairs(inner)
    return block


@pytest.mark.parametrize("name", patterns())
def test_the_documented_call_counts_match_the_plan(project, name):
    page = (ROOT / "docs" / "patterns.md").read_text(encoding="utf-8")
    stated = re.search(rf"^\| \[`{name}`.* (\d+) \| (\d+) \|$", page, re.MULTILINE).groups()
    copy_pattern(name, project.folder / name, {})
    written = yaml.safe_load((project.folder / name / "workflow.yaml").read_text(encoding="utf-8"))
    files = (project.write(f"{name}/plain.yaml", without_repairs(written)), name)
    assert tuple(str(cli("plan", file, "--json").json["worst_case"]["model_calls"]) for file in files) == stated


def test_the_documented_output_matches_the_plan(project):
    page = (ROOT / "docs" / "plan.md").read_text(encoding="utf-8")
    workflow, shown = re.search(r"```yaml\n(.*?)```.*?\$ runner plan refund.yaml\n(.*?)```", page, re.DOTALL).groups()
    assert cli("plan", project.write("refund.yaml", workflow)).out == shown
