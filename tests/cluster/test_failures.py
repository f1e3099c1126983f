import json
import os
import signal
from collections import Counter

import psycopg

from tests.cluster.servers import wait_until
from tests.control.shop import ALLOW, flow
from tests.project import said

ROWS = 2000
FIRST_BUDGET = 1700
HELD = """
select array_agg(fence) from runner.leases join runner.runs on id = leases.run
join runner.events on events.number = changed where data like %s
"""
NODES = {
    "a": {"prompt": "{{ inputs.to }}"},
    "b": {"tool": "pay", "args": {"to": "{{ a }}", "seconds": 0.1}},
}


def test_a_batch_with_writes_outlasts_kills_a_freeze_and_restarts(project, workers, model, temporal, postgres_server):
    model.answers(said, delay=lambda body: 0.1)
    project.write("flow.yaml", flow(NODES, approvals=ALLOW, inputs={"to": "string"}))
    project.write("rows.csv", "to\n" + "".join(f"n{number}\n" for number in range(ROWS)))
    crew = [workers.start("--slots", "8") for _ in range(3)]

    def batch(calls):
        words = ["batch", "flow.yaml", "rows.csv", "--out", "out.jsonl", "--cluster", "--json", "--quiet"]
        return project.start(*words, "--budget", f"model_calls={calls}")

    def after(calls):
        wait_until(lambda: len(model.server.seen) >= calls or process.poll() is not None, 300)
        assert process.poll() is None, process.communicate()

    def kill(position):
        crew[position].kill()
        crew[position] = workers.start("--slots", "8")

    process = batch(FIRST_BUDGET)
    for calls, position in [(100, 0), (250, 1), (400, 2)]:
        after(calls)
        kill(position)
    after(600)
    crew[0].send_signal(signal.SIGSTOP)
    with psycopg.connect(os.environ["RUNNER_JOURNAL"], autocommit=True) as db:
        (fences,) = db.execute(HELD, [f'%:{crew[0].pid}"%']).fetchone()
        assert fences, "the frozen worker held no run"
        wait_until(lambda: not db.execute("select 1 from runner.leases where fence = any(%s)", [fences]).fetchall())
    crew[0].send_signal(signal.SIGCONT)
    for server in (postgres_server, temporal):
        after(len(model.server.seen) + 100)
        server.stop()
        server.start()
    kill(1)
    process.wait(600)
    assert project.finish(process).code == 4
    assert FIRST_BUDGET - 60 < len(model.requests) <= FIRST_BUDGET

    process = batch(ROWS + 100)
    process.wait(600)
    assert project.finish(process).code in (0, 3)
    results = [json.loads(line) for line in (project.folder / "out.jsonl").read_text().splitlines()]
    paid = Counter(line.split()[1] for line in project.effects)
    assert [result["row"]["to"] for result in results] == [f"n{number}" for number in range(ROWS)]
    assert set(paid.values()) == {1}
    for result in results:
        if result["status"] == "done":
            assert (result["output"], paid[result["row"]["to"]]) == (f"paid {result['row']['to']} 1", 1)
        else:
            assert [item["kind"] for item in result["pending"]] == ["in_doubt"], result
    assert "has lost run" in crew[0].log()
    assert not any("Traceback" in worker.log() for worker in crew)
    print(Counter(result["status"] for result in results), len(model.requests), "requests,", len(paid), "writes")
