import json
import re
from datetime import date

import pytest

from runner.models.model_table import _TABLE_FILE, find_model_entry, read_litellm_file
from runner.models.retirement import find_retirement
from tests.cli.command import cli
from tests.project import ROOT

TODAY = date(2026, 12, 26)


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("openai/gpt-4o-mini", "retires on 2027-01-14; its successor is `openai/gpt-6-luna`"),
        ("gpt-4o-mini", "retires on 2027-01-14; its successor is `gpt-6-luna`"),
        ("gemini/gemini-2.5-flash", "was retired on 2026-12-01; its successor is `gemini/gemini-3.5-flash-lite`"),
        ("bedrock/anthropic.claude-opus-4-1-20250805-v1:0", "its successor is `bedrock/anthropic.claude-opus-4-8`"),
    ],
)
def test_a_retirement_has_its_date_and_a_successor_that_a_workflow_can_name(name, ending):
    assert find_retirement(name, TODAY).describe(TODAY).endswith(ending)


@pytest.mark.parametrize("name", ["openai/gpt-6-luna", "openai/unknown", "ollama_chat/gpt-4o-mini", "sample_spec", ""])
def test_other_models_have_no_retirement(name):
    assert find_retirement(name, TODAY) is None


def test_a_successor_that_retires_sooner_is_passed_over():
    name = "azure/eu/gpt-5.1"
    retirement = find_retirement(name, TODAY)
    assert find_retirement(find_model_entry(name)["successor_model"], TODAY).day < retirement.day
    later = find_retirement(retirement.successor, TODAY)
    assert later is None or later.day > retirement.day


def test_validate_points_at_fallbacks_and_called_workflows(project):
    project.write("inner.yaml", "models:\n  default:\n    name: openai/gpt-4o-mini\nnodes:\n  a: {prompt: a}\n")
    project.write(
        "flow.yaml",
        """
        budget: {usd: 1}
        models:
          default: {name: "{{ env.MODEL }}", fallback: [spare]}
          spare: gemini/gemini-2.5-flash
        nodes:
          a: {prompt: a}
          b: {workflow: ./inner.yaml}
        """,
    )
    finished = cli("validate", "flow.yaml", "--json")
    faults = finished.json["faults"]
    assert (finished.code, finished.json["valid"]) == (0, True)
    assert [(fault["file"], fault["line"], fault["column"]) for fault in faults] == [
        ("flow.yaml", 4, 10),
        ("inner.yaml", 3, 11),
    ]
    assert "2026-12-01" in faults[0]["message"] and "`openai/gpt-6-luna`" in faults[1]["message"]


def test_no_example_names_a_retiring_model():
    table = json.loads(b"".join(read_litellm_file(_TABLE_FILE)))
    retiring = {name for name, entry in table.items() if "deprecation_date" in entry}
    providers = {entry.get("litellm_provider") for entry in table.values()}
    files = [ROOT / "README.md", ROOT / "CONTRIBUTING.md"]
    for folder in ("docs", "runner", "schemas", "workflows"):
        files += [file for file in (ROOT / folder).rglob("*") if file.suffix in (".md", ".py", ".yaml", ".json", ".js")]

    found = []
    for file in files:
        for word in set(re.findall(r"\w[\w./:-]*\w", file.read_text(encoding="utf-8"))):
            has_provider = "/" in word and word.partition("/")[0] in providers
            is_bare_name = word in retiring and "-" in word
            if (has_provider or is_bare_name) and find_retirement(word, TODAY):
                found.append((file.relative_to(ROOT).as_posix(), word))
    assert found == []
