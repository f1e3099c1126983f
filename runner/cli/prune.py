from contextlib import suppress

import click

from runner.cli.output import json_option, print_json, print_text
from runner.errors import InvalidError
from runner.language.fields import parse_duration
from runner.report.formatting import format_count
from runner.runtime.pruning import prune


@click.command()
@click.option(
    "--older-than",
    default="30d",
    show_default=True,
    metavar="DURATION",
    help="The time since a run's last activity, in days (d), hours (h) or seconds (s).",
)
@click.option("--unfinished", is_flag=True, help="Also delete runs that paused, were interrupted or reached a budget.")
@click.option("--dry-run", is_flag=True, help="Show what would be deleted, without deleting it.")
@json_option
def command(older_than: str, unfinished: bool, dry_run: bool, as_json: bool) -> None:
    """Active runs are kept. A run in a thread is kept as long as a later run of that thread is."""
    runs = prune(_parse_age(older_than), unfinished=unfinished, dry_run=dry_run)
    if as_json:
        print_json({"runs": runs, "dry_run": dry_run})
    else:
        verb = "Would delete" if dry_run else "Deleted"
        print_text(f"{verb} {format_count(len(runs), 'run')} older than {older_than}.")


def _parse_age(age: str) -> float:
    """Return the age in seconds. Reject `30` and `6m`, which may mean days and months: a deletion is permanent."""
    if age.endswith(("d", "h", "s")):
        with suppress(ValueError):
            return parse_duration(age)
    raise InvalidError(f"`--older-than` takes days, hours or seconds, such as `30d`, `12h` or `0s`, not `{age}`")
