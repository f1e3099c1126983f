"""Kills a run with SIGKILL at random moments, resumes it, and checks that nothing was lost or done twice.

python -m benchmarks.crashes [KILLS]
"""

import multiprocessing
import os
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import chdir
from pathlib import Path

import runner
from runner.runtime.queries import list_runs
from tests.control import errand
from tests.models.providers import serving
from tests.project import ChatModel, Project

PROCESSES = multiprocessing.get_context("forkserver")


def drive(folder, ready):
    """Takes the run as far as it can, from wherever it stands."""
    os.chdir(folder)
    ready.send(True)
    result = runner.resume("last") if list_runs() else runner.run("flow.yaml")
    while result.status == "paused":
        effects = Path("effects.txt")
        errand.decide(result.pending[0], effects.read_text().splitlines() if effects.exists() else [])
        result = runner.resume("last")
    sys.exit(result.status != "done" and f"{result.status}: {result.error}")


def attempt(folder, seconds):
    """Whether the process was killed before it finished."""
    ours, theirs = PROCESSES.Pipe()
    process = PROCESSES.Process(target=drive, args=(folder, theirs))
    process.start()
    ours.recv()
    process.join(seconds)
    process.kill()
    process.join()
    assert process.exitcode in (0, -9), process.exitcode
    return process.exitcode == -9


def one_run(moments, tally):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        project = Project(Path(folder))
        project.write("flow.yaml", errand.WORKFLOW.replace("to: ", "seconds: 0.01, to: "))
        while attempt(folder, next(moments)):
            status = [run.result.status for run in list_runs()]
            tally["kills" if status and status != ["done"] else "kills before the start or after the end"] += 1
        replies = Counter((e["path"], e["step"]) for e in project.events("model.replied"))
        writes = Counter(line for line in project.effects if not line.startswith("look"))
        tally["runs"] += 1
        tally["writes in doubt"] += sum(e["kind"] == "in_doubt" for e in project.events("approval.requested"))
        tally["recorded calls paid twice"] += sum(count - 1 for count in replies.values())
        tally["writes fired twice"] += sum(count - 1 for count in writes.values())
        tally["writes lost"] += len(set(errand.WRITES) - set(writes))
        return errand.comparable(runner.resume("last").output)


def main(kills):
    with serving() as server:
        model = ChatModel(server)
        model.answers(errand.reply, delay=lambda body: 0.01)
        os.environ.pop("RUNNER_HOME", None)
        os.environ.update(RUNNER_MODEL="openai/fake", OPENAI_BASE_URL=model.url)
        PROCESSES.set_forkserver_preload(["runner.api", "runner.models.openai_backend", "tests.control.errand"])
        for _ in range(2):  # the second is warm
            started = time.monotonic()
            expected = one_run(iter([None]), Counter())
        span, rng, tally = time.monotonic() - started, random.Random(0), Counter()
        while tally["kills"] < kills:
            tally["outputs that differ"] += one_run(iter(lambda: rng.uniform(0, span), None), tally) != expected
    for what, count in tally.items():
        print(f"{count:6} {what}")
    return any(
        tally[key] for key in ("outputs that differ", "recorded calls paid twice", "writes fired twice", "writes lost")
    )


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 500))
