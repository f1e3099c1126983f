"""The embedded model as the gateway sees it."""

import threading
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING

from runner.models.local.background import BackgroundTask, work
from runner.models.local.settings import Settings
from runner.models.protocol import Model, ModelError, OnText, Reply, Request

if TYPE_CHECKING:
    from runner.models.local.model import Network

_LIBRARIES = ("torch", "transformers", "llguidance")
_loaded: dict[str, "Network"] = {}
_loading = threading.Lock()


class LocalBackend:
    def __init__(self, notify: Callable[[str], None]) -> None:
        self._notify = notify

    async def prepare(self, model: Model) -> None:
        Settings.of(model)
        await self._network(model)

    async def send(self, model: Model, request: Request, on_text: OnText | None) -> Reply:
        settings = Settings.of(model)
        if files := [file.path for message in request.messages for file in message.files]:
            raise ModelError(f"`{model.name}` reads only text: use another model, or do not attach `{files[0]}`")
        network = await self._network(model)
        return await work(lambda job: _reply(network, settings, request, job), on_text)

    async def close(self) -> None:
        """Models stay loaded, for the next run in this process."""

    async def _network(self, model: Model) -> "Network":
        source = model.name.removeprefix("local/")
        return _loaded.get(source) or await work(lambda job: _load(source, job), self._notify)


def _load(source: str, job: BackgroundTask) -> "Network":
    if missing := [name for name in _LIBRARIES if find_spec(name) is None]:
        raise ModelError(
            f'`local/{source}` needs {missing[0]}: run `pip install ".[local]"` in a clone of runner, '
            "or choose another model with `--model`"
        )
    from runner.models.local.download import locate

    with _loading:
        if source not in _loaded:
            folder = locate(source, job)
            job.check()
            from runner.models.local.model import Network

            job.check()
            _loaded[source] = Network(source, folder)
        return _loaded[source]


def _reply(network: "Network", settings: Settings, request: Request, job: BackgroundTask) -> Reply:
    from runner.models.local.generation import generate

    with network.lock:
        job.check()
        return generate(network, settings, request, job)
