"""The diagnostic log, as an application that uses the runner as a library sees it."""

import logging
import subprocess
import sys

import pytest
import structlog

import runner
from tests.control.shop import flow, tool
from tests.project import KEY


@pytest.fixture
def records(caplog):
    caplog.set_level(logging.DEBUG, logger="runner")
    return lambda event: [r.fields for r in caplog.records if getattr(r, "fields", {}).get("event") == event]


def test_records_reach_the_standard_logger_with_their_context(project, model, records, caplog):
    model.says("Hello.")
    result = project.run({"nodes": {"greet": {"prompt": "Hi."}}})
    (request,) = records("model request")
    assert request.items() >= {"run": result.run, "node": "greet", "path": "greet", "attempt": 1}.items()
    assert f"model request run='{result.run}' node='greet'" in caplog.text


def test_a_resume_logs_what_it_replays(project, model, records):
    model.says("Hello.")
    paused = project.run({"nodes": {"greet": {"prompt": "Hi."}, "gate": {"ask": "Send it?"}}})
    runner.resume(runner.approve(paused.pending[0].id))
    assert [record["node"] for record in records("model reply replayed")] == ["greet"]


def test_a_failure_is_logged_with_its_cause_and_without_secrets(project, records, caplog):
    project.write("leak.py", 'import os\ndef leak():\n    raise OSError("bad key " + os.environ["OPENAI_API_KEY"])\n')
    project.run(
        flow({"a": {"tool": "leak"}}, {"leak": tool("leak", "read", python="./leak.py:leak", retry={"attempts": 1})})
    )
    (failure,) = records("tool failed")
    assert 'leak.py", line 3' in failure["exception"]
    assert "OSError: bad key [secret:OPENAI_API_KEY]" in failure["exception"]
    assert KEY not in caplog.text


def test_the_applications_logging_setup_is_left_alone(project, records):
    def setup():
        loggers = [logging.getLogger(), logging.getLogger("runner")]
        return [
            (list(logger.handlers), logger.level, logger.propagate) for logger in loggers
        ], structlog.is_configured()

    before = setup()
    bound = []
    project.run(
        {"nodes": {"a": {"value": 1}}}, on_event=lambda _: bound.append(structlog.contextvars.get_contextvars())
    )
    assert (setup(), any(bound), len(records("run finished"))) == (before, False, 1)


def test_a_library_call_prints_nothing_and_does_not_import_structlog(project):
    project.write("flow.yaml", {"nodes": {"a": {"fail": "no"}}})
    program = "import sys, runner; print(runner.run('flow.yaml').status, 'structlog' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("failed False\n", "")
