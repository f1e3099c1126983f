import click

from runner.api.history import prune
from runner.cli.streams import as_json, print_data, print_text
from runner.errors import InvalidError
from runner.language.fields import seconds_of
from runner.report.words import counted


@click.command()
@click.option("--older-than", default="30d", show_default=True, metavar="DURATION", help="Since the last activity.")
@click.option("--unfinished", is_flag=True, help="Also paused, interrupted and budget-stopped runs.")
@click.option("--dry-run", is_flag=True, help="Only say what would be deleted.")
@as_json
def command(older_than: str, unfinished: bool, dry_run: bool, as_json: bool) -> None:
    """Live runs are kept, and so is a thread for as long as any of its later runs is."""
    try:
        seconds = seconds_of(older_than)
    except ValueError as error:
        raise InvalidError(f"`--older-than`: {error}") from None
    runs = prune(seconds, unfinished=unfinished, dry_run=dry_run)
    if as_json:
        print_data({"runs": runs, "deleted": not dry_run})
    else:
        print_text(f"{'Would delete' if dry_run else 'Deleted'} {counted(len(runs), 'run')} older than {older_than}.")
