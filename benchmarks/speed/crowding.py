"""Fills a journal with copies of one real run, since making each would take many minutes."""

import os
import shutil
import sys
import uuid
from dataclasses import replace

from benchmarks.speed.contenders import DIRECT
from benchmarks.speed.measuring import WrongWorkError, measure
from benchmarks.speed.server import Server
from benchmarks.speed.works import CROWDED, OTHER_RUNS, one_call


async def fill_journal(server: Server) -> None:
    from runner.journal.store_factory import open_store
    from runner.runtime.queries import events, get_run

    stamp = CROWDED / f"{OTHER_RUNS}.txt"
    if stamp.exists():
        return
    print(f"Putting {OTHER_RUNS:,} runs into a journal in {CROWDED}. This is done once.", file=sys.stderr)
    shutil.rmtree(CROWDED, ignore_errors=True)
    await measure(case := replace(one_call(DIRECT), folder=CROWDED), server)
    os.environ.pop("RUNNER_JOURNAL", None)
    os.environ["RUNNER_HOME"] = str(CROWDED / ".runner")
    original = list(events("last"))
    with open_store() as store:
        for _ in range(OTHER_RUNS):
            run = uuid.uuid4().hex[:12]
            for event in original:
                store.append([event | {"run": run}])
    if (last := get_run("last").result).run != run or last.output != case.output:
        raise WrongWorkError(f"the copies of a run do not read as runs: {last}")
    stamp.touch()
