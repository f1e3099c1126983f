from dataclasses import asdict

import click

from runner.cli.output import OUT, json_option, print_masked_json, print_text
from runner.journal.events import Event, NodeFinished, NodeStarted, RunStarted
from runner.json_data import Json, to_text
from runner.report.formatting import escape_control_characters, format_usage, one_line
from runner.report.pending_items import describe_write_in_doubt, format_commands
from runner.runtime.queries import RunSummary, events, get_run, run_events, unresolved_writes

_MAX_INPUT_WIDTH = 200


@click.command()
@click.argument("run")
@json_option
def command(run: str, as_json: bool) -> None:
    """RUN is a run id, a unique prefix of one, or `last`."""
    summary = get_run(run)
    run_id = str(summary.result.run)
    if as_json:
        print_masked_json(_to_json(run_id, summary))
    else:
        _print_run(run_id, summary)


def _to_json(run: str, summary: RunSummary) -> Json:
    stored = list(events(run))
    node_events = [event for event in stored if event["event"] in (NodeStarted.name, NodeFinished.name)]
    latest_by_path = {event["path"]: event for event in node_events}
    calls = [event for event in stored if "tool" in event]
    return summary.to_json() | {"inputs": stored[0]["inputs"], "nodes": list(latest_by_path.values()), "calls": calls}


def _print_run(run: str, summary: RunSummary) -> None:
    result = summary.result
    recorded = list(run_events(run))
    label = "mock run" if result.mock else "run"
    print_text(f"{label} {run} of {one_line(summary.workflow)}: {result.status}")
    print_text(format_usage(asdict(result.usage)))
    start = recorded[0]
    if isinstance(start, RunStarted):
        for name, value in start.inputs.items():
            print_text(f"input {name}: {one_line(value, _MAX_INPUT_WIDTH)}")
    print_text("")
    _print_tree(recorded, is_running=result.status == "running")
    if result.error is not None:
        print_text(f"\nerror:\n{escape_control_characters(result.error)}")
    if result.output is not None:
        print_text(f"\noutput:\n{escape_control_characters(to_text(result.output))}")
    for write in unresolved_writes(run):
        print_text(f"\n{describe_write_in_doubt(write)}")
    for item in result.pending:
        print_text("\n".join([f"\n{item.path} is waiting:", *format_commands(item)]))


def _print_tree(recorded: list[Event], *, is_running: bool) -> None:
    from rich.console import Console

    from runner.report.tree import RunTree

    tree = RunTree(full=True)
    for event in recorded:
        tree.add(event)
    if not is_running:
        tree.stop_running_rows()
    console = Console(file=OUT, highlight=False, soft_wrap=True)
    for line in tree.render(console.width):
        line.rstrip()  # rich strips a `Text` in place.
        console.print(line)
