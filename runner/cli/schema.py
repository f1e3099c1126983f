import click

from runner.cli.streams import as_json, print_data
from runner.language.json_schema import workflow_schema


@click.command()
@as_json
def command(as_json: bool) -> None:
    """For completion in an editor, save it and start a workflow with `# yaml-language-server: $schema=PATH`."""
    print_data(workflow_schema())
