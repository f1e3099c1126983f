from dataclasses import asdict

import click

from runner.cli.output import json_option, print_masked_json, print_stderr, print_text
from runner.report.pending_items import describe_item, describe_write_in_doubt, format_commands
from runner.runtime.decisions import decided_runs, pending
from runner.runtime.queries import interrupted_runs, unresolved_writes


@click.command()
@json_option
def command(as_json: bool) -> None:
    items = pending()
    if as_json:
        print_masked_json([asdict(item) for item in items])
    elif items:
        paragraphs = [
            "\n".join([*describe_item(item), "Answer with one of:", *format_commands(item)]) for item in items
        ]
        print_text("\n\n".join(paragraphs))
    else:
        print_stderr("Nothing is pending.")
    for run in decided_runs():
        print_stderr(f"Run {run} has a decision that it has not acted on. Continue with: runner resume {run}")
    for run in interrupted_runs():
        for write in unresolved_writes(run):
            print_stderr(f"{describe_write_in_doubt(write)} To resolve it: runner resume {run}")
