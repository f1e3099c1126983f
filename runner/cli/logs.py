import click

from runner.cli.output import as_json, print_masked, print_text
from runner.report.log_lines import log_line
from runner.runtime.queries import events


@click.command()
@click.argument("run")
@as_json
def command(run: str, as_json: bool) -> None:
    """RUN is an id, a unique start of one, or `last`. With --json, one object a line."""
    for event in events(run):
        print_masked(event, indent=None) if as_json else print_text(log_line(event))
