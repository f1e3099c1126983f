"""`format_2/` has a paused run with packed events. It is never regenerated: every release has to open it."""

import shutil
from pathlib import Path

import psycopg
import pytest

import runner
from tests.project import KEY, said


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_its_paused_run_continues_and_repeats_nothing(project, model, request, monkeypatch, database):
    shutil.copytree(Path(__file__).with_name("format_2"), project.folder, dirs_exist_ok=True)
    if database == "postgres":
        url = request.getfixturevalue("postgres_server").new_database()
        monkeypatch.setenv("RUNNER_JOURNAL", url)
        with psycopg.connect(url) as db:
            db.execute(Path("journal.sql").read_text(encoding="utf-8"))
    else:
        monkeypatch.delenv("RUNNER_JOURNAL", raising=False)
        Path(".runner").mkdir()
        Path("journal.db").rename(".runner/journal.db")
    model.says("Sent.")

    result = runner.resume(runner.approve(runner.pending()[0].id))

    assert (result.output, project.effects) == ("Sent.", ["pay bo 1"])
    text = KEY + "".join(f" 줄 {number}" for number in range(3000))
    assert [said(body) for body in model.requests] == [f'{text} Short. ["paid ann 1", "paid bo 1"]']
