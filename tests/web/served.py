"""The real server on a free loopback port, in a thread of the tests' process."""

import asyncio
import threading
import time
from contextlib import contextmanager, suppress

import httpx

from runner.web.server import Server


def eventually(look):
    deadline = time.monotonic() + 30
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


class Client(httpx.Client):
    def __init__(self, link):
        self.link, (self.origin, _, self.token) = link, link.partition("/#token=")
        headers = {"Authorization": f"Bearer {self.token}"}
        super().__init__(base_url=f"{self.origin}/api", headers=headers, trust_env=False, timeout=30)

    def start(self, file="flow.yaml", **body):
        answer = self.post("/runs", json={"file": file, **body})
        assert answer.status_code == 201, answer.text
        return answer.json()["run"]

    def when(self, run, status):
        return eventually(lambda: (seen := self.get(f"/runs/{run}").json())["status"] == status and seen)

    def decide(self, id, decision="approved", **body):
        return self.post(f"/pending/{id}", json={"decision": decision, **body})


@contextmanager
def served(folder):
    said = []
    server = Server(folder, 0, said.append)
    task = (loop := asyncio.new_event_loop()).create_task(server.serve())

    def serve():
        with suppress(asyncio.CancelledError):
            loop.run_until_complete(task)
        loop.close()

    (thread := threading.Thread(target=serve)).start()
    try:
        with Client(server.link) as client:
            client.get("/workflows")
            yield client
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
    assert not any("Traceback" in line for line in said), said
