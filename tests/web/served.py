"""The real server on a free loopback port, in a thread of the tests' process."""

import asyncio
import threading
import time
from contextlib import contextmanager, suppress
from unittest.mock import patch

import httpx
import uvicorn.server

from runner.web.server import WebServer


def eventually(condition):
    deadline = time.monotonic() + 30
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


class Client(httpx.Client):
    def __init__(self, link):
        self.link = link
        self.origin, _, self.token = link.partition("/#token=")
        headers = {"Authorization": f"Bearer {self.token}"}
        # The server speaks plain HTTP, and loading the CA certificates would take longer than many of the tests.
        super().__init__(base_url=f"{self.origin}/api", headers=headers, trust_env=False, timeout=30, verify=False)

    def start(self, file="flow.yaml", **body):
        response = self.post("/runs", json={"file": file, **body})
        assert response.status_code == 201, response.text
        return response.json()["run"]

    def when(self, run, status):
        return eventually(lambda: (seen := self.get(f"/runs/{run}").json())["status"] == status and seen)

    def decide(self, id, decision="approved", **body):
        return self.post(f"/pending/{id}", json={"decision": decision, **body})


class _QuickAsyncio:
    """Replaces `asyncio` inside uvicorn's server, which sleeps for up to 0.2 s when it shuts down."""

    def __getattr__(self, name):
        return getattr(asyncio, name)

    def sleep(self, seconds):
        return asyncio.sleep(seconds / 10)


@contextmanager
def served(folder):
    notices = []
    server = WebServer(folder, 0, notices.append)
    loop = asyncio.new_event_loop()
    task = loop.create_task(server.serve())

    def serve():
        with suppress(asyncio.CancelledError), patch.object(uvicorn.server, "asyncio", _QuickAsyncio()):
            loop.run_until_complete(task)
        loop.close()

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        with Client(server.link) as client:
            client.get("/workflows")
            yield client
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
    assert not any("Traceback" in notice for notice in notices), notices
