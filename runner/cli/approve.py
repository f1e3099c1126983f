from pathlib import Path

import click

from runner.cli.approval_support import decide_and_resume, no_resume_option, note_option
from runner.cli.options import display_options
from runner.cli.run_support import DisplayOptions
from runner.errors import InvalidError
from runner.journal.events import ABSENT
from runner.json_data import Json, from_json
from runner.runtime.decisions import TypedText


@click.command()
@click.argument("id")
@click.option("--args", metavar="JSON", help="Replace the tool call's arguments.")
@click.option("--value", metavar="VALUE", help="Answer a question, or give the result of a write that did happen.")
@note_option
@no_resume_option
@display_options
def command(
    id: str,
    args: str | None,
    value: str | None,
    note: str | None,
    no_resume: bool,
    as_json: bool,
    quiet: bool,
    log_file: Path | None,
) -> int:
    """`runner pending` lists the ids. If a write is in doubt, approving it without --value calls the tool again."""
    edited_args = None if args is None else _parse_args(args)
    answer = ABSENT if value is None else TypedText(value)
    display = DisplayOptions(as_json, quiet, log_file)
    return decide_and_resume(id, "approved", display, resume=not no_resume, note=note, args=edited_args, value=answer)


def _parse_args(text: str) -> Json:
    try:
        args = from_json(text)
    except ValueError as error:
        raise InvalidError(f"""`--args` is not valid JSON ({error}); write it as in '{{"amount": 20}}'""") from error
    if args is None:
        raise InvalidError("`--args` must be a JSON object, not null")
    return args
