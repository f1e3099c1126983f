import signal
import socket
import sys

import pytest

from tests.cli.command import cli
from tests.control.shop import flow
from tests.web.served import Client, eventually


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_it_prints_its_link_and_interrupts_its_runs_when_it_is_stopped(project, ending):
    project.write("flow.yaml", flow({"a": {"tool": "look", "args": {"item": "x", "seconds": 60}}}))
    process = project.start("ui", "--port", "0")
    with Client(process.stdout.readline().decode().strip()) as api:
        assert api.origin.startswith("http://127.0.0.1:")
        run = api.start()
        eventually(lambda: project.effects)
        process.send_signal(ending)
        finished = project.finish(process)
    assert finished.code == 0 and f"runner resume {run}" in finished.err
    assert [event["status"] for event in project.events("run.finished")] == ["interrupted"]


def test_a_startup_error_names_its_cause_and_fix(project, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = cli("ui", "--port", taken.getsockname()[1])
    assert busy.code == 2 and "--port" in busy.err
    assert "is not a folder" in cli("ui", "shop.py").err
    monkeypatch.setitem(sys.modules, "fastapi", None)
    assert "[ui]" in cli("ui").err
