import asyncio
from importlib.util import find_spec
from pathlib import Path

import click

from runner.cli.output import print_text, tell
from runner.cli.output_capture import stray_output
from runner.cli.run_support import until_signal
from runner.errors import InvalidError


@click.command()
@click.argument("folder", type=Path, default=".")
@click.option("--port", type=click.IntRange(0, 65535), default=8470, show_default=True, help="0 takes any free one.")
def command(folder: Path, port: int) -> int:
    """Only workflows under FOLDER, by default the current one, are run. Standard output gets the link to open."""
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise InvalidError('the web page needs FastAPI and uvicorn: run `pip install ".[ui]"` in a clone of runner')
    from runner.web.server import Server

    server = Server(folder, port, tell)

    async def serve() -> None:
        tell(f"Serving the workflows in {server.driver.folder.root} until Ctrl-C. Whoever has this link can run them:")
        print_text(server.link)
        await server.serve()

    with stray_output():
        asyncio.run(until_signal(serve()))
    return 0
