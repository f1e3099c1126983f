import itertools
import shutil
import threading

import pytest

import runner
from runner.journal.sqlite import SQLiteStore
from tests.control import errand


class Killed(BaseException):
    pass


class Axe:
    """Ends the run at one journal write, after which nothing more is written, as with a kill."""

    def __init__(self, monkeypatch, moment):
        self.at, self.writes, self.fell = None, 0, False
        for name in ("append", "append_once"):
            monkeypatch.setattr(SQLiteStore, name, self.fatal(getattr(SQLiteStore, name), moment))

    def fatal(self, append, moment):
        def fatal(*args, **options):
            self.writes += 1
            if self.fell or (self.writes == self.at and moment == "before"):
                self.fell = True
                raise Killed
            written = append(*args, **options)
            if self.writes == self.at:
                self.fell = True
                raise Killed
            return written

        return fatal


def to_the_end(project, result):
    while result.status == "paused":
        errand.decide(result.pending[0], project.effects)
        result = runner.resume("last")
    assert result.status == "done", result
    return result


def wait_for_abandoned_tools():
    for thread in threading.enumerate():
        if thread.name == "blocking work":
            thread.join()


@pytest.mark.sqlite
@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_run_stopped_at_every_journal_write_ends_as_an_undisturbed_one(project, model, monkeypatch, moment):
    model.answers(errand.reply)
    monkeypatch.setattr("runner.journal.writer._FLUSH_DELAY", 60)  # A timer would shift the writes' numbers.
    axe = Axe(monkeypatch, moment)
    workflow = runner.load(project.write("flow.yaml", errand.WORKFLOW))
    undisturbed = to_the_end(project, runner.run(workflow))
    writes, doubts = axe.writes, 0
    assert writes > 50

    for at in itertools.count(2):
        shutil.rmtree(".runner")
        (project.folder / "effects.txt").unlink()
        axe.at, axe.writes, axe.fell = at, 0, False
        try:
            to_the_end(project, runner.run(workflow))
        except Killed:
            axe.at, axe.fell = None, False
        else:
            assert at > writes - 5
            break
        wait_for_abandoned_tools()
        recorded = [event["reply"] for event in project.events("model.replied")]
        earlier = len(project.events())

        result = to_the_end(project, runner.resume("last"))

        assert errand.comparable(result.output) == errand.comparable(undisturbed.output), at
        assert sorted(line for line in project.effects if not line.startswith("look")) == errand.WRITES, at
        later = project.events()[earlier:]
        assert not [e for e in later if e["event"] == "model.replied" and e["reply"] in recorded], at
        assert (result.usage.model_calls, result.usage.tool_calls) == (
            undisturbed.usage.model_calls,
            undisturbed.usage.tool_calls,
        ), at
        doubts += any(event.get("kind") == "in_doubt" for event in later)
    assert doubts >= len(errand.WRITES)
