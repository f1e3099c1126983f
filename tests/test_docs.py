import re
from pathlib import Path

import pytest

import runner
from runner.cli.help_text import COMMANDS
from runner.runtime.patterns import copy_pattern, patterns
from runner.testing.case_runner import run_cases
from tests.cli.command import cli
from tests.project import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def read_code_blocks(page):
    return re.findall(r"^```(yaml|python)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [p for p in PAGES if "```yaml" in p.read_text(encoding="utf-8")], ids=lambda p: p.name)
def test_every_yaml_example_is_valid_and_every_example_test_passes(page, project):
    if page.name == "tutorial.md":
        copy_pattern("pipeline", project.folder, {})
    for language, text in read_code_blocks(page):
        named = re.match(r"# (the end of )?(\S+\.(?:py|yaml))\n", text)
        file = Path(named[2] if named else "example.yaml")
        file.write_text(file.read_text(encoding="utf-8") + text if named and named[1] else text, encoding="utf-8")
        if file.name == "tests.yaml":
            assert {problem for verdict in run_cases(file) for problem in verdict.problems} == set()
        elif file.name == "eval.yaml":
            project.write("questions.csv", "question,answer\nWhere is Busan?,Korea\n")
            assert cli("eval", file, "--mock", "--json").json["variants"][0]["scorer_errors"] == {"right": 0}
        elif language == "yaml":
            assert [warning for warning in runner.load(file).warnings if "no budget" not in warning] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_link_is_broken(page):
    for target, _, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(#([^)]*))?\)", page.read_text(encoding="utf-8")):
        text = (page.parent / target if target else page).read_text(encoding="utf-8", errors="replace")
        headings = {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in re.findall(r"^#+ (.*)", text, re.M)}
        assert not anchor or anchor in headings, (target, anchor)


@pytest.mark.parametrize(
    ("page", "names"), [("commands", COMMANDS), ("python", runner.__all__), ("patterns", patterns())]
)
def test_the_docs_mention_every_public_name(page, names):
    text = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
    assert [name for name in names if not re.search(rf"`{name}\b", text)] == []
