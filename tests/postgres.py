"""A real PostgreSQL on the loopback address. The fixture `postgres` gives its URL."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

PASSWORD = "tiger-lily"


def binaries():
    on_path = shutil.which("initdb")
    found = [Path(on_path).resolve()] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return found[-1].parent if found else None


def account():
    """PostgreSQL refuses to run as root."""
    import pwd

    if os.geteuid() != 0:
        return {}
    users = {user.pw_name: user for user in pwd.getpwall()}
    user = users.get("postgres") or users["nobody"]
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Postgres:
    def __init__(self, folder, *, durable):
        self.folder, self.port, self.durable = folder, free_port(), durable
        self.url = f"postgresql://runner:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        Path(folder, "password").write_text(PASSWORD)
        for path in (folder, Path(folder, "password")) if (owner := account()) else ():
            os.chown(path, owner["user"], owner["group"])
        self._run("initdb", "-Urunner", "--pwfile=password", "--auth=scram-sha-256", "-EUTF8", "--no-locale", "-N")

    def _run(self, program, *words):
        command = [binaries() / program, "-D", "data", *words]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, **account())
        assert done.returncode == 0, done.stderr.decode()

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c timezone=UTC"
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", f"{options} -c fsync={self.durable}")

    def stop(self):
        """As a crash would."""
        self._run("pg_ctl", "stop", "-m", "immediate")

    def new_database(self):
        with psycopg.connect(self.url, autocommit=True) as db:
            db.execute(f"create database {(name := f'journal_{uuid.uuid4().hex}')}")
        return self.url.removesuffix("postgres") + name


@contextmanager
def running_postgres(*, durable=False):
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:  # pytest's own folders are closed to other users
        server = Postgres(folder, durable=durable)
        server.start()
        try:
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres_server():
    if not binaries():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    with running_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def postgres(postgres_server):
    return postgres_server.url
