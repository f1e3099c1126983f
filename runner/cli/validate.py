from datetime import date
from pathlib import Path

import click

from runner.cli import EXIT_CODES
from runner.cli.output import json_option, print_json, print_text
from runner.errors import InvalidError
from runner.json_data import Json
from runner.language.diagnostics import Diagnostic, FileError, Source, SourceLocation, sort_diagnostics
from runner.language.loader import load
from runner.models.retirement import warn_of_retirements
from runner.report.formatting import format_count


@click.command()
@click.argument("files", nargs=-1, required=True, type=Path)
@json_option
def command(files: list[Path], as_json: bool) -> int:
    """The exit code is 2 if there is an error. Warnings do not change it."""
    diagnostics_by_file = {file: _check_file(file) for file in files}
    all_diagnostics = [diagnostic for diagnostics in diagnostics_by_file.values() for diagnostic in diagnostics]
    is_valid = all(diagnostic.warning for diagnostic in all_diagnostics)
    if as_json:
        print_json({"valid": is_valid, "faults": [_to_json(diagnostic) for diagnostic in all_diagnostics]})
    else:
        for file, diagnostics in diagnostics_by_file.items():
            _print_diagnostics(file, diagnostics)
    return 0 if is_valid else EXIT_CODES["invalid"]


def _check_file(file: Path) -> list[Diagnostic]:
    try:
        loaded = load(file)
    except FileError as error:
        return error.diagnostics
    except InvalidError as error:
        return [Diagnostic(SourceLocation(Source(str(file), "")), str(error))]
    return sort_diagnostics([*loaded.warnings, *warn_of_retirements(loaded.workflow, date.today())])


def _print_diagnostics(file: Path, diagnostics: list[Diagnostic]) -> None:
    for diagnostic in diagnostics:
        print_text(str(diagnostic))
    errors = [diagnostic for diagnostic in diagnostics if not diagnostic.warning]
    if errors:
        print_text(f"{file} has {format_count(len(errors), 'error')}")
    else:
        print_text(f"{file} is valid")


def _to_json(diagnostic: Diagnostic) -> Json:
    location = diagnostic.location
    return {
        "file": location.source.name,
        "line": location.line + 1,
        "column": location.column + 1,
        "message": diagnostic.message,
        "warning": diagnostic.warning,
    }
