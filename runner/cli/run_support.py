"""What `run`, `resume`, `approve` and `deny` share: their options, the progress display, signals and the ending."""

import asyncio
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import click

from runner.cli import output
from runner.cli.output import ERR, print_data, print_error, print_masked, print_text, tell
from runner.cli.output_capture import stray_output
from runner.errors import InvalidError, JournalError
from runner.journal.events import EventJson as Event
from runner.journal.writer import Listener
from runner.models.endpoints import EVERY_ALIAS
from runner.report.formatting import spend
from runner.report.pending_items import commands_for, describe, unsettled
from runner.report.progress import Progress
from runner.runtime.lifecycle import resume_run
from runner.runtime.queries import events, failed_by_denial, get_run, unresolved_writes
from runner.runtime.results import Result
from runner.runtime.runtime import DETACHING, Callbacks
from runner.secrets import SECRETS

EXIT_CODES = {"done": 0, "failed": 1, "invalid": 2, "paused": 3, "limit": 4, "interrupted": 130}

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Display:
    as_json: bool
    quiet: bool
    log: Path | None


def display_options(command: F) -> F:
    log = click.option("--log", type=Path, metavar="FILE", help="Append the events to FILE as JSON Lines, live.")
    quiet = click.option("--quiet", "-q", is_flag=True, help="Show no progress.")
    return log(output.as_json(quiet(command)))


def control_options(command: F) -> F:
    model = click.option("--model", multiple=True, metavar="[ALIAS=]NAME", callback=_models, help="Use this model.")
    budget = click.option(
        "--budget",
        multiple=True,
        metavar="KEY=VALUE",
        callback=lambda ctx, param, values: dict(pairs(values, "--budget usd=0.50")),
        help="Set a ceiling: usd, tokens, model_calls, tool_calls or time.",
    )
    approve = click.option("--approve", metavar="LEVEL", help="Say yes to tools up to this risk: write or destructive.")
    return model(budget(approve(command)))


mock_option = click.option("--mock", is_flag=True, help="Make up replies and results, and call no model or tool.")
on_cluster = click.option("--cluster", is_flag=True, help="Have the cluster's workers do it.")


def pairs(values: Sequence[str], example: str) -> list[tuple[str, str]]:
    for value in values:
        if "=" not in value:
            raise InvalidError(f"`{value}` lacks an `=`; write it as in `{example}`")
    return [(name.strip(), text) for name, _, text in (value.partition("=") for value in values)]


def _models(ctx: click.Context, param: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    return dict(pairs([value if "=" in value else f"{EVERY_ALIAS}={value}" for value in values], ""))


def resume(run: str, display: Display, **changes: Any) -> int:
    return drive(lambda observers: resume_run(run, observers, **changes), display, resumes=run)


def drive(work: Callable[[Callbacks], Awaitable[Result]], display: Display, resumes: str | None = None) -> int:
    """Runs `work` with its progress shown, prints how it ended, and gives the exit code."""
    last: Event = {}
    progress, on_token, on_pause = Progress(ERR, quiet=display.quiet), None, None
    if ERR.isatty() and not display.quiet and os.environ.get("TERM") != "dumb":
        from runner.report.live import LiveTree

        progress = live = LiveTree(ERR, events(resumes) if resumes else ())
        on_token = live.on_token
    if ERR.isatty() and sys.stdin and sys.stdin.isatty():
        from runner.cli.approval_prompt import Asker

        on_pause = Asker(progress).ask
    with ExitStack() as stack:
        logs = stack.enter_context(logging_to(display.log, progress.say))
        stack.enter_context(progress.shown())
        relay = stack.enter_context(stray_output(progress.say))
        listeners = [last.update, relay.on_event, progress.on_event, *logs]
        observers = Callbacks(listeners, on_token, lambda notice: print(notice, file=sys.stderr), on_pause)
        result = asyncio.run(until_signal(work(observers)))
    result = result or (get_run(last["run"]).result if last else Result(None, "interrupted"))
    report(result, display, limit=last.get("key"))
    return EXIT_CODES.get(result.status, EXIT_CODES["interrupted"])  # a cluster may still have the run


@contextmanager
def logging_to(file: Path | None, warn: Callable[[str], None]) -> Iterator[list[Listener]]:
    if file is None:
        yield []
        return
    from runner.report.json_log import json_log

    with json_log(file, warn) as listener:
        yield [listener]


async def until_signal(work: Awaitable[T]) -> T | None:
    """None where a signal ended it."""
    task, loop = asyncio.ensure_future(work), asyncio.get_running_loop()

    signals = count()

    def interrupt(number: int, _: object) -> None:
        """Runs also while the loop is held up, as by a journal that does not answer."""
        if next(signals):  # asked twice: the journal copes with a kill
            os._exit(EXIT_CODES["interrupted"])
        if number == getattr(signal, "SIGHUP", None):
            DETACHING.set()
        if not loop.is_closed():
            loop.call_soon_threadsafe(task.cancel)

    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) is not signal.SIG_IGN:
            with suppress(NotImplementedError):
                loop.add_signal_handler(number, lambda: None)  # which wakes the loop, whichever thread gets the signal
            signal.signal(number, interrupt)
    with suppress(asyncio.CancelledError):
        return await task
    return None


def report(result: Result, display: Display, limit: str | None = None) -> None:
    if display.as_json:
        print_masked(result.to_dict() | {"output": SECRETS.redact(result.output)})
    elif result.status == "done" or result.output is not None:
        print_text(result.output) if isinstance(result.output, str) else print_data(result.output)
    if result.error:
        print_error(result.error) if result.status == "failed" else tell(f"stopped: {result.error}")
    for item in map(asdict, result.pending):
        tell("\n".join(["", *describe(item), "Answer with one of:", *commands_for(item), ""]))
    with suppress(JournalError):  # which the error above has reported
        for write in unresolved_writes(result.run) if result.run and result.usage.tool_calls else ():
            tell(unsettled(write.to_json()))
    if result.run and not (display.quiet and result.status == "done"):
        tell(f"{'mock ' * result.mock}run {result.run} {result.status}: {spend(asdict(result.usage))}")
    if result.run and result.status in ("failed", "limit", "interrupted"):
        tell(_way_on(result.run, result, limit))


def _way_on(run: str, result: Result, limit: str | None) -> str:
    if result.status != "failed":
        return f"Go on with: runner resume {run}" + f" --budget {limit or 'KEY'}=MORE" * (result.status == "limit")
    with suppress(JournalError):
        if failed_by_denial(run, str(result.error)):
            return (
                "The denial stays: a resume does not ask about the same thing again. Start a new run, "
                f"or edit the workflow and go on with: runner resume {run}"
            )
    return f"After a mend, go on with: runner resume {run}"
