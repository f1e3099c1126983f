import sys
from pathlib import Path
from typing import Any

import click

from runner.cli.output import tell
from runner.cli.run_support import Display, control_options, display_options, drive, mock_option, on_cluster, pairs
from runner.language.checks.safety import NO_BUDGET
from runner.language.loader import load
from runner.runtime.inputs import collect_inputs
from runner.runtime.lifecycle import start_run


@click.command()
@click.argument("file", type=Path)
@click.option(
    "--input",
    "-i",
    "typed",
    multiple=True,
    metavar="NAME=VALUE",
    help="Give an input. NAME=@FILE reads a file, and NAME=@- standard input.",
)
@click.option("--inputs", "inputs_file", type=Path, metavar="FILE", help="Read the inputs from JSON or YAML.")
@control_options
@click.option("--thread", metavar="ID", help="Go on from the histories of this thread's last finished run.")
@mock_option
@click.option("--reuse", metavar="RUN", help="Take the replies and read results of RUN that still match.")
@on_cluster
@display_options
def command(
    file: Path, typed: list[str], inputs_file: Path | None, as_json: bool, quiet: bool, log: Path | None, **options: Any
) -> int:
    """The result goes to standard output, and all else to standard error."""
    loaded = load(file)
    for warning in () if quiet else loaded.warnings:
        if not (warning.message == NO_BUDGET and (options["budget"] or options["mock"])):
            tell(f"{warning.location}: warning: {warning.message}")
    inputs = collect_inputs(
        loaded.workflow, pairs(typed, "-i topic=rain"), inputs_file, lambda: sys.stdin.buffer.read()
    )
    return drive(lambda observers: start_run(loaded, inputs, observers, **options), Display(as_json, quiet, log))
