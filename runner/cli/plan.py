from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from runner.cli.options import control_options, input_option, inputs_file_option, parse_pairs, read_stdin
from runner.cli.output import json_option, print_json, print_table, print_text
from runner.json_data import Json
from runner.language.loader import LoadedWorkflow, load
from runner.language.validation import Schema
from runner.models.endpoints import ModelSelection
from runner.plan.summary import build_plan
from runner.report.formatting import format_cost, format_count, format_duration, one_line
from runner.runtime.inputs import collect_inputs, validate_inputs
from runner.runtime.options import Options

_COLUMNS = {
    "model_calls": "model calls",
    "tool_calls": "tool calls",
    "output_tokens": "output tokens",
    "output_usd": "output cost",
    "usd": "total cost",
}


@click.command()
@click.argument("file", type=Path)
@input_option("Set an input, as in `runner run`.")
@inputs_file_option
@control_options
@json_option
def command(file: Path, input_options: list[str], inputs_file: Path | None, as_json: bool, **overrides: Any) -> None:
    """An input that you do not set has its default. If it has none, the plan covers any value of its type."""
    loaded = load(file)
    options = Options().with_overrides(**overrides)
    lenient = _make_inputs_optional(loaded)
    given = collect_inputs(lenient.workflow, parse_pairs(input_options, "-i rounds=3"), inputs_file, read_stdin)
    inputs = validate_inputs(lenient, given)
    selection = ModelSelection(options.models, options.default_model)
    plan = build_plan(loaded.workflow, inputs, selection, options.budget, options.approve)
    if as_json:
        print_json(plan)
    else:
        _print_plan(plan)


def _make_inputs_optional(loaded: LoadedWorkflow) -> LoadedWorkflow:
    inputs = Schema({**loaded.workflow.inputs.json, "required": []})
    return replace(loaded, workflow=loaded.workflow.model_copy(update={"inputs": inputs}))


def _print_plan(plan: Json) -> None:
    rows = [[node["node"], _format_bound(node, "runs"), *_format_cells(node)] for node in plan["nodes"]]
    rows.append(["worst case", "", *_format_cells(plan["worst_case"])])
    if plan["budgets"]:
        rows.append(["within the budget", "", *_format_cells(plan["ceiling"])])
    print_table(["at most", "runs", *_COLUMNS.values()], rows)
    print_text(f"\nThe longest chain of sequential model calls: {_format_bound(plan['worst_case'], 'longest_chain')}")

    reasons = [reason for column_reasons in plan["unbounded"].values() for reason in column_reasons]
    if reasons:
        _print_section("No bound, because", list(dict.fromkeys(reasons)))
    _print_section("The run's budget", [_describe_budget(plan, key) for key in plan["budgets"]])
    _print_section("Tools with side effects", [_describe_tool(tool) for tool in plan["tools"]])


def _print_section(heading: str, lines: list[str]) -> None:
    print_text(f"\n{heading}:")
    for line in lines or ["none"]:
        print_text(f"  {one_line(line, None)}")


def _format_cells(bounds: Mapping[str, Json]) -> list[str]:
    return [_format_bound(bounds, key) for key in _COLUMNS]


def _format_bound(bounds: Mapping[str, Json], key: str) -> str:
    if bounds[key] is None:
        return "no bound"
    return _format_amount(key, bounds[key])


def _format_amount(key: str, amount: float) -> str:
    if key in ("usd", "output_usd"):
        return format_cost(amount)
    if key == "time":
        return format_duration(amount)
    return f"{amount:,}"


def _describe_budget(plan: Json, key: str) -> str:
    budget = plan["budgets"][key]
    if key == plan["binds_first"]:
        outlook = "reached first in the worst case"
    elif budget["binds"] is None:
        factor = "how long calls take" if key == "time" else "the size of the requests"
        outlook = f"may be reached, depending on {factor}"
    elif budget["binds"]:
        outlook = "can be reached"
    else:
        outlook = "cannot be reached"
    return f"{key} {_format_amount(key, budget['limit'])}: {outlook}"


def _describe_tool(tool: Json) -> str:
    risk = tool["risk"]
    if tool["may_rise"]:
        risk += ", or higher if its server says so"
    calls = "any number of calls" if tool["calls"] is None else f"at most {format_count(tool['calls'], 'call')}"
    return f"{tool['tool']} ({risk}) in {tool['node']}, {calls}: {_describe_gates(tool)}"


def _describe_gates(tool: Json) -> str:
    if tool["approval"] == "deny":
        return "denied"
    gates = [f"only after a person approves `{gate}`" for gate in tool["after"]]
    if tool["only_if"]:
        gates.append(f"only if {tool['only_if']}")
    if tool["approval"] != "allow":
        gates.append("asks a person")
    elif tool["ask_if"]:
        gates.append(f"asks a person only if {tool['ask_if']}")
    else:
        gates.append("runs without asking")
    return "; ".join(gates)
