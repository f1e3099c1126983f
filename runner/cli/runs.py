from datetime import datetime

import click

from runner.cli.output import as_json, print_masked, print_table, tell
from runner.report.formatting import dollars, duration, one_line
from runner.runtime.queries import RunSummary, list_runs

_SHOWN = 20


@click.command()
@click.option(
    "--limit", "-n", type=click.IntRange(1), metavar="N", help=f"How many. By default {_SHOWN}, or all as JSON."
)
@as_json
def command(limit: int | None, as_json: bool) -> None:
    if as_json:
        print_masked([run.to_json() for run in list_runs(limit or -1)])
        return
    most = limit or _SHOWN
    if runs := list_runs(most + 1):
        print_table(["RUN", "STARTED", "STATUS", "CALLS", "COST", "TIME", "WORKFLOW"], map(_row, runs[:most]))
    if not runs or runs[most:]:
        tell("There are more; raise --limit." if runs else "No runs yet. Start one with `runner run FILE`.")


def _row(run: RunSummary) -> list[str]:
    result, usage = run.result, run.result.usage
    return [
        str(result.run),
        f"{datetime.fromisoformat(run.started).astimezone():%Y-%m-%d %H:%M}",
        result.status + " (mock)" * result.mock,
        f"{usage.model_calls} + {usage.tool_calls}",
        dollars(usage.usd).removeprefix("cost "),
        duration(usage.seconds),
        one_line(run.workflow) + (f" (thread {one_line(run.thread)})" if run.thread else ""),
    ]
