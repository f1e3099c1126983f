"""Build the FastAPI application, and serve it on a loopback port."""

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
from runner.web.auth import AuthMiddleware
from runner.web.error_responses import handle_error
from runner.web.folder import ServedFolder
from runner.web.run_manager import RunManager
from runner.web.schemas import Refusal

_STATIC_FOLDER = Path(__file__).parent / "static"
_TOKEN_BYTES = 32
_SHUTDOWN_TIMEOUT = 5


def create_app(manager: RunManager, token: str) -> FastAPI:
    app = FastAPI(
        title="runner",
        version=version("llm-workflow-runner"),
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
        # Runs are traced, HTTP requests are not.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.manager = manager
    app.middleware("http")(AuthMiddleware(token))
    for error_type in (RunnerError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(error_type, handle_error)

    bearer_scheme = Depends(HTTPBearer(auto_error=False))  # Only for OpenAPI. The middleware checks the token.
    for router in (read_routes.router, action_routes.router):
        app.include_router(router, prefix="/api", dependencies=[bearer_scheme], responses={"4XX": {"model": Refusal}})

    # Some systems map `.js` to another type, and a browser then refuses to load the modules.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/static", StaticFiles(directory=_STATIC_FOLDER))
    app.add_route("/", lambda request: FileResponse(_STATIC_FOLDER / "index.html"), include_in_schema=False)
    return app


class _UvicornServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Install no signal handlers, because the command has its own."""
        yield


class WebServer:
    def __init__(self, folder: Path, port: int, notify: Callable[[str], None]) -> None:
        """Start listening. Raise `InvalidError` if the folder or the port cannot be used."""
        self.manager = RunManager(ServedFolder(folder), notify)
        self._notify = notify
        self._socket = _listen(port)
        self.token = secrets.token_urlsafe(_TOKEN_BYTES)
        self.origin = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self.link = f"{self.origin}/#token={self.token}"

    async def serve(self) -> None:
        """Serve until cancelled, and then interrupt the runs that this server is executing."""
        config = uvicorn.Config(
            create_app(self.manager, self.token),
            ws="none",
            lifespan="off",
            proxy_headers=False,
            log_config=None,
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT,
        )
        server = _UvicornServer(config)
        serving = asyncio.create_task(server.serve([self._socket]))
        try:
            await asyncio.shield(serving)
        finally:
            server.should_exit = True
            for run in await self.manager.close():
                self._notify(f"Interrupted. Continue with: runner resume {run}")
            await serving


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise InvalidError(f"cannot listen on port {port} ({cause}); choose another with `--port`") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Otherwise each response is delayed by 40 ms.
    return listener
