"""Fill a journal with copies of one real run. Making that many real runs would take many minutes."""

import os
import shutil
import sys
import uuid
from dataclasses import replace

from benchmarks.speed.contenders import DIRECT
from benchmarks.speed.measurement import InvalidMeasurementError, measure
from benchmarks.speed.server import Server
from benchmarks.speed.workloads import LARGE_JOURNAL_FOLDER, LARGE_JOURNAL_RUNS, build_one_call_case


async def fill_journal(server: Server) -> None:
    from runner.journal.store_factory import open_store
    from runner.runtime.queries import events, get_run

    stamp = LARGE_JOURNAL_FOLDER / f"{LARGE_JOURNAL_RUNS}.txt"
    if stamp.exists():
        return
    print(
        f"Putting {LARGE_JOURNAL_RUNS:,} runs into a journal in {LARGE_JOURNAL_FOLDER}. This is done once.",
        file=sys.stderr,
    )
    shutil.rmtree(LARGE_JOURNAL_FOLDER, ignore_errors=True)
    case = replace(build_one_call_case(DIRECT), folder=LARGE_JOURNAL_FOLDER)
    await measure(case, server)

    os.environ.pop("RUNNER_JOURNAL", None)
    os.environ["RUNNER_HOME"] = str(LARGE_JOURNAL_FOLDER / ".runner")
    stored_events = list(events("last"))  # As JSON, because they are copied and not read.
    with open_store() as store:
        for _ in range(LARGE_JOURNAL_RUNS):
            run = uuid.uuid4().hex[:12]
            for event in stored_events:
                store.append([event | {"run": run}])

    last = get_run("last").result
    if last.run != run or last.output != case.output:
        raise InvalidMeasurementError(f"the copies of a run cannot be read as runs: {last}")
    stamp.touch()
