from pathlib import Path
from typing import Any

import click

from runner.cli.options import (
    cluster_option,
    control_options,
    display_options,
    input_option,
    inputs_file_option,
    mock_option,
    parse_pairs,
    read_stdin,
)
from runner.cli.run_support import DisplayOptions, execute_and_report, print_warnings
from runner.language.loader import load
from runner.runtime.inputs import collect_inputs
from runner.runtime.lifecycle import start_run


@click.command()
@click.argument("file", type=Path)
@input_option("Set an input. NAME=@FILE reads it from a file, and NAME=@- from standard input.")
@inputs_file_option
@control_options
@click.option("--thread", metavar="ID", help="Continue from the histories of this thread's last finished run.")
@mock_option
@click.option("--reuse", metavar="RUN", help="Reuse RUN's model replies and read-only tool results that still match.")
@cluster_option
@display_options
def command(
    file: Path,
    input_options: list[str],
    inputs_file: Path | None,
    as_json: bool,
    quiet: bool,
    log_file: Path | None,
    **options: Any,
) -> int:
    """The result is printed to standard output, and everything else to standard error."""
    loaded = load(file)
    if not quiet:
        print_warnings(loaded, needs_budget=not options["budget"] and not options["mock"])
    inputs = collect_inputs(loaded.workflow, parse_pairs(input_options, "-i topic=rain"), inputs_file, read_stdin)
    display = DisplayOptions(as_json, quiet, log_file)
    return execute_and_report(lambda callbacks: start_run(loaded, inputs, callbacks, **options), display)
