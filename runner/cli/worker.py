import asyncio
import sys

import click

from runner.cli.output import tell
from runner.cli.output_capture import stray_output
from runner.cli.run_support import until_signal
from runner.cluster import check_cluster
from runner.errors import InvalidError
from runner.language.fields import seconds_of


@click.command()
@click.option("--slots", type=click.IntRange(1, 10_000), default=16, show_default=True, help="Runs at once.")
@click.option(
    "--grace", default="25s", show_default=True, metavar="DURATION", help="How long a drain waits for calls in flight."
)
def command(slots: int, grace: str) -> None:
    """It needs RUNNER_JOURNAL and Temporal. On SIGTERM it starts no more calls, and gives its runs back."""
    check_cluster()
    from runner.runtime.cluster_worker import run_worker as work

    try:
        seconds = seconds_of(grace)
    except ValueError as error:
        raise InvalidError(f"`--grace`: {error}") from None
    with stray_output():
        asyncio.run(until_signal(work(lambda line: print(line, file=sys.stderr), slots=slots, grace=seconds)))
    tell("The worker has stopped.")
