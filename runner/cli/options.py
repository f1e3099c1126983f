"""The options that several commands share."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from runner.cli.output import json_option
from runner.errors import InvalidError
from runner.models.endpoints import EVERY_ALIAS

F = TypeVar("F", bound=Callable[..., Any])

mock_option = click.option("--mock", is_flag=True, help="Use mock replies and results. No model or tool is called.")
cluster_option = click.option("--cluster", is_flag=True, help="Run on the cluster's workers.")
quiet_option = click.option("--quiet", "-q", is_flag=True, help="Do not show progress.")
inputs_file_option = click.option(
    "--inputs", "inputs_file", type=Path, metavar="FILE", help="Read the inputs from a JSON or YAML file."
)


def input_option(help: str) -> Callable[[F], F]:
    return click.option("--input", "-i", "input_options", multiple=True, metavar="NAME=VALUE", help=help)


def display_options(command: F) -> F:
    """Add `--log`, `--json` and `--quiet`."""
    log_option = click.option(
        "--log", "log_file", type=Path, metavar="FILE", help="Append each event to FILE as JSON Lines, as it happens."
    )
    return log_option(json_option(quiet_option(command)))


def model_option(command: F) -> F:
    help = "Use this model for one alias, or for all of them."
    return click.option("--model", multiple=True, metavar="[ALIAS=]NAME", callback=_parse_models, help=help)(command)


def budget_option(help: str) -> Callable[[F], F]:
    return click.option("--budget", multiple=True, metavar="KEY=VALUE", callback=_parse_budget, help=help)


def control_options(command: F) -> F:
    """Add `--model`, `--budget` and `--approve`."""
    limit_option = budget_option("Set a limit on usd, tokens, model_calls, tool_calls or time.")
    approve_option = click.option(
        "--approve", metavar="LEVEL", help="Approve tool calls up to this risk level: write or destructive."
    )
    return model_option(limit_option(approve_option(command)))


def batch_options(command: F) -> F:
    """Add `--concurrency`, `--cluster`, `--mock` and `--quiet`."""
    concurrency_option = click.option(
        "--concurrency",
        type=click.IntRange(1, 10_000),
        help="How many runs execute in parallel. Default: 8, or 1 with the embedded model, or 64 on a cluster.",
    )
    return concurrency_option(cluster_option(mock_option(quiet_option(command))))


def parse_pairs(values: Sequence[str], example: str) -> list[tuple[str, str]]:
    """Split each `NAME=VALUE`. An error message shows `example`."""
    pairs = []
    for value in values:
        if "=" not in value:
            raise InvalidError(f"`{value}` is missing an `=`; write it as in `{example}`")
        name, _, text = value.partition("=")
        pairs.append((name.strip(), text))
    return pairs


def read_stdin() -> bytes:
    """Read the value of `-i NAME=@-`."""
    return sys.stdin.buffer.read()


def _parse_models(ctx: click.Context, param: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    with_aliases = [value if "=" in value else f"{EVERY_ALIAS}={value}" for value in values]
    return dict(parse_pairs(with_aliases, "--model ALIAS=NAME"))


def _parse_budget(ctx: click.Context, param: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    return dict(parse_pairs(values, "--budget usd=0.50"))
