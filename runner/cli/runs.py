from datetime import datetime

import click

from runner.cli.output import json_option, print_masked_json, print_stderr, print_table
from runner.report.formatting import format_cost, format_duration, one_line
from runner.runtime.queries import RunSummary, list_runs

_DEFAULT_LIMIT = 20
_NO_LIMIT = -1


@click.command()
@click.option(
    "--limit",
    "-n",
    type=click.IntRange(1),
    metavar="N",
    help=f"List at most N runs. Default: {_DEFAULT_LIMIT}, or all with --json.",
)
@json_option
def command(limit: int | None, as_json: bool) -> None:
    if as_json:
        print_masked_json([run.to_json() for run in list_runs(limit or _NO_LIMIT)])
        return
    limit = limit or _DEFAULT_LIMIT
    runs = list_runs(limit + 1)  # The extra one shows whether there are more.
    if not runs:
        print_stderr("No runs yet. Start one with `runner run FILE`.")
        return
    print_table(["RUN", "STARTED", "STATUS", "CALLS", "COST", "TIME", "WORKFLOW"], map(_format_row, runs[:limit]))
    if len(runs) > limit:
        print_stderr("There are more runs; raise --limit to see them.")


def _format_row(run: RunSummary) -> list[str]:
    result = run.result
    usage = result.usage
    workflow = one_line(run.workflow)
    if run.thread:
        workflow += f" (thread {one_line(run.thread)})"
    return [
        str(result.run),
        f"{datetime.fromisoformat(run.started).astimezone():%Y-%m-%d %H:%M}",
        f"{result.status} (mock)" if result.mock else result.status,
        f"{usage.model_calls} + {usage.tool_calls}",
        "unknown" if usage.usd is None else format_cost(usage.usd),
        format_duration(usage.seconds),
        workflow,
    ]
