"""Typed events, and the JSON that they are stored as."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

import runner
from runner.errors import CorruptJournalError
from runner.journal.events import ABSENT, EVENT_TYPES, parse_event
from tests.control.shop import flow, pay

FORMAT_1 = Path(__file__).with_name("format_1")
NODE = {"time": "2030-01-01T00:00:00.000000Z", "run": "r", "node": "a", "path": "a"}
DECISION = {**NODE, "event": "approval.decided", "id": "r-1", "kind": "ask", "decision": "approved", "by": "ann"}
FAILURE = {**NODE, "event": "model.failed", "step": 1, "fingerprint": "f", "model": "m", "alias": "default"}


@pytest.fixture(params=["sqlite", "postgres"])
def format_1_events(request, tmp_path):
    if request.param == "sqlite":
        with closing(sqlite3.connect(shutil.copy(FORMAT_1 / "journal.db", tmp_path))) as db:
            rows = db.execute("select data from events").fetchall()
    else:
        with psycopg.connect(request.getfixturevalue("postgres_server").new_database()) as db:
            db.execute((FORMAT_1 / "journal.sql").read_text(encoding="utf-8"))
            rows = db.execute("select data from runner.events").fetchall()
    return [json.loads(data) for (data,) in rows]


def test_every_event_of_format_1_round_trips(format_1_events):
    assert EVENT_TYPES.keys() - {stored["event"] for stored in format_1_events} <= {"tool.failed"}
    for stored in format_1_events:
        written = parse_event(stored).to_json()
        assert json.dumps(written, sort_keys=True) == json.dumps(stored, sort_keys=True)
        assert list(written)[:3] == ["time", "run", "event"]


def test_a_null_value_differs_from_no_value():
    without_value = DECISION | {"note": None}
    with_null = without_value | {"value": None}
    assert (parse_event(without_value).value, parse_event(with_null).value) == (ABSENT, None)
    assert [parse_event(stored).to_json() for stored in (without_value, with_null)] == [without_value, with_null]


def test_a_failure_with_an_unknown_price_differs_from_one_that_was_not_billed():
    not_billed = FAILURE | {"attempt": 1, "error": "empty"}
    billed = not_billed | {"seconds": 0, "input_tokens": 0, "output_tokens": 0, "cached_tokens": 0, "usd": None}
    assert [parse_event(stored).to_json() for stored in (not_billed, billed)] == [not_billed, billed]


def test_a_field_of_a_later_release_is_ignored():
    assert parse_event(DECISION | {"note": None, "channel": "mail"}) == parse_event(DECISION | {"note": None})


@pytest.mark.parametrize("missing", ["time", "run", "event", "path", "note"])
def test_a_missing_field_is_reported_as_damage(missing):
    stored = DECISION | {"note": None}
    del stored[missing]
    with pytest.raises(CorruptJournalError, match="damaged"):
        parse_event(stored)


def test_on_event_gets_exactly_the_stored_json(project, model):
    model.says("Hello.")
    seen = []
    workflow = flow({"a": {"prompt": "Hi."}, "b": {"fail": "no", "on_error": "continue"}, "c": pay("ann")})
    assert runner.run(project.write("flow.yaml", workflow), approve="write", on_event=seen.append).status == "done"
    assert seen == project.events()
