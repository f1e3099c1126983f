from contextlib import closing

import pytest

from runner.journal import sqlite
from runner.journal.sqlite import SQLiteStore
from runner.journal.store_factory import open_store
from runner.runtime.pruning import prune
from tests.cli.command import cli


@pytest.mark.sqlite
def test_a_batch_leaves_no_lock_file_and_prune_clears_unused_ones(project):
    project.write("flow.yaml", {"inputs": {"word": "string"}, "nodes": {"a": {"value": "{{ inputs.word }}"}}})
    project.write("rows.csv", "word\na\n")
    assert cli("batch", "flow.yaml", "rows.csv", "--out", "out.jsonl").code == 0
    with open_store() as store:
        folder = store.home / "owners"
        assert list(folder.iterdir()) == []
        (folder / "batch-killed").touch()
        with store.lock("batch-running"):
            prune(0, dry_run=True)
            assert (folder / "batch-killed").exists()
            prune(0)
            assert [file.name for file in folder.iterdir()] == ["batch-running"]


def test_a_lock_file_that_is_deleted_while_it_is_awaited_gives_one_owner(tmp_path, monkeypatch):
    begin_exclusive = sqlite._begin_exclusive
    with closing(SQLiteStore(tmp_path)) as store:

        def delete_first(connection):
            monkeypatch.setattr(sqlite, "_begin_exclusive", begin_exclusive)
            store.remove_lock("batch-a")
            return begin_exclusive(connection)

        (tmp_path / "owners" / "batch-a").touch()
        monkeypatch.setattr(sqlite, "_begin_exclusive", delete_first)
        with store.lock("batch-a") as first, store.lock("batch-a", timeout=0) as second:
            assert (first, second) == (True, False)
