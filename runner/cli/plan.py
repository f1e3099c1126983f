import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from runner.cli.output import as_json, print_data, print_table, print_text
from runner.cli.run_support import control_options, pairs
from runner.json_data import Json
from runner.language.loader import LoadedWorkflow, load
from runner.language.validation import Schema
from runner.models.endpoints import ModelSelection
from runner.plan.summary import plan_of
from runner.report.formatting import counted, dollars, duration, one_line
from runner.runtime.inputs import collect_inputs, validate_inputs
from runner.runtime.options import Options

_COLUMNS = {
    "model_calls": "model calls",
    "tool_calls": "tool calls",
    "output_tokens": "output tokens",
    "output_usd": "output cost",
    "usd": "whole cost",
}


@click.command()
@click.argument("file", type=Path)
@click.option("--input", "-i", "typed", multiple=True, metavar="NAME=VALUE", help="Give an input, as for `run`.")
@click.option("--inputs", "inputs_file", type=Path, metavar="FILE", help="Read the inputs from JSON or YAML.")
@control_options
@as_json
def command(file: Path, typed: list[str], inputs_file: Path | None, as_json: bool, **flags: Any) -> int:
    """An input that is not given has its default, or else any value that its type allows."""
    loaded, options = load(file), Options().with_overrides(**flags)
    lenient = _with_optional_inputs(loaded)
    given = collect_inputs(lenient.workflow, pairs(typed, "-i rounds=3"), inputs_file, lambda: sys.stdin.buffer.read())
    choice = ModelSelection(options.models, options.default_model)
    plan = plan_of(loaded.workflow, validate_inputs(lenient, given), choice, options.budget, options.approve)
    if as_json:
        print_data(plan)
    else:
        _print(plan)
    return 0


def _with_optional_inputs(loaded: LoadedWorkflow) -> LoadedWorkflow:
    inputs = Schema({**loaded.workflow.inputs.json, "required": []})
    return replace(loaded, workflow=loaded.workflow.model_copy(update={"inputs": inputs}))


def _print(plan: Json) -> None:
    rows = [[node["node"], _figure("runs", node), *_cells(node)] for node in plan["nodes"]]
    rows.append(["worst case", "", *_cells(plan["worst_case"])])
    rows += [["within the budget", "", *_cells(plan["ceiling"])]] if plan["budgets"] else []
    print_table(["at most", "runs", *_COLUMNS.values()], rows)
    print_text(f"\nThe longest chain of model calls, one after another: {_figure('longest_chain', plan['worst_case'])}")
    sections = {
        "No bound, since": dict.fromkeys(reason for reasons in plan["unbounded"].values() for reason in reasons),
        "The run's budget": [*_budgets(plan)] or ["none"],
        "Tools that can change the world": [_tool(tool) for tool in plan["tools"]] or ["none"],
    }
    for heading, lines in sections.items():
        if lines:
            print_text("\n  ".join([f"\n{heading}:", *(one_line(line, None) for line in lines)]))


def _cells(figures: Mapping[str, Json]) -> list[str]:
    return [_figure(key, figures) for key in _COLUMNS]


def _figure(key: str, figures: Mapping[str, Json]) -> str:
    return "no bound" if figures[key] is None else dollars(figures[key]) if "usd" in key else f"{figures[key]:,}"


def _budgets(plan: Json) -> Iterator[str]:
    for key, budget in plan["budgets"].items():
        limit = {"usd": dollars, "time": duration}.get(key, "{:,}".format)(budget["limit"])
        unsure = f"may bind, by {'how long calls take' if key == 'time' else 'the size of what is sent'}"
        verdict = {True: "can bind", False: "cannot bind", None: unsure}[budget["binds"]]
        yield f"{key} {limit}: {'binds first in the worst case' if key == plan['binds_first'] else verdict}"


def _tool(tool: Json) -> str:
    gates = [f"only after a person approves `{gate}`" for gate in tool["after"]]
    gates += [f"only if {tool['only_if']}"] if tool["only_if"] else []
    if tool["approval"] != "allow":
        gates = ["denied"] if tool["approval"] == "deny" else [*gates, "asks a person"]
    else:
        gates.append(f"asks a person only if {tool['ask_if']}" if tool["ask_if"] else "runs without asking")
    risk = f"{tool['risk']}{', or higher if its server says so' * tool['may_rise']}"
    calls = "any number of calls" if tool["calls"] is None else f"at most {counted(tool['calls'], 'call')}"
    return f"{tool['tool']} ({risk}) in {tool['node']}, {calls}: {'; '.join(gates)}"
