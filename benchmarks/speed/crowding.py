"""Fills a journal with real runs, made by `runner batch`."""

import shutil
import sys

from benchmarks.speed.contenders import MODEL, PROGRAMS, RUNNER
from benchmarks.speed.measuring import Case, measure
from benchmarks.speed.server import Server
from benchmarks.speed.works import CROWDED, OTHER_RUNS


async def fill_journal(server: Server) -> None:
    stamp = CROWDED / f"{OTHER_RUNS}.txt"
    if stamp.exists():
        return
    print(f"Making {OTHER_RUNS:,} runs in {CROWDED}. This takes minutes, and is done once.", file=sys.stderr)
    shutil.rmtree(CROWDED, ignore_errors=True)
    CROWDED.mkdir(parents=True)
    (CROWDED / "rows.jsonl").write_text("".join(f'{{"count": {row}}}\n' for row in range(OTHER_RUNS)))
    command = [RUNNER, "batch", PROGRAMS / "one.yaml", "rows.jsonl", "--out", "results.jsonl", "--model", MODEL, "-q"]
    await measure(Case("filling a journal", "runner batch", command, CROWDED, OTHER_RUNS), server)
    stamp.touch()
