from pathlib import Path

import click

from runner.cli.output import json_option, print_json, print_text
from runner.diagram.mermaid import render_mermaid
from runner.diagram.svg import render_svg
from runner.language.loader import load

_RENDERERS = {"mermaid": render_mermaid, "svg": render_svg}


@click.command()
@click.argument("file", type=Path)
@click.option(
    "--format",
    "format_name",
    type=click.Choice(list(_RENDERERS)),
    default="mermaid",
    show_default=True,
    help="The diagram's format.",
)
@json_option
def command(file: Path, format_name: str, as_json: bool) -> None:
    """The diagram is printed to standard output. To save it: runner graph FILE --format svg > graph.svg"""
    render = _RENDERERS[format_name]
    text = render(load(file).workflow)
    if as_json:
        print_json({"format": format_name, "text": text})
    else:
        print_text(text)
