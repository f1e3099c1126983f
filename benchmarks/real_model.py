"""Run the bundled patterns on a real model, streamed and not, and check that requests and replies are handled.

A weak answer is no failure. The check fails if the server rejects a request, or if a streamed reply is not what the
journal records. Read the transcripts with `RUNNER_HOME=.bench/real-model runner show RUN`.
"""

import argparse
import asyncio
import os
import sys
from collections import defaultdict
from pathlib import Path

from runner.errors import InvalidError
from runner.journal.events import Event, ModelCalled, ModelFailed, ModelReplied
from runner.language import loader
from runner.runtime.lifecycle import start_run
from runner.runtime.runtime import Callbacks

ROOT = Path(__file__).parents[1]
PATTERNS = {file.parent.name: file for file in sorted(ROOT.glob("workflows/*/workflow.yaml"))}
MODES = ("plain", "streamed")


class Observer:
    """Collects what went wrong in one run."""

    def __init__(self, *, is_streamed: bool) -> None:
        self.is_streamed = is_streamed
        self.problems: list[str] = []
        self.normalized = 0
        self.sent_back = 0
        self._streamed_text: defaultdict[str, str] = defaultdict(str)

    def on_token(self, path: str, text: str) -> None:
        self._streamed_text[path] += text

    def on_event(self, event: Event) -> None:
        if isinstance(event, ModelCalled):
            self._streamed_text[event.path] = ""
        elif isinstance(event, ModelFailed) and event.output_tokens is None:
            if "answered 503" not in event.error:  # The server is still loading its model.
                self.problems.append(f"{event.path}: {event.error}")
        elif isinstance(event, ModelFailed):
            self.sent_back += 1
        elif isinstance(event, ModelReplied):
            self.normalized += event.original is not None
            written = event.original["content"] if event.original else event.reply
            if self.is_streamed and self._streamed_text[event.path] != written:
                self.problems.append(f"{event.path}: the streamed text differs from the recorded reply")


async def check_run(name: str, mode: str, arguments: argparse.Namespace) -> bool:
    """Run one pattern, print its row, and return whether it passed."""
    observer = Observer(is_streamed=mode == "streamed")
    callbacks = Callbacks(listeners=[observer.on_event], on_token=observer.on_token if observer.is_streamed else None)
    budget: dict[str, float | str] = {"time": "2h"}  # The patterns' own limits assume a fast server.
    if arguments.max_calls:
        budget["model_calls"] = arguments.max_calls
    result = await start_run(loader.load(PATTERNS[name]), None, callbacks, model=arguments.model, budget=budget)
    cells = [name, mode, result.run, result.status, result.usage.model_calls, observer.normalized, observer.sent_back]
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    for problem in observer.problems:
        print(f"{name}: {problem}", file=sys.stderr)
    return not observer.problems


async def check_pattern(name: str, arguments: argparse.Namespace, slots: asyncio.Semaphore) -> bool:
    """Run the modes one after the other, so that the second can use the server's prompt cache."""
    async with slots:
        passed = [await check_run(name, mode, arguments) for mode in arguments.modes]
    return all(passed)


async def check_all(arguments: argparse.Namespace) -> bool:
    print("| Pattern | Mode | Run | Status | Replies | Normalized | Sent back |\n|---|---|---|---|---|---|---|")
    slots = asyncio.Semaphore(arguments.parallel)
    checks = [check_pattern(name, arguments, slots) for name in arguments.only]
    return all(await asyncio.gather(*checks))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.real_model", description=__doc__)
    parser.add_argument("--model", required=True, help="such as openai/NAME, with OPENAI_BASE_URL set")
    parser.add_argument("--only", nargs="+", choices=PATTERNS, default=list(PATTERNS), metavar="PATTERN")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--parallel", type=int, default=4, metavar="N", help="patterns at a time (default: 4)")
    parser.add_argument("--max-calls", type=int, metavar="N", help="stop each run after N replies")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    os.environ["RUNNER_HOME"] = str(ROOT / ".bench" / "real-model")
    try:
        return 0 if asyncio.run(check_all(arguments)) else 1
    except InvalidError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
