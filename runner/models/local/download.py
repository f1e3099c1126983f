"""Finds a model's files in a folder or in the Hugging Face cache, and downloads them if they are missing."""

import io
import json
import logging
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache
from huggingface_hub.errors import GatedRepoError, HfHubHTTPError, HFValidationError
from tqdm import tqdm  # type: ignore[import-untyped]

from runner.models.local.background import BackgroundTask
from runner.models.protocol import ModelError

_CONFIG_SUFFIXES = (".json", ".jinja", ".model", "merges.txt")
"""The small files that configure a model, its tokenizer and its chat template."""
_UNKNOWN_REPO_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)
_PROGRESS_LINES = 5


def find_or_download(source: str, task: BackgroundTask) -> Path:
    """Return the folder that contains the complete model. Use the network only if a file is missing."""
    folder = Path(source)
    if not folder.is_absolute():
        return _find_in_cache(source) or _download(source, task)
    if not (folder / "config.json").is_file():
        raise ModelError(f"there is no model in `{source}`: name a folder that contains a `config.json` and weights")
    _require_chat_template(source, folder)
    return folder


def _find_in_cache(repo: str) -> Path | None:
    try:
        config_path = try_to_load_from_cache(repo, "config.json")
    except HFValidationError as error:
        raise _unknown_repo_error(repo) from error
    if not isinstance(config_path, str):
        return None
    folder = Path(config_path).parent
    weight_map = _read_json(folder / "model.safetensors.index.json").get("weight_map", {})
    weight_files = set(weight_map.values()) or {"model.safetensors"}
    is_complete = all((folder / name).is_file() for name in [*weight_files, "tokenizer_config.json"])
    return folder if is_complete and _has_chat_template(folder) else None


def _download(repo: str, task: BackgroundTask) -> Path:
    logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)
    try:
        return _download_files(repo, task)
    except ModelError:
        raise
    except GatedRepoError:
        # The cause is an HTTP error whose request headers can contain HF_TOKEN.
        raise ModelError(f"`{repo}` is gated: accept its terms on huggingface.co, and set `HF_TOKEN`") from None
    except Exception as error:  # The error types depend on the HTTP library that this huggingface_hub version uses.
        raise _download_error(repo, error) from error


def _download_files(repo: str, task: BackgroundTask) -> Path:
    """Download the weights last, so that a model with no chat template fails before the long download."""
    names = [name for name in HfApi().list_repo_files(repo) if "/" not in name]
    weight_files = [name for name in names if name.startswith("model") and name.endswith(".safetensors")]
    if "config.json" not in names or not weight_files:
        raise ModelError(f"`{repo}` has no weights that transformers reads: choose a repository with safetensors files")
    sizes = {name: get_hf_file_metadata(hf_hub_url(repo, name)).size or 0 for name in weight_files}

    for name in names:
        if name.endswith(_CONFIG_SUFFIXES):
            folder = _download_file(repo, name, lambda _: task.raise_if_cancelled()).parent
    _require_chat_template(repo, folder)

    progress = DownloadProgress(repo, sum(sizes.values()), task)
    task.emit(f"Downloading {repo} ({_format_megabytes(progress.total)} MB); later runs use the cached copy")
    for name in weight_files:
        if (folder / name).is_file():
            progress.add(sizes[name])
        else:
            _download_file(repo, name, progress.add)
    return folder


def _download_file(repo: str, name: str, on_bytes: Callable[[int], None]) -> Path:
    class SilentProgressBar(tqdm):  # type: ignore[misc]
        """Forwards progress to `on_bytes`. huggingface_hub reports progress only to a tqdm class."""

        monitor_interval = 0

        def __init__(self, **options: Any) -> None:
            options["file"] = io.StringIO()
            options["disable"] = False
            super().__init__(**options)

        def update(self, n: int = 1) -> None:
            self.n += n
            on_bytes(n)

    return Path(hf_hub_download(repo, name, tqdm_class=SilentProgressBar))


class DownloadProgress:
    """Reports a download in a few plain lines, because a live display may be using the terminal."""

    def __init__(self, repo: str, total: int, task: BackgroundTask) -> None:
        self.done = 0
        self.total = max(total, 1)
        self._repo = repo
        self._task = task

    def add(self, byte_count: int) -> None:
        self._task.raise_if_cancelled()
        lines_before = self._lines_due()
        self.done = min(self.done + byte_count, self.total)
        if self._lines_due() > lines_before:
            done = _format_megabytes(self.done)
            total = _format_megabytes(self.total)
            self._task.emit(f"Downloading {self._repo}: {done} of {total} MB")

    def _lines_due(self) -> int:
        return self.done * _PROGRESS_LINES // self.total


def _format_megabytes(byte_count: int) -> str:
    return f"{byte_count / 1e6:,.0f}"


def _has_chat_template(folder: Path) -> bool:
    if (folder / "chat_template.jinja").is_file():
        return True
    return "chat_template" in _read_json(folder / "tokenizer_config.json")


def _require_chat_template(source: str, folder: Path) -> None:
    if not _has_chat_template(folder):
        raise ModelError(f"`{source}` has no chat template: choose a model made for chat, often named `...-Instruct`")


def _read_json(path: Path) -> dict[str, Any]:
    """Return the JSON object in a file, or an empty one if the file is missing or invalid."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError):
        return {}


def _download_error(repo: str, error: Exception) -> ModelError:
    if isinstance(error, HfHubHTTPError) and error.response.status_code in _UNKNOWN_REPO_STATUSES:
        return _unknown_repo_error(repo)
    if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
        return ModelError(f"cannot store `{repo}` ({error.strerror}): set `HF_HOME` to another folder")
    return ModelError(
        f"cannot download `{repo}` from Hugging Face ({type(error).__name__}): "
        "check the network, or name a folder that contains the model, as `local/./FOLDER`"
    )


def _unknown_repo_error(repo: str) -> ModelError:
    return ModelError(
        f"`{repo}` is neither a folder nor a Hugging Face model that you can access: "
        "check the spelling (`local/OWNER/NAME`), or set `HF_TOKEN` if it is private"
    )
