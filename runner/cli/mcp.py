from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from runner.cli import EXIT_CODES
from runner.cli.options import control_options
from runner.cli.output import OUT, print_stderr
from runner.cli.output_capture import capture_output
from runner.cli.run_support import print_warnings
from runner.cli.signals import run_until_signal
from runner.mcp_server.catalog import load_catalog
from runner.runtime.options import Options


@click.command()
@click.argument("files", nargs=-1, required=True, type=Path, metavar="FILE...")
@click.option("--files", "folder", type=Path, metavar="DIR", help="Allow inputs of type `file` to name files in DIR.")
@control_options
def command(files: list[Path], folder: Path | None, **overrides: Any) -> int:
    """An MCP client starts this command. The options apply to every run, and the calling agent cannot change them."""
    Options().with_overrides(**overrides)  # Reject invalid options before serving.
    tools = load_catalog(files, folder)
    for tool in tools.values():
        print_warnings(tool.loaded, needs_budget=not overrides["budget"])
        message = f"{tool.path} is the tool `{tool.name}`"
        if tool.name != tool.title:
            message += f", because `{tool.title}` is not a valid tool name"
        print_stderr(message)

    async def serve_tools(print_line: Callable[[str], None]) -> str:
        from runner.mcp_server.server import serve

        await serve(tools, overrides, OUT, print_line)
        return "done"

    with capture_output() as relay:
        status = run_until_signal(serve_tools(relay.print_line))
    return EXIT_CODES[status or "interrupted"]
