from collections.abc import Callable

import click

from runner.cli.output import as_json, print_data
from runner.evals.suite import Suite
from runner.json_data import Json
from runner.language.editor_schema import schema_of, workflow_schema
from runner.testing.cases import Cases

SCHEMAS: dict[str, Callable[[], Json]] = {
    "workflow": workflow_schema,
    "tests": lambda: schema_of(Cases),
    "suite": lambda: schema_of(Suite),
}


@click.command()
@click.argument("kind", type=click.Choice(list(SCHEMAS)), default="workflow")
@as_json
def command(kind: str, as_json: bool) -> None:
    """For completion in an editor, save it and start a file with `# yaml-language-server: $schema=PATH`."""
    print_data(SCHEMAS[kind]())
