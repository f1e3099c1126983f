import asyncio
import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import runner
from runner.errors import InvalidError
from runner.secrets import SECRETS
from tests.tools.kinds import REFUSED, flags, opened

WRITER = """
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from runner.tools.builtin.lessons import SQLiteCollection
collection = SQLiteCollection(Path(sys.argv[1]), "shop")
print(flush=True)
input()
with ThreadPoolExecutor(3) as pool:
    list(pool.map(lambda number: collection.add("", f"{sys.argv[2]}{number}"), range(6)))
"""


def use(folder, builtin, args, **settings):
    async def once():
        async with opened(folder, {"builtin": builtin, "with": {"collection": "shop", **settings}}) as it:
            return await it(**args)

    return asyncio.run(once())


def remember(folder, lesson, topic="", **settings):
    return use(folder, "remember", {"lesson": lesson, "topic": topic}, **settings)


def recall(folder, topic="", **settings):
    return use(folder, "recall", {"topic": topic}, **settings)


def execute(folder, script):
    with closing(sqlite3.connect(folder / "lessons.db")) as db:
        db.executescript(script)


def test_recalling_nothing_makes_no_file(tmp_path):
    assert recall(tmp_path) == []
    assert not (tmp_path / "lessons.db").exists()


def test_the_last_lessons_come_oldest_first_by_topic_and_collection(tmp_path):
    for lesson, topic in (("a", "x"), ("b", "환불"), ("c", "x"), ("d", "")):
        assert remember(tmp_path, lesson, topic) == "The lesson is kept."
    remember(tmp_path, "e", "x", collection="other")
    assert recall(tmp_path) == ["b", "c", "d"]
    assert recall(tmp_path, "x") == ["a", "c"]
    assert recall(tmp_path, "x", last=1) == ["c"]
    assert recall(tmp_path, collection="other") == ["e"]
    assert (tmp_path / "lessons.db").stat().st_mode & 0o777 == 0o600


def test_a_repeated_lesson_is_kept_once_as_the_latest(tmp_path):
    for lesson, topic in (("a", "x"), ("b", "x"), (" a\n", "x"), ("a", "y")):
        remember(tmp_path, lesson, topic)
    assert recall(tmp_path, "x") == recall(tmp_path) == ["b", "a"]


def test_a_blank_lesson_is_refused(tmp_path):
    async def main():
        async with opened(tmp_path, {"builtin": "remember"}) as it:
            return await it.failure(lesson=" ")

    assert flags(asyncio.run(main())) == REFUSED


def test_secrets_are_not_stored(tmp_path):
    SECRETS.declare("lesson test", "sk-lesson-12345")
    remember(tmp_path, "Use sk-lesson-12345.", "sk-lesson-12345")
    assert recall(tmp_path, "sk-lesson-12345") == ["Use [secret:lesson test]."]
    assert b"sk-lesson" not in (tmp_path / "lessons.db").read_bytes()


def test_format_1_stays_readable(tmp_path):
    execute(tmp_path, (Path(__file__).parent / "fixtures" / "lessons-1.sql").read_text(encoding="utf-8"))
    remember(tmp_path, "New.", "refunds")
    assert recall(tmp_path, "refunds") == ["Check the order first.", "환불 기한을 먼저 확인한다.", "New."]


def test_a_newer_or_damaged_file_is_refused_before_the_run(tmp_path):
    execute(tmp_path, "pragma user_version = 2")
    with pytest.raises(InvalidError, match="format 2, and this runner reads up to 1; upgrade"):
        recall(tmp_path)
    (tmp_path / "lessons.db").write_text("something else " * 20)
    with pytest.raises(InvalidError, match=r"not a database.*move it away"):
        remember(tmp_path, "a")


def test_many_processes_can_start_the_file_at_once(tmp_path):
    words = [sys.executable, "-c", WRITER, tmp_path / "lessons.db"]
    writers = [subprocess.Popen([*words, name], stdin=subprocess.PIPE, stdout=subprocess.PIPE) for name in "abc"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.flush()
    for writer in writers:
        writer.communicate(timeout=60)
    assert sorted(recall(tmp_path, last=99)) == [f"{name}{number}" for name in "abc" for number in range(6)]


def test_a_workflow_recalls_its_own_earlier_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("RUNNER_HOME", str(tmp_path / "home"))

    def run(name, lesson):
        tools = {"recall": {"builtin": "recall"}, "remember": {"builtin": "remember"}}
        nodes = {"known": {"tool": "recall"}, "keep": {"tool": "remember", "args": {"lesson": lesson}}}
        workflow = {"name": name, "tools": tools, "nodes": nodes, "output": "{{ known }}"}
        (tmp_path / "flow.yaml").write_text(json.dumps(workflow))
        return runner.run(tmp_path / "flow.yaml").output

    assert [run("one", "a"), run("two", "b"), run("one", "c"), run("one", "d")] == [[], [], ["a"], ["a", "c"]]
