from pathlib import Path

import click

from runner.cli.output import as_json, print_data, print_text
from runner.errors import InvalidError
from runner.json_data import Json
from runner.language.diagnostics import Diagnostic, FileError, Source, SourceLocation
from runner.language.loader import load
from runner.report.formatting import counted


@click.command()
@click.argument("files", nargs=-1, required=True, type=Path)
@as_json
def command(files: list[Path], as_json: bool) -> int:
    """Exits with 2 where there is a fault, and with 0 where there are only warnings."""
    found = {file: _faults_of(file) for file in files}
    valid = all(fault.warning for faults in found.values() for fault in faults)
    if as_json:
        print_data({"valid": valid, "faults": [_to_json(fault) for faults in found.values() for fault in faults]})
    for file, faults in () if as_json else found.items():
        for fault in faults:
            print_text(str(fault))
        errors = sum(not fault.warning for fault in faults)
        print_text(f"{file} has {counted(errors, 'fault')}" if errors else f"{file} is valid")
    return 0 if valid else 2


def _faults_of(file: Path) -> list[Diagnostic]:
    try:
        return load(file).warnings
    except FileError as error:
        return error.faults
    except InvalidError as error:
        return [Diagnostic(SourceLocation(Source(str(file), "")), str(error))]


def _to_json(fault: Diagnostic) -> Json:
    place = fault.location
    where = {"file": place.source.name, "line": place.line + 1, "column": place.column + 1}
    return where | {"message": fault.message, "warning": fault.warning}
