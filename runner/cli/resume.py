from pathlib import Path
from typing import Any

import click

from runner.cli.run_support import Display, control_options, display_options, resume


@click.command()
@click.argument("run")
@control_options
@click.option("--cluster/--no-cluster", default=None, help="Move the run to the cluster, or to this process.")
@display_options
def command(run: str, as_json: bool, quiet: bool, log: Path | None, **changes: Any) -> int:
    """RUN is an id, a unique start of one, or `last`. Options that are not given stay as the run had them."""
    return resume(run, Display(as_json, quiet, log), **changes)
