from collections.abc import Callable

import click

from runner.cli.output import json_option, print_json
from runner.evals.suite import Suite
from runner.json_data import Json
from runner.language.editor_schema import build_editor_schema, build_workflow_schema
from runner.testing.cases import Cases

SCHEMAS: dict[str, Callable[[], Json]] = {
    "workflow": build_workflow_schema,
    "tests": lambda: build_editor_schema(Cases),
    "suite": lambda: build_editor_schema(Suite),
}


@click.command()
@click.argument("kind", type=click.Choice(list(SCHEMAS)), default="workflow")
@json_option
def command(kind: str, as_json: bool) -> None:
    """For editor completion, save the schema and start your file with `# yaml-language-server: $schema=PATH`."""
    print_json(SCHEMAS[kind]())
