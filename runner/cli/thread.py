import click

from runner.cli.output import json_option, print_json, print_stderr, print_table, print_text
from runner.json_data import Json
from runner.report.formatting import escape_control_characters, one_line
from runner.runtime.queries import list_threads

_TIME_LENGTH = len("2000-01-01T00:00:00")


@click.command()
@click.argument("id", required=False)
@json_option
def command(id: str | None, as_json: bool) -> None:
    threads = list_threads(id)
    if as_json:
        print_json(threads)
    elif not threads:
        print_stderr("No threads yet. Start one with `runner run FILE --thread ID`.")
    elif id is None:
        print_table(["THREAD", "WORKFLOW", "LAST RUN", "UPDATED"], map(_format_row, threads))
    else:
        for thread in threads:
            _print_histories(thread)


def _format_row(thread: Json) -> list[str]:
    updated = thread["updated"][:_TIME_LENGTH] + "Z"
    return [one_line(thread["thread"]), one_line(thread["workflow"]), thread["run"], updated]


def _print_histories(thread: Json) -> None:
    for name, messages in thread["histories"].items():
        print_text(f"== {one_line(thread['workflow'])}, history {one_line(name)}")
        for message in messages:
            print_text(_format_message(message))


def _format_message(message: Json) -> str:
    text = f"{message['role']}: {message['content'].strip()}"
    for call in message.get("calls", ()):
        text += f" [calls {call['name']} {call['arguments']}]"
    return escape_control_characters(text).replace("\n", "\n  ")
