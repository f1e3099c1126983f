import click

from runner.cli.output import print_stderr
from runner.cli.output_capture import capture_output, print_captured
from runner.cli.signals import run_until_signal
from runner.cluster import check_cluster
from runner.errors import InvalidError
from runner.language.fields import parse_duration


@click.command()
@click.option(
    "--slots", type=click.IntRange(1, 10_000), default=16, show_default=True, help="How many runs execute in parallel."
)
@click.option(
    "--grace",
    default="25s",
    show_default=True,
    metavar="DURATION",
    help="How long to wait for calls in progress when shutting down.",
)
def command(slots: int, grace: str) -> None:
    """Requires RUNNER_JOURNAL and Temporal. On SIGTERM, it starts no new calls and returns its runs to the queue."""
    check_cluster()
    from runner.runtime.cluster_worker import run_worker

    try:
        grace_seconds = parse_duration(grace)
    except ValueError as error:
        raise InvalidError(f"`--grace`: {error}") from error
    with capture_output():
        run_until_signal(run_worker(print_captured, slots=slots, grace=grace_seconds))
    print_stderr("The worker has stopped.")
