"""Runs a second of a batch on 1, 2 and 4 workers, with every server and process on this machine.

python -m benchmarks.cluster [DELAY [SLOTS]]
"""

import os
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from statistics import median

import psycopg

from tests.cluster.servers import Workers, running_temporal
from tests.models.providers import serving
from tests.postgres import running_postgres
from tests.project import ChatModel, Project, said

ROUNDS = 3
SECONDS = 12
"""That a batch would take if only the model's delay counted."""
WORKFLOW = {"inputs": {"word": "string"}, "nodes": {"reply": {"prompt": "Define {{ inputs.word }}."}}}
SPAN = "select min(data::json->>'time')::timestamptz, max(data::json->>'time')::timestamptz from runner.events"


def cpu_of(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def one_batch(postgres, temporal, count: int, slots: int, rows: int) -> tuple[float, ...]:
    """Runs a second from the first event to the last, and for each run the CPU ms of workers and of Temporal."""
    os.environ.update(RUNNER_JOURNAL=postgres.new_database(), RUNNER_QUEUE=f"queue-{time.time_ns()}")
    with tempfile.TemporaryDirectory() as name, chdir(name), Project(Path(name)) as project, Workers() as crew:
        pids = [crew.start("--slots", str(slots)).pid for _ in range(count)]
        project.write("flow.yaml", WORKFLOW)
        project.write("rows.csv", "word\n" + "".join(f"w{n}\n" for n in range(rows)))
        before = sum(map(cpu_of, pids)), cpu_of(temporal.process.pid)
        words = ["flow.yaml", "rows.csv", "--out", "out.csv", "--cluster", "--concurrency", 2 * count * slots, "--json"]
        assert project.cli("batch", *words, "--budget", f"model_calls={rows}").json["statuses"] == {"done": rows}
        after = sum(map(cpu_of, pids)), cpu_of(temporal.process.pid)
    with psycopg.connect(os.environ["RUNNER_JOURNAL"]) as db:
        first, last = db.execute(SPAN).fetchone()
    return rows / (last - first).total_seconds(), *(1000 * (b - a) / rows for a, b in zip(before, after, strict=True))


def main(delay: float = 1, slots: int = 8) -> None:
    print("| Workers | Runs a second | At most | Workers' CPU a run | Temporal's CPU a run |\n" + "|---" * 5 + "|")
    with running_postgres(durable=True) as postgres, running_temporal() as temporal, serving() as server:
        ChatModel(server).answers(said, delay=lambda body: delay)
        os.environ.update(TEMPORAL_ADDRESS=temporal.address, RUNNER_MODEL="openai/fake", OPENAI_BASE_URL=server.url)
        for count in (1, 2, 4):
            most = count * slots / delay
            samples = [one_batch(postgres, temporal, count, slots, int(most * SECONDS)) for _ in range(ROUNDS)]
            rates, ours, theirs = zip(*samples, strict=True)
            rate = f"{median(rates):.1f} ({min(rates):.1f} to {max(rates):.1f})"
            print(f"| {count} | {rate} | {most:g} | {median(ours):.0f} ms | {median(theirs):.0f} ms |", flush=True)


if __name__ == "__main__":
    main(*(kind(word) for kind, word in zip((float, int), sys.argv[1:], strict=False)))
