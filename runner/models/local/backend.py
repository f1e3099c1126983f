"""The `Backend` implementation for the embedded model."""

import threading
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING

from runner.models.local.background import BackgroundTask, run_in_background
from runner.models.local.settings import GenerationSettings
from runner.models.protocol import Model, ModelError, OnText, Reply, Request

if TYPE_CHECKING:
    from runner.models.local.model import LoadedModel

_REQUIRED_LIBRARIES = ("torch", "transformers", "llguidance")

_loaded_models: dict[str, "LoadedModel"] = {}
"""By repository name or folder. All runs in this process share them."""
_load_lock = threading.Lock()


class LocalBackend:
    def __init__(self, notify: Callable[[str], None]) -> None:
        self._notify = notify

    async def prepare(self, model: Model) -> None:
        GenerationSettings.from_model(model)  # Report invalid params before the slow download and load.
        await self._get_or_load(model)

    async def send(self, model: Model, request: Request, on_text: OnText | None) -> Reply:
        settings = GenerationSettings.from_model(model)
        _reject_attachments(model, request)
        loaded = await self._get_or_load(model)
        return await run_in_background(lambda task: _generate_reply(loaded, settings, request, task), on_text)

    async def close(self) -> None:
        """Do nothing: models stay loaded for the next run in this process."""

    async def _get_or_load(self, model: Model) -> "LoadedModel":
        source = model.name.removeprefix("local/")
        if source in _loaded_models:
            return _loaded_models[source]
        return await run_in_background(lambda task: _load_model(source, task), self._notify)


def _reject_attachments(model: Model, request: Request) -> None:
    for message in request.messages:
        if message.files:
            path = message.files[0].path
            raise ModelError(f"`{model.name}` reads only text: use another model, or do not attach `{path}`")


def _require_libraries(source: str) -> None:
    for library in _REQUIRED_LIBRARIES:
        if find_spec(library) is None:
            raise ModelError(
                f'`local/{source}` needs {library}: run `pip install ".[local]"` in a clone of runner, '
                "or choose another model with `--model`"
            )


def _load_model(source: str, task: BackgroundTask) -> "LoadedModel":
    _require_libraries(source)
    from runner.models.local.download import find_or_download

    with _load_lock:
        if source not in _loaded_models:
            folder = find_or_download(source, task)
            task.raise_if_cancelled()
            from runner.models.local.model import LoadedModel  # Imports torch, which takes seconds.

            task.raise_if_cancelled()
            _loaded_models[source] = LoadedModel(source, folder)
        return _loaded_models[source]


def _generate_reply(
    model: "LoadedModel", settings: GenerationSettings, request: Request, task: BackgroundTask
) -> Reply:
    from runner.models.local.generation import generate

    with model.lock:
        task.raise_if_cancelled()
        return generate(model, settings, request, task)
