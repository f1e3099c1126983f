"""Measure a batch's runs per second on 1, 2 and 4 workers, with every server and process on this machine.

python -m benchmarks.cluster [DELAY [SLOTS]]
"""

import os
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import psycopg

from tests.cluster.servers import Workers, running_temporal
from tests.models.providers import serving
from tests.postgres import running_postgres
from tests.project import ChatModel, Project, said

DEFAULT_DELAY = 1.0
DEFAULT_SLOTS = 8
ROUNDS = 3
IDEAL_SECONDS = 12
"""How long a batch would take if only the model's delay counted."""
WORKFLOW = {"inputs": {"word": "string"}, "nodes": {"reply": {"prompt": "Define {{ inputs.word }}."}}}
TIME_SPAN_QUERY = (
    "select min(data::json->>'time')::timestamptz, max(data::json->>'time')::timestamptz from runner.events"
)


@dataclass(frozen=True)
class BatchSample:
    runs_per_second: float
    """From the first event to the last."""
    worker_cpu_ms_per_run: float
    temporal_cpu_ms_per_run: float


def read_cpu_seconds(pids: Sequence[int]) -> float:
    """Return the user and system time that the processes have used."""
    ticks = 0
    for pid in pids:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        user_ticks, system_ticks = fields[11:13]
        ticks += int(user_ticks) + int(system_ticks)
    return ticks / os.sysconf("SC_CLK_TCK")


def measure_batch(postgres, temporal, worker_count: int, slots: int, rows: int) -> BatchSample:
    os.environ.update(RUNNER_JOURNAL=postgres.new_database(), RUNNER_QUEUE=f"queue-{time.time_ns()}")
    with tempfile.TemporaryDirectory() as name, chdir(name), Project(Path(name)) as project, Workers() as workers:
        worker_pids = [workers.start("--slots", str(slots)).pid for _ in range(worker_count)]
        project.write("flow.yaml", WORKFLOW)
        project.write("rows.csv", "word\n" + "".join(f"w{n}\n" for n in range(rows)))
        arguments = ["flow.yaml", "rows.csv", "--out", "out.csv", "--cluster", "--json"]
        arguments += ["--concurrency", str(2 * worker_count * slots), "--budget", f"model_calls={rows}"]

        worker_cpu_before = read_cpu_seconds(worker_pids)
        temporal_cpu_before = read_cpu_seconds([temporal.process.pid])
        result = project.cli("batch", *arguments)
        assert result.json["statuses"] == {"done": rows}
        worker_cpu = read_cpu_seconds(worker_pids) - worker_cpu_before
        temporal_cpu = read_cpu_seconds([temporal.process.pid]) - temporal_cpu_before

    with psycopg.connect(os.environ["RUNNER_JOURNAL"]) as db:
        first, last = db.execute(TIME_SPAN_QUERY).fetchone()
    return BatchSample(
        runs_per_second=rows / (last - first).total_seconds(),
        worker_cpu_ms_per_run=1000 * worker_cpu / rows,
        temporal_cpu_ms_per_run=1000 * temporal_cpu / rows,
    )


def format_row(worker_count: int, max_rate: float, samples: Sequence[BatchSample]) -> str:
    rates = [sample.runs_per_second for sample in samples]
    rate = f"{median(rates):.1f} ({min(rates):.1f} to {max(rates):.1f})"
    worker_cpu = median(sample.worker_cpu_ms_per_run for sample in samples)
    temporal_cpu = median(sample.temporal_cpu_ms_per_run for sample in samples)
    return f"| {worker_count} | {rate} | {max_rate:g} | {worker_cpu:.0f} ms | {temporal_cpu:.0f} ms |"


def main() -> None:
    delay = float(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_DELAY
    slots = int(sys.argv[2]) if len(sys.argv) > 2 else DEFAULT_SLOTS
    print("| Workers | Runs per second | At most | Workers' CPU per run | Temporal's CPU per run |")
    print("|---|---|---|---|---|")
    with running_postgres(durable=True) as postgres, running_temporal() as temporal, serving() as server:
        ChatModel(server).answers(said, delay=lambda body: delay)
        os.environ.update(TEMPORAL_ADDRESS=temporal.address, RUNNER_MODEL="openai/fake", OPENAI_BASE_URL=server.url)
        for worker_count in (1, 2, 4):
            max_rate = worker_count * slots / delay
            rows = int(max_rate * IDEAL_SECONDS)
            samples = [measure_batch(postgres, temporal, worker_count, slots, rows) for _ in range(ROUNDS)]
            print(format_row(worker_count, max_rate, samples), flush=True)


if __name__ == "__main__":
    main()
