from importlib.util import find_spec
from pathlib import Path

import click

from runner.cli.output import print_stderr, print_text
from runner.cli.output_capture import capture_output
from runner.cli.signals import run_until_signal
from runner.errors import InvalidError


@click.command()
@click.argument("folder", type=Path, default=".")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8470,
    show_default=True,
    help="The port to listen on. 0 picks a free one.",
)
def command(folder: Path, port: int) -> None:
    """The page can run only the workflows under FOLDER (default: the current folder).

    The link to open is printed to standard output.
    """
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise InvalidError('the web page needs FastAPI and uvicorn: run `pip install ".[ui]"` in a clone of runner')
    from runner.web.server import WebServer

    server = WebServer(folder, port, print_stderr)

    async def serve() -> None:
        root = server.manager.folder.root
        print_stderr(f"Serving the workflows in {root} until Ctrl-C. Anyone who has this link can run them:")
        print_text(server.link)
        await server.serve()

    with capture_output():
        run_until_signal(serve())
