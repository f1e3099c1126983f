from pathlib import Path

import click

from runner.cli import approval_support
from runner.cli.run_support import Display, display_options


@click.command()
@click.argument("id")
@approval_support.note
@approval_support.no_resume
@display_options
def command(id: str, note: str | None, no_resume: bool, as_json: bool, quiet: bool, log: Path | None) -> int:
    """A write in doubt then counts as failed."""
    return approval_support.decide_and_go_on(
        id, "denied", Display(as_json, quiet, log), resumes=not no_resume, note=note
    )
