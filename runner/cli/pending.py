from dataclasses import asdict

import click

from runner.cli.output import as_json, print_masked, print_text, tell
from runner.report.pending_items import commands_for, describe, unsettled
from runner.runtime.decisions import pending
from runner.runtime.queries import interrupted_runs, unresolved_writes


@click.command()
@as_json
def command(as_json: bool) -> None:
    items = [asdict(item) for item in pending()]
    if as_json:
        print_masked(items)
    elif items:
        print_text(
            "\n\n".join("\n".join([*describe(item), "Answer with one of:", *commands_for(item)]) for item in items)
        )
    else:
        tell("Nothing waits.")
    for run in interrupted_runs():
        for write in unresolved_writes(run):
            tell(f"{unsettled(write.to_json())} To settle it: runner resume {run}")
