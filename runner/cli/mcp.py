import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from runner.cli.output import OUT, tell
from runner.cli.output_capture import stray_output
from runner.cli.run_support import EXIT_CODES, control_options, until_signal
from runner.language.checks.safety import NO_BUDGET
from runner.mcp_server.catalog import catalog
from runner.runtime.options import Options


@click.command()
@click.argument("files", nargs=-1, required=True, type=Path, metavar="FILE...")
@click.option(
    "--files", "folder", type=Path, metavar="DIR", help="Let inputs of the type `file` name the files in DIR."
)
@control_options
def command(files: list[Path], folder: Path | None, **options: Any) -> int:
    """An MCP client starts this command. The options hold for each run, and the calling agent cannot change them."""
    Options().with_overrides(**options)
    tools = catalog(files, folder)
    for served in tools.values():
        for warning in served.loaded.warnings:
            if not (warning.message == NO_BUDGET and options["budget"]):
                tell(f"{warning.location}: warning: {warning.message}")
        renamed = f", since `{served.title}` is no valid name for one"
        tell(f"{served.path} is the tool `{served.name}`" + renamed * (served.name != served.title))

    async def serve_all(say: Callable[[str], None]) -> bool:
        from runner.mcp_server.server import serve

        await serve(tools, options, OUT, say)
        return True

    with stray_output() as relay:
        return 0 if asyncio.run(until_signal(serve_all(relay.say))) else EXIT_CODES["interrupted"]
