from contextlib import suppress

import click

from runner.cli.output import as_json, print_data, print_text
from runner.errors import InvalidError
from runner.language.fields import seconds_of
from runner.report.formatting import counted
from runner.runtime.pruning import prune


@click.command()
@click.option(
    "--older-than", default="30d", show_default=True, metavar="DURATION", help="Since the last activity; in d, h or s."
)
@click.option("--unfinished", is_flag=True, help="Also paused, interrupted and budget-stopped runs.")
@click.option("--dry-run", is_flag=True, help="Only say what would be deleted.")
@as_json
def command(older_than: str, unfinished: bool, dry_run: bool, as_json: bool) -> None:
    """Live runs are kept, and so is a thread for as long as any of its later runs is."""
    runs = prune(_seconds(older_than), unfinished=unfinished, dry_run=dry_run)
    if as_json:
        print_data({"runs": runs, "dry_run": dry_run})
    else:
        print_text(f"{'Would delete' if dry_run else 'Deleted'} {counted(len(runs), 'run')} older than {older_than}.")


def _seconds(age: str) -> float:
    """A bare `30` may be meant as days and `6m` as months, and what is deleted is gone."""
    if age.endswith(("d", "h", "s")):
        with suppress(ValueError):
            return seconds_of(age)
    raise InvalidError(f"`--older-than` takes days, hours or seconds, such as `30d`, `12h` or `0s`, not `{age}`")
