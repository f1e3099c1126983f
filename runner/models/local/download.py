"""Finds a model's files: in a folder, in Hugging Face's cache, or else by downloading them into it."""

import io
import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache
from huggingface_hub.errors import GatedRepoError, HfHubHTTPError, HFValidationError
from tqdm import tqdm  # type: ignore[import-untyped]

from runner.models.local.background import BackgroundTask
from runner.models.protocol import ModelError

_SETUP = (".json", ".jinja", ".model", "merges.txt")
_PROGRESS_LINES = 5


def locate(source: str, job: BackgroundTask) -> Path:
    """The folder that holds the whole model. The network is used only where something is missing."""
    if not Path(source).is_absolute():
        return _cached(source) or _download(source, job)
    folder = Path(source)
    if not (folder / "config.json").is_file():
        raise ModelError(f"there is no model in `{source}`: name a folder that holds a `config.json` and its weights")
    _require_chat_template(source, folder)
    return folder


def _cached(repo: str) -> Path | None:
    try:
        config = try_to_load_from_cache(repo, "config.json")
    except HFValidationError:
        raise _unknown(repo) from None
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    shards = _read(folder / "model.safetensors.index.json").get("weight_map", {}).values() or ["model.safetensors"]
    whole = all((folder / name).is_file() for name in {*shards, "tokenizer_config.json"})
    return folder if whole and _has_chat_template(folder) else None


def _download(repo: str, job: BackgroundTask) -> Path:
    logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)
    try:
        return _fetch(repo, job)
    except ModelError:
        raise
    except GatedRepoError:
        raise ModelError(f"`{repo}` is gated: accept its terms on huggingface.co, and set `HF_TOKEN`") from None
    except Exception as error:  # which HTTP library's errors these are depends on the hub's version
        if isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 403, 404):
            raise _unknown(repo) from error
        if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
            raise ModelError(f"cannot store `{repo}` ({error.strerror}): set `HF_HOME` to another folder") from error
        raise ModelError(
            f"cannot download `{repo}` from Hugging Face ({type(error).__name__}): "
            "check the network, or name a folder that holds the model, as `local/./FOLDER`"
        ) from error


def _fetch(repo: str, job: BackgroundTask) -> Path:
    """The weights come last, so that a model which cannot chat costs no long download."""
    names = [name for name in HfApi().list_repo_files(repo) if "/" not in name]
    weights = [name for name in names if name.startswith("model") and name.endswith(".safetensors")]
    if "config.json" not in names or not weights:
        raise ModelError(f"`{repo}` has no weights that transformers reads: choose a repository with safetensors files")
    sizes = {name: get_hf_file_metadata(hf_hub_url(repo, name)).size or 0 for name in weights}
    for name in (name for name in names if name.endswith(_SETUP)):
        folder = _get(repo, name, lambda _: job.check()).parent
    _require_chat_template(repo, folder)
    progress = Progress(repo, sum(sizes.values()), job)
    job.say(f"Downloading {repo} ({progress.total / 1e6:,.0f} MB), only this once")
    for name in weights:
        if (folder / name).is_file():
            progress.add(sizes[name])
        else:
            _get(repo, name, progress.add)
    return folder


def _get(repo: str, name: str, on_bytes: Callable[[int], None]) -> Path:
    class Bar(tqdm):  # type: ignore[misc]
        """The hub reports progress only to a tqdm class."""

        monitor_interval = 0

        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"file": io.StringIO(), "disable": False})

        def update(self, n: int = 1) -> None:
            self.n += n
            on_bytes(n)

    return Path(hf_hub_download(repo, name, tqdm_class=Bar))


class Progress:
    """A download as a few plain lines, since a live display may own the terminal."""

    def __init__(self, repo: str, total: int, job: BackgroundTask) -> None:
        self.done = 0
        self.total = max(total, 1)
        self._repo = repo
        self._job = job

    def add(self, count: int) -> None:
        self._job.check()
        before, self.done = self.done, min(self.done + count, self.total)
        if self.done * _PROGRESS_LINES // self.total > before * _PROGRESS_LINES // self.total:
            self._job.say(f"Downloading {self._repo}: {self.done / 1e6:,.0f} of {self.total / 1e6:,.0f} MB")


def _has_chat_template(folder: Path) -> bool:
    return (folder / "chat_template.jinja").is_file() or "chat_template" in _read(folder / "tokenizer_config.json")


def _require_chat_template(source: str, folder: Path) -> None:
    if not _has_chat_template(folder):
        raise ModelError(f"`{source}` has no chat template: choose a model made for chat, often named `...-Instruct`")


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError):
        return {}


def _unknown(repo: str) -> ModelError:
    return ModelError(
        f"`{repo}` is neither a folder nor a model that Hugging Face offers you: "
        "check the spelling (`local/OWNER/NAME`), or set `HF_TOKEN` if it is private"
    )
