from dataclasses import asdict
from pathlib import Path

import click

from runner.cli.output import as_json, print_data, print_text, tell
from runner.cli.output_capture import stray_output
from runner.errors import InvalidError
from runner.testing.case_runner import Verdict, run_cases
from runner.testing.cases import find_cases


@click.command()
@click.argument("paths", nargs=-1, type=Path)
@click.option(
    "--record", metavar="RUN", help="Add that run as a case to PATH, by default the tests beside its workflow."
)
@as_json
def command(paths: list[Path], record: str | None, as_json: bool) -> int:
    """Runs each tests.yaml and NAME.tests.yaml under PATHS, by default the current folder. No model is called."""
    if record:
        from runner.testing.recorder import record_case

        file, name = record_case(record, paths[0] if paths else None)
        print_data({"file": str(file), "case": name}) if as_json else tell(f"Added the case `{name}` to {file}")
        return 0
    verdicts: list[Verdict] = []
    faults = []
    with stray_output():
        for file in [file for path in paths or [Path()] for file in find_cases(path)]:
            try:
                found = list(run_cases(file))
            except InvalidError as error:
                tell(str(error))
                faults.append(str(error))
                continue
            verdicts += found
            if not as_json:
                print_text("\n".join([str(file), *map(_lines, found)]))
    failed = sum(bool(verdict.problems) for verdict in verdicts)
    if as_json:
        cases = [asdict(verdict) for verdict in verdicts]
        print_data({"passed": len(verdicts) - failed, "failed": failed, "cases": cases, "faults": faults})
    else:
        print_text(f"{len(verdicts) - failed} passed, {failed} failed" + f", {len(faults)} not read" * bool(faults))
    return 2 if faults else 1 if failed else 0


def _lines(verdict: Verdict) -> str:
    if not verdict.problems:
        return f"  ok      {verdict.case}"
    problems = (problem.replace("\n", "\n      ") for problem in verdict.problems)
    return "\n      ".join([f"  FAILED  {verdict.case} ({verdict.file}:{verdict.line})", *problems])
