from pathlib import Path

import click

from runner.cli import approval_support
from runner.cli.run_support import Display, display_options
from runner.errors import InvalidError
from runner.journal.events import ABSENT
from runner.json_data import from_json
from runner.runtime.decisions import TypedText


@click.command()
@click.argument("id")
@click.option("--args", metavar="JSON", help="Replace the call's arguments.")
@click.option("--value", metavar="VALUE", help="Answer a question, or give the result of a write that did happen.")
@approval_support.note
@approval_support.no_resume
@display_options
def command(
    id: str,
    args: str | None,
    value: str | None,
    note: str | None,
    no_resume: bool,
    as_json: bool,
    quiet: bool,
    log: Path | None,
) -> int:
    """For a write in doubt, a plain yes makes the call again."""
    try:
        edited = None if args is None else from_json(args)
    except ValueError as error:
        raise InvalidError(f"""`--args` is not valid JSON ({error}); write it as in '{{"amount": 20}}'""") from None
    if args is not None and edited is None:
        raise InvalidError("`--args` has to be a JSON object, not null")
    answer = {"args": edited, "value": ABSENT if value is None else TypedText(value), "note": note}
    return approval_support.decide_and_go_on(
        id, "approved", Display(as_json, quiet, log), resumes=not no_resume, **answer
    )
