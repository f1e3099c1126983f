from pathlib import Path
from typing import Any

import click

from runner.cli.options import control_options, display_options
from runner.cli.run_support import DisplayOptions, resume_and_report


@click.command()
@click.argument("run")
@control_options
@click.option("--cluster/--no-cluster", default=None, help="Move the run to the cluster, or to this process.")
@display_options
def command(run: str, as_json: bool, quiet: bool, log_file: Path | None, **overrides: Any) -> int:
    """RUN is a run id, a unique prefix of one, or `last`. The run keeps its options unless you override them."""
    return resume_and_report(run, DisplayOptions(as_json, quiet, log_file), **overrides)
