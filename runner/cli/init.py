import json
import shlex
from pathlib import Path

import click

from runner.cli.output import as_json, print_data, print_table, print_text, tell
from runner.cli.schema import SCHEMAS
from runner.runtime.patterns import copy_pattern, patterns


@click.command()
@click.argument("name", required=False)
@click.argument("folder", required=False, type=Path, metavar="[DIR]")
@as_json
def command(name: str | None, folder: Path | None, as_json: bool) -> None:
    """DIR is NAME by default. Nothing is ever overwritten."""
    if name is None and as_json:
        print_data([{"name": name, "description": about} for name, about in patterns().items()])
    elif name is None:
        print_table(["PATTERN", "WHAT IT DOES"], map(list, patterns().items()))
        tell("\nCopy one with: runner init NAME [DIR]")
    else:
        folder = folder or Path(name)
        schemas = {f"{kind}.json": json.dumps(schema(), indent=2) + "\n" for kind, schema in SCHEMAS.items()}
        files = [str(path) for path in copy_pattern(name, folder, schemas)]
        print_data({"files": files}) if as_json else print_text("\n".join(files))
        tell(f"\nRun it:  runner run {shlex.quote(str(folder))}\nTest it: runner test {shlex.quote(str(folder))}")
