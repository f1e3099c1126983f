from dataclasses import asdict
from pathlib import Path

import click

from runner import log
from runner.cli import EXIT_CODES
from runner.cli.output import json_option, print_json, print_stderr, print_text
from runner.cli.output_capture import capture_output
from runner.errors import InvalidError
from runner.testing.case_runner import CaseResult, run_cases
from runner.testing.cases import find_cases


@click.command()
@click.argument("paths", nargs=-1, type=Path)
@click.option(
    "--record",
    metavar="RUN",
    help="Save RUN as a test case in the first of PATHS, or by default in the tests next to its workflow.",
)
@json_option
def command(paths: list[Path], record: str | None, as_json: bool) -> int:
    """Runs every tests.yaml and NAME.tests.yaml under PATHS (default: the current folder). No model is called."""
    if record:
        _record_run(record, paths[0] if paths else None, as_json=as_json)
        return 0
    results: list[CaseResult] = []
    file_errors: list[str] = []
    with capture_output():
        for file in _find_test_files(paths or [Path()]):
            try:
                file_results = list(run_cases(file))
            except InvalidError as error:
                log.debug("test file invalid", file=str(file), exception=error)
                print_stderr(str(error))
                file_errors.append(str(error))
                continue
            results += file_results
            if not as_json:
                print_text("\n".join([str(file), *map(_format_result, file_results)]))
    return _report_totals(results, file_errors, as_json=as_json)


def _record_run(run: str, target: Path | None, *, as_json: bool) -> None:
    from runner.testing.recorder import record_case

    file, name = record_case(run, target)
    if as_json:
        print_json({"file": str(file), "case": name})
    else:
        print_stderr(f"Added the case `{name}` to {file}")


def _find_test_files(paths: list[Path]) -> list[Path]:
    return [file for path in paths for file in find_cases(path)]


def _format_result(result: CaseResult) -> str:
    if not result.problems:
        return f"  ok      {result.case}"
    problems = "\n" + "\n".join(result.problems)
    return f"  FAILED  {result.case} ({result.file}:{result.line})" + problems.replace("\n", "\n      ")


def _report_totals(results: list[CaseResult], file_errors: list[str], *, as_json: bool) -> int:
    failed = sum(1 for result in results if result.problems)
    passed = len(results) - failed
    if as_json:
        cases = [asdict(result) for result in results]
        print_json({"passed": passed, "failed": failed, "cases": cases, "faults": file_errors})
    elif file_errors:
        print_text(f"{passed} passed, {failed} failed, {len(file_errors)} not read")
    else:
        print_text(f"{passed} passed, {failed} failed")
    if file_errors:
        return EXIT_CODES["invalid"]
    return EXIT_CODES["failed"] if failed else 0
