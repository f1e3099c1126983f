from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path

import click

from runner.cli import EXIT_CODES
from runner.cli.options import budget_option, input_option, model_option, parse_pairs, read_stdin
from runner.cli.output import json_option, print_json, print_text
from runner.cli.output_capture import capture_output, print_captured
from runner.cli.signals import run_until_signal
from runner.doctor.checkup import Checkup
from runner.doctor.findings import Finding
from runner.errors import InvalidError
from runner.json_data import Json
from runner.language.loader import load
from runner.language.validation import Schema
from runner.language.workflow import Workflow
from runner.report.formatting import format_count, format_usage, join_parts, one_line
from runner.runtime.inputs import parse_input_options
from runner.runtime.options import Options
from runner.runtime.results import Usage
from runner.secrets import SECRETS


@click.command()
@click.argument("file", type=Path, required=False)
@click.option("--live", is_flag=True, help="Also make a few tiny calls to each model. Providers charge for them.")
@input_option("Set an input that the settings of a model or a tool read.")
@model_option
@budget_option("Replace a limit of each live check's budget.")
@json_option
def command(
    file: Path | None,
    live: bool,
    input_options: list[str],
    model: dict[str, str],
    budget: dict[str, str],
    as_json: bool,
) -> int:
    """With FILE, it checks what that workflow needs, and otherwise RUNNER_MODEL and the installation. Nothing is
    called without --live. The exit code is 1 if a check fails."""
    SECRETS.refresh()
    workflow = load(file).workflow if file else None
    options = Options().with_overrides(model, budget, approve=None)
    checkup = Checkup(workflow, _read_inputs(workflow, input_options), options, live, print_captured)

    with capture_output():
        findings = run_until_signal(_collect_findings(checkup, prints=not as_json))
    if findings is None:
        return EXIT_CODES["interrupted"]

    has_failed = any(finding.status == "failed" for finding in findings)
    if as_json:
        checks = [asdict(finding) for finding in findings]
        print_json({"ok": not has_failed, "checks": checks, "usage": _sum_usage(findings)})
    else:
        _print_summary(findings, is_live=live)
    return EXIT_CODES["failed"] if has_failed else 0


def _read_inputs(workflow: Workflow | None, input_options: Sequence[str]) -> Json:
    """Return the given inputs and the defaults. No input is required, because the workflow does not run."""
    if workflow is None:
        if input_options:
            raise InvalidError("`-i` sets an input of a workflow; name its file, as in `runner doctor FILE -i ...`")
        return {}
    given = parse_input_options(workflow, parse_pairs(input_options, "-i model=openai/gpt-6-luna"), read_stdin)
    inputs, errors = Schema({**workflow.inputs.json, "required": []}).conform(given)
    if errors:
        raise InvalidError(f"the inputs do not fit: {'; '.join(errors)}")
    return inputs


async def _collect_findings(checkup: Checkup, *, prints: bool) -> list[Finding]:
    findings: list[Finding] = []
    async for finding in checkup.run():
        if prints:
            _print_finding(finding, previous=findings[-1] if findings else None)
        findings.append(replace(finding, message=SECRETS.redact(finding.message)))
    return findings


def _print_finding(finding: Finding, previous: Finding | None) -> None:
    if previous is None:
        print_text(finding.subject)
    elif previous.subject != finding.subject:
        print_text(f"\n{finding.subject}")
    usage = format_usage(asdict(finding.usage)) if finding.usage and finding.usage.model_calls else None
    detail = join_parts(one_line(SECRETS.redact(finding.message), None), usage, separator="; ")
    print_text(f"  {finding.status:<9}{finding.check:<16}{detail}")


def _print_summary(findings: list[Finding], *, is_live: bool) -> None:
    if not findings:
        print_text("The workflow needs no model, key, sandbox or extra.")
        return
    statuses = [finding.status for finding in findings]
    counts = [format_count(statuses.count("failed"), "failure"), format_count(statuses.count("warning"), "warning")]
    if skipped := statuses.count("skipped"):
        counts.append(f"{skipped} skipped")
    spend = f"Used {format_usage(_sum_usage(findings))}" if is_live else "No model was called; `--live` tries each one"
    print_text(f"\n{', '.join(counts)}. {spend}.")


def _sum_usage(findings: list[Finding]) -> dict[str, Json]:
    usages = [finding.usage for finding in findings if finding.usage]
    totals: dict[str, Json] = {}
    for field in fields(Usage):
        values = [usage[field.name] for usage in usages]
        totals[field.name] = None if None in values else round(sum(values), 10)
    return totals
