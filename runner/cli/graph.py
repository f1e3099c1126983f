from pathlib import Path

import click

from runner.cli.output import as_json, print_data, print_text
from runner.diagram.mermaid import mermaid
from runner.diagram.svg import svg
from runner.language.loader import load

_FORMATS = {"mermaid": mermaid, "svg": svg}


@click.command()
@click.argument("file", type=Path)
@click.option("--format", "form", type=click.Choice(list(_FORMATS)), default="mermaid", help="By default Mermaid.")
@as_json
def command(file: Path, form: str, as_json: bool) -> int:
    """It goes to standard output: runner graph FILE --format svg > graph.svg"""
    text = _FORMATS[form](load(file).workflow)
    if as_json:
        print_data({"format": form, "text": text})
    else:
        print_text(text)
    return 0
