"""The application, and its time on a loopback port."""

import asyncio
import mimetypes
import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import uvicorn
from fastapi import Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from runner.errors import InvalidError, RunnerError
from runner.web import action_routes, read_routes
from runner.web.auth import Guard
from runner.web.error_responses import answer_error
from runner.web.folder import Folder
from runner.web.run_manager import Driver
from runner.web.schemas import Refusal

_STATIC = Path(__file__).parent / "static"


def application(driver: Driver, token: str) -> FastAPI:
    app = FastAPI(
        title="runner",
        version=version("llm-workflow-runner"),
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},  # traces are of runs
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.driver = driver
    app.middleware("http")(Guard(token))
    for kind in (RunnerError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, answer_error)
    described = [Depends(HTTPBearer(auto_error=False))]  # only for OpenAPI: the guard checks it
    for router in (read_routes.router, action_routes.router):
        app.include_router(router, prefix="/api", dependencies=described, responses={"4XX": {"model": Refusal}})
    mimetypes.add_type("text/javascript", ".js")  # some systems say otherwise, and a browser then runs no module
    app.mount("/static", StaticFiles(directory=_STATIC))
    app.add_route("/", lambda request: FileResponse(_STATIC / "index.html"), include_in_schema=False)
    return app


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """They are the command's."""
        yield


class Server:
    def __init__(self, folder: Path, port: int, say: Callable[[str], None]) -> None:
        """Listens from now on. Raises `InvalidError`."""
        self.driver, self.say = Driver(Folder(folder), say), say
        try:
            self._socket = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            cause = str(error.strerror).partition(" (")[0]
            raise InvalidError(f"cannot listen on port {port} ({cause}); choose another with `--port`") from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms
        self.token = secrets.token_urlsafe(32)
        self.origin = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self.link = f"{self.origin}/#token={self.token}"

    async def serve(self) -> None:
        """Until it is cancelled, which interrupts its runs."""
        app = application(self.driver, self.token)
        config = uvicorn.Config(
            app, ws="none", lifespan="off", proxy_headers=False, log_config=None, timeout_graceful_shutdown=5
        )
        serving = asyncio.create_task((server := _Uvicorn(config)).serve([self._socket]))
        try:
            await asyncio.shield(serving)
        finally:
            server.should_exit = True
            for run in await self.driver.close():
                self.say(f"Interrupted. Go on with: runner resume {run}")
            await serving
