import click

from runner.api.history import events
from runner.cli.streams import as_json, print_masked, print_text
from runner.report.lines import log_line


@click.command()
@click.argument("run")
@as_json
def command(run: str, as_json: bool) -> None:
    """RUN is an id, a unique start of one, or `last`. With --json, one object a line."""
    for event in events(run):
        print_masked(event, indent=None) if as_json else print_text(log_line(event))
