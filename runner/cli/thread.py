import click

from runner.cli.output import as_json, print_data, print_table, print_text, tell
from runner.report.formatting import one_line, printable
from runner.runtime.queries import list_threads as threads


@click.command()
@click.argument("id", required=False)
@as_json
def command(id: str | None, as_json: bool) -> None:
    found = threads(id)
    if as_json:
        print_data(found)
    elif not found:
        tell("No threads yet. Start one with `runner run FILE --thread ID`.")
    elif id is None:
        rows = ([one_line(t["thread"]), one_line(t["workflow"]), t["run"], t["updated"][:19] + "Z"] for t in found)
        print_table(["THREAD", "WORKFLOW", "LAST RUN", "UPDATED"], rows)
    for entry in () if as_json else found:
        for name, messages in entry.get("histories", {}).items():
            print_text(f"== {one_line(entry['workflow'])}, history {one_line(name)}")
            for message in messages:
                calls = "".join(f" [calls {call['name']} {call['arguments']}]" for call in message.get("calls", ()))
                print_text(printable(f"{message['role']}: {message['content'].strip()}{calls}").replace("\n", "\n  "))
