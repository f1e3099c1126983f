"""A cluster on this machine: Temporal, PostgreSQL and workers, all on the loopback address.

`python -m tests.cluster.servers` runs one until Ctrl-C, and keeps nothing.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.postgres import binaries, free_port, running_postgres

NEEDS = (
    "a cluster needs PostgreSQL's `initdb` and the `temporal` command on PATH; "
    "`micromamba install -c conda-forge postgresql temporalio-cli` brings both"
)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


class Temporal:
    def __init__(self, folder):
        self.file, self.port = Path(folder, "temporal.db"), free_port()
        self.address = f"127.0.0.1:{self.port}"

    def start(self):
        options = ["--headless", "--ip", "127.0.0.1", "--port", str(self.port), "--db-filename", self.file]
        options += ["--sqlite-pragma", "journal_mode=wal", "--sqlite-pragma", "synchronous=normal"]
        silent = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        self.process = subprocess.Popen(["temporal", "server", "start-dev", *options], **silent, start_new_session=True)
        wait_until(self._answers)

    def _answers(self):
        assert self.process.poll() is None, "Temporal did not start"
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return self.ask("operator", "namespace", "describe", "-n", "default").returncode == 0

    def ask(self, *words):
        return subprocess.run(["temporal", *words, "--address", self.address], capture_output=True, text=True)

    def stop(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def running_temporal():
    with tempfile.TemporaryDirectory(prefix="temporal-") as folder:
        server = Temporal(folder)
        server.start()
        try:
            yield server
        finally:
            server.stop()


class Workers(ExitStack):
    """Each starts in an empty folder, and unpacks into one that they share."""

    def __init__(self):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="workers-")))

    def start(self, *options, env=None, wait=True):
        home = Path(tempfile.mkdtemp(dir=self.folder))
        env = os.environ | {"TMPDIR": str(self.folder)} | (env or {})
        with (home / "log").open("w") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "runner", "worker", *options],
                cwd=home,
                env={name: value for name, value in env.items() if value is not None},
                stderr=log,
            )
        self.callback(process.wait)
        self.callback(process.kill)
        process.log = (home / "log").read_text
        if wait:
            wait_until(lambda: "serves the queue" in process.log() or process.poll() is not None)
            assert process.poll() is None, process.log()
        return process


def main():
    if not (binaries() and shutil.which("temporal")):
        sys.exit(NEEDS)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), running_postgres() as postgres, running_temporal() as temporal, Workers() as crew:
        settings = {"RUNNER_JOURNAL": postgres.url, "TEMPORAL_ADDRESS": temporal.address}
        for _ in range(2):
            print(crew.start(env=settings).log(), end="")
        print(f"\nIn another terminal:\n\n  export {' '.join(map('='.join, settings.items()))}")
        print("  .venv/bin/runner run workflows/reflection --cluster\n\nCtrl-C stops all, and deletes the journal.")
        sys.stdout.flush()
        signal.pause()


if __name__ == "__main__":
    main()
