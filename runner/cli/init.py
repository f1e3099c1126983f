import json
import shlex
from pathlib import Path

import click

from runner.cli.output import json_option, print_json, print_stderr, print_table, print_text
from runner.cli.schema import SCHEMAS
from runner.runtime.patterns import copy_pattern, patterns


@click.command()
@click.argument("name", required=False)
@click.argument("folder", required=False, type=Path, metavar="[DIR]")
@json_option
def command(name: str | None, folder: Path | None, as_json: bool) -> None:
    """The pattern NAME is copied to DIR, which defaults to NAME. Existing files are never overwritten."""
    if name is None:
        _list_patterns(as_json=as_json)
    else:
        _create_project(name, folder or Path(name), as_json=as_json)


def _list_patterns(*, as_json: bool) -> None:
    descriptions = patterns()
    if as_json:
        print_json([{"name": name, "description": description} for name, description in descriptions.items()])
    else:
        print_table(["PATTERN", "WHAT IT DOES"], [[name, description] for name, description in descriptions.items()])
        print_stderr("\nCopy one with: runner init NAME [DIR]")


def _create_project(name: str, folder: Path, *, as_json: bool) -> None:
    schemas = {f"{kind}.json": json.dumps(build_schema(), indent=2) + "\n" for kind, build_schema in SCHEMAS.items()}
    files = [str(path) for path in copy_pattern(name, folder, schemas)]
    if as_json:
        print_json({"files": files})
    else:
        print_text("\n".join(files))
    quoted_folder = shlex.quote(str(folder))
    print_stderr(f"\nRun it:  runner run {quoted_folder}\nTest it: runner test {quoted_folder}")
