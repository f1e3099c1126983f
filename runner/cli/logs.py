import click

from runner.cli.output import json_option, print_masked_json, print_text
from runner.report.log_lines import format_log_line
from runner.runtime.queries import events, run_events


@click.command()
@click.argument("run")
@json_option
def command(run: str, as_json: bool) -> None:
    """RUN is a run id, a unique prefix of one, or `last`. With --json, each line is one JSON object."""
    if as_json:
        for stored_event in events(run):
            print_masked_json(stored_event, indent=None)
    else:
        for event in run_events(run):
            print_text(format_log_line(event))
