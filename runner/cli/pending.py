from dataclasses import asdict

import click

from runner.api.decisions import pending
from runner.cli.streams import as_json, print_data, print_text, tell
from runner.report.waiting import commands_for, describe


@click.command()
@as_json
def command(as_json: bool) -> None:
    items = [asdict(item) for item in pending()]
    if as_json:
        print_data(items)
    elif items:
        print_text(
            "\n\n".join("\n".join([*describe(item), "Answer with one of:", *commands_for(item)]) for item in items)
        )
    else:
        tell("Nothing waits.")
