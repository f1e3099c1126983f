"""A user's folder, and a model on a real server whose words are scripted."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import runner
from runner.runtime.queries import events
from tests.models.providers import Answer, openai

KEY = "sk-test-7d41c09be2"
ROOT = Path(__file__).parents[1]

SHOP = '''
import time
from pathlib import Path


def _did(what):
    with open(Path(__file__).parent / "effects.txt", "a", encoding="utf-8") as file:
        print(what, file=file)


def look(item: str, seconds: float = 0) -> str:
    """Look an item up."""
    _did(f"look {item}")
    time.sleep(seconds)
    return f"found {item}"


def pay(to: str, amount: int = 1, seconds: float = 0) -> str:
    """Pay somebody."""
    _did(f"pay {to} {amount}")
    time.sleep(seconds)
    return f"paid {to} {amount}"


def crash(to: str, amount: int = 1, seconds: float = 0) -> str:
    """Never works."""
    _did(f"crash {to}")
    raise RuntimeError("the till is broken")
'''


def calls(*made, text=""):
    """A reply with tool calls, each a name and its arguments."""
    return openai(text, made)


def said(body):
    return body["messages"][-1]["content"]


def observed(body):
    return [message["content"] for message in body["messages"] if message["role"] == "tool"]


class ChatModel:
    """A reply is text, data to send as JSON, or an answer of `tests.models.providers`. Each costs 30 + 7 tokens."""

    def __init__(self, server):
        self.server, self.url = server, f"{server.url}/v1"
        self.lock = threading.Lock()
        self.at_once = self.most_at_once = 0
        self.says()

    @property
    def requests(self):
        return [seen.body for seen in self.server.seen]

    def says(self, *replies):
        left = iter(replies)
        self.answers(lambda body: next(left, Answer([b'{"error": {"message": "no reply is left"}}'], 400)))

    def answers(self, function, delay=lambda body: 0):
        def answer(seen):
            with self.lock:
                reply, seconds = function(seen.body), delay(seen.body)
                self.at_once += 1
                self.most_at_once = max(self.most_at_once, self.at_once)
            time.sleep(seconds)
            with self.lock:
                self.at_once -= 1
            if not callable(reply) and not isinstance(reply, Answer):
                reply = openai(reply if isinstance(reply, str) else json.dumps(reply))
            return reply(seen) if callable(reply) else reply

        self.server.script(answer)


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Project:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        self.write("shop.py", SHOP)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            if process.poll() is None:
                process.kill()
            process.communicate()

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = textwrap.dedent(content).lstrip("\n") if isinstance(content, str) else json.dumps(content, indent=1)
        path.write_text(text, encoding="utf-8")
        return path

    def run(self, workflow, inputs=None, **options):
        """Through the Python API, with `workflow` saved as flow.yaml."""
        return runner.run(self.write("flow.yaml", workflow), inputs, **options)

    def output(self, workflow, inputs=None, **options):
        result = self.run(workflow, inputs, **options)
        assert result.status == "done", result
        return result.output

    @property
    def effects(self):
        path = self.folder / "effects.txt"
        return path.read_text(encoding="utf-8").splitlines() if path.exists() else []

    def events(self, kind=None, run="last"):
        return [event for event in events(run) if kind in (None, event["event"])]

    def start(self, *words, env=None, **streams):
        """The command, in a process of its own."""
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "runner", *map(str, words)],
            cwd=self.folder,
            env=os.environ | (env or {}),
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **{"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams,
        )
        self.processes.append(process)
        return process

    def finish(self, process, stdin=b""):
        out, err = process.communicate(stdin, timeout=90)
        assert b"Traceback" not in err, err.decode()
        return Finished(process.returncode, out.decode(), err.decode())

    def cli(self, *words, stdin=b"", env=None):
        return self.finish(self.start(*words, env=env), stdin)
