from dataclasses import asdict

import click

from runner.cli.output import OUT, as_json, print_masked, print_text
from runner.json_data import to_text
from runner.report.formatting import one_line, printable, spend
from runner.report.pending_items import commands_for, unsettled
from runner.runtime.queries import events, get_run, unresolved_writes


@click.command()
@click.argument("run")
@as_json
def command(run: str, as_json: bool) -> None:
    """RUN is an id, a unique start of one, or `last`."""
    past = get_run(run)
    result, recorded = past.result, list(events(str(past.result.run)))
    if as_json:
        nodes = {e["path"]: e for e in recorded if e["event"] in ("node.started", "node.finished")}
        calls = [e for e in recorded if "tool" in e]
        print_masked(past.to_json() | {"inputs": recorded[0]["inputs"], "nodes": list(nodes.values()), "calls": calls})
        return
    from rich.console import Console

    from runner.report.tree import RunTree

    tree, console = RunTree(full=True), Console(file=OUT, highlight=False, soft_wrap=True)
    for event in recorded:
        tree.add(event)
    if result.status != "running":
        tree.stop()
    print_text(f"{'mock ' * result.mock}run {result.run} of {one_line(past.workflow)}: {result.status}")
    print_text(spend(asdict(result.usage)))
    for name, value in recorded[0]["inputs"].items():
        print_text(f"input {name}: {one_line(value, 200)}")
    print_text("")
    for line in tree.lines(console.width):
        line.rstrip()
        console.print(line)
    for title, value in (("error", result.error), ("output", result.output)):
        if value is not None:
            print_text(f"\n{title}:\n{printable(to_text(value))}")
    for write in unresolved_writes(str(result.run)):
        print_text(f"\n{unsettled(write.to_json())}")
    for item in result.pending:
        print_text("\n".join([f"\n{item.path} waits:", *commands_for(asdict(item))]))
