from pathlib import Path

import click

from runner.cli.approval_support import decide_and_resume, no_resume_option, note_option
from runner.cli.options import display_options
from runner.cli.run_support import DisplayOptions


@click.command()
@click.argument("id")
@note_option
@no_resume_option
@display_options
def command(id: str, note: str | None, no_resume: bool, as_json: bool, quiet: bool, log_file: Path | None) -> int:
    """`runner pending` lists the ids. If a write is in doubt, denying it counts it as failed."""
    display = DisplayOptions(as_json, quiet, log_file)
    return decide_and_resume(id, "denied", display, resume=not no_resume, note=note)
