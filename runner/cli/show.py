from dataclasses import asdict

import click

from runner.cli.output import OUT, json_option, print_masked_json, print_text
from runner.journal.events import (
    ApprovalDecided,
    ApprovalRequested,
    Event,
    EventJson,
    NodeFinished,
    NodeStarted,
    RunStarted,
    ToolEvent,
    parse_event,
)
from runner.json_data import Json, to_text
from runner.report.formatting import escape_control_characters, format_usage, one_line
from runner.report.pending_items import describe_write_in_doubt, format_commands
from runner.report.shortening import Shortener
from runner.report.unreached import UnreachedNodes
from runner.runtime.queries import RunSummary, events, get_run, run_events, unresolved_writes

_MAX_INPUT_WIDTH = 200
_MAX_TEXT_LENGTH = 10_000
_MAX_PENDING_ITEMS = 50


@click.command()
@click.argument("run")
@click.option("--full", is_flag=True, help="Print every row and every value whole.")
@json_option
def command(run: str, full: bool, as_json: bool) -> None:
    """RUN is a run id, a unique prefix of one, or `last`."""
    summary = get_run(run)
    run_id = str(summary.result.run)
    if as_json:
        print_masked_json(_to_json(run_id, summary))
    else:
        _print_run(run_id, summary, Shortener(enabled=not full))


def _to_json(run: str, summary: RunSummary) -> Json:
    """Keep the events as they are stored, with any fields that a later release has added."""
    inputs = None
    nodes: dict[str, EventJson] = {}
    calls = []
    unreached = UnreachedNodes()
    for stored in events(run):
        event = parse_event(stored)
        unreached.add(event)
        match event:
            case RunStarted():
                inputs = event.inputs
            case NodeStarted() | NodeFinished():
                nodes[event.path] = stored
            case ToolEvent() | ApprovalRequested() | ApprovalDecided() if event.tool is not None:
                calls.append(stored)
    for path in unreached.paths:
        nodes[path] |= {"status": "skipped"}
    return summary.to_json() | {"inputs": inputs, "nodes": list(nodes.values()), "calls": calls}


def _print_run(run: str, summary: RunSummary, shortener: Shortener) -> None:
    result = summary.result
    recorded = list(run_events(run))
    label = "mock run" if result.mock else "run"
    print_text(f"{label} {run} of {one_line(summary.workflow)}: {result.status}")
    print_text(format_usage(asdict(result.usage)))
    start = recorded[0]
    if isinstance(start, RunStarted):
        for name, value in start.inputs.items():
            text = shortener.shorten_text(one_line(value, None), _MAX_INPUT_WIDTH)
            print_text(f"input {name}: {text}")
    print_text("")
    _print_tree(recorded, shortener, is_running=result.status == "running")
    for title, value in (("error", result.error), ("output", result.output)):
        if value is not None:
            text = shortener.shorten_text(to_text(value), _MAX_TEXT_LENGTH)
            print_text(f"\n{title}:\n{escape_control_characters(text)}")
    for write in unresolved_writes(run):
        print_text(f"\n{describe_write_in_doubt(write)}")
    waiting = ["\n".join([f"{item.path} is waiting:", *format_commands(item)]) for item in result.pending]
    for text in shortener.shorten_list(waiting, _MAX_PENDING_ITEMS, lambda label: f"{label} waiting"):
        print_text(f"\n{text}")
    if shortener.has_shortened:
        print_text(f"\nthis is shortened; `runner show {run} --full` prints everything")


def _print_tree(recorded: list[Event], shortener: Shortener, *, is_running: bool) -> None:
    from rich.console import Console

    from runner.report.tree import RunTree

    tree = RunTree(full=True, shortener=shortener)
    for event in recorded:
        tree.add(event)
    if not is_running:
        tree.stop_running_rows()
    console = Console(file=OUT, highlight=False, soft_wrap=True)
    for line in tree.render(console.width):
        line.rstrip()  # rich strips a `Text` in place.
        console.print(line)
