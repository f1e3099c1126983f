"""Kill a run with SIGKILL at random moments, resume it, and check that nothing was lost or done twice.

python -m benchmarks.crashes [KILLS]
"""

import multiprocessing
import os
import random
import signal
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

DEFAULT_KILLS = 500
PROCESSES = multiprocessing.get_context("forkserver")
VIOLATIONS = ("outputs that differ", "recorded calls paid twice", "writes executed twice", "writes lost")


def run_to_completion(folder, ready):
    """Start or resume the run, and decide each of its requests. This runs in the child process."""
    os.chdir(folder)
    ready.send(True)
    result = runner.resume("last") if list_runs() else runner.run("flow.yaml")
    while result.status == "paused":
        effects_file = Path("effects.txt")
        effects = effects_file.read_text().splitlines() if effects_file.exists() else []
        errand.decide(result.pending[0], effects)
        result = runner.resume("last")
    if result.status != "done":
        sys.exit(f"{result.status}: {result.error}")


def run_and_kill(folder, seconds):
    """Kill the child after `seconds`, or never for None. Return whether it was killed before it finished."""
    parent_end, child_end = PROCESSES.Pipe()
    process = PROCESSES.Process(target=run_to_completion, args=(folder, child_end))
    process.start()
    parent_end.recv()
    process.join(seconds)
    process.kill()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL), process.exitcode
    return process.exitcode == -signal.SIGKILL


def run_with_kills(choose_kill_delay, counts):
    """Kill and resume one run until it finishes. Add to `counts`, and return the run's output."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        project = Project(Path(folder))
        project.write("flow.yaml", errand.WORKFLOW.replace("to: ", "seconds: 0.01, to: "))
        while run_and_kill(folder, choose_kill_delay()):
            statuses = [run.result.status for run in list_runs()]
            if statuses in ([], ["done"]):
                counts["kills before the start or after the end"] += 1
            else:
                counts["kills"] += 1

        replies = Counter((event["path"], event["step"]) for event in project.events("model.replied"))
        writes = Counter(line for line in project.effects if not line.startswith("look"))
        counts["runs"] += 1
        counts["writes in doubt"] += sum(event["kind"] == "in_doubt" for event in project.events("approval.requested"))
        counts["recorded calls paid twice"] += sum(count - 1 for count in replies.values())
        counts["writes executed twice"] += sum(count - 1 for count in writes.values())
        counts["writes lost"] += len(set(errand.WRITES) - set(writes))
        return errand.comparable(runner.resume("last").output)


def main(kills):
    """Return the exit code."""
    with serving() as server:
        model = ChatModel(server)
        model.answers(errand.reply, delay=lambda body: 0.01)
        os.environ.pop("RUNNER_HOME", None)
        os.environ.update(RUNNER_MODEL="openai/fake", OPENAI_BASE_URL=model.url)
        PROCESSES.set_forkserver_preload(["runner.api", "runner.models.direct_backend", "tests.control.errand"])

        run_with_kills(lambda: None, Counter())  # A warm-up.
        started = time.monotonic()
        expected_output = run_with_kills(lambda: None, Counter())
        run_seconds = time.monotonic() - started

        rng = random.Random(0)
        counts = Counter()
        while counts["kills"] < kills:
            output = run_with_kills(lambda: rng.uniform(0, run_seconds), counts)
            counts["outputs that differ"] += int(output != expected_output)

    for label, count in counts.items():
        print(f"{count:6} {label}")
    return 1 if any(counts[label] for label in VIOLATIONS) else 0


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_KILLS))
