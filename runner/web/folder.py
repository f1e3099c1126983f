"""The served folder: find the workflows in it, and make sure that nothing outside it is run."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from runner.errors import InvalidError
from runner.json_data import Json
from runner.language.diagnostics import Source
from runner.language.inputs import is_file, resolve_input_paths
from runner.language.loader import LoadedWorkflow, load
from runner.language.workflow import Workflow
from runner.language.yaml_reader import Map, read_text, read_yaml
from runner.runtime.queries import recorded_texts, workflow_path
from runner.web.error_responses import OutsideFolderError


class ServedFolder:
    def __init__(self, path: Path) -> None:
        with _translate_path_errors(path):
            if not path.is_dir():
                raise InvalidError(f"`{path}` is not a folder; give the folder that contains your workflows")
        self.root = path.resolve()

    def find_workflows(self) -> Iterator[str]:
        """Yield the path of each workflow file, relative to this folder."""
        for folder, subfolders, names in os.walk(self.root):
            subfolders[:] = sorted(name for name in subfolders if not _is_ignored(Path(folder, name)))
            for name in sorted(names):
                if not name.endswith((".yaml", ".yml")):
                    continue
                path = Path(folder, name)
                if self._contains(path) and _is_workflow(path):
                    yield path.relative_to(self.root).as_posix()

    def load(self, file: str) -> LoadedWorkflow:
        path = Path(os.path.normpath(self.root / file))
        with _translate_path_errors(path):
            if path.is_dir():
                path /= "workflow.yaml"
        return self._load(path, {}, hint="start it with `runner run`")

    def check_run_location(self, run: str) -> None:
        """Check that a run's main workflow file is in this folder, without reading it."""
        self._check_location(_find_run_file(run), _format_resume_hint(run))

    def check_resume(self, run: str) -> None:
        """Load a run's workflow files as a resume would, and check that all of them are in this folder."""
        self._load(_find_run_file(run), recorded_texts(run), _format_resume_hint(run))

    def resolve_inputs(self, workflow: Workflow, given: Json) -> Json:
        """Resolve the paths of file inputs against this folder, and check that they stay inside it."""
        inputs = resolve_input_paths(self.root, given, workflow)
        for path in _find_possible_files(inputs, workflow.inputs.json):
            self._check_location(workflow.folder / path, hint="copy it into that folder")
        return inputs

    def _load(self, path: Path, recorded: Mapping[str, str], hint: str) -> LoadedWorkflow:
        self._check_location(path, hint)
        loaded = load(path, recorded)
        for workflow in loaded.workflow.all_workflows():
            self._check_location(workflow.path, hint)
        return loaded

    def _check_location(self, path: Path, hint: str) -> None:
        with _translate_path_errors(path):
            if not self._contains(path):
                raise OutsideFolderError(f"`{path}` is outside the served folder, {self.root}; {hint}")

    def _contains(self, path: Path) -> bool:
        """Return whether a file is inside. Its parent must be too, because a workflow finds its tools from there."""
        return all(Path(os.path.realpath(part)).is_relative_to(self.root) for part in (path, path.parent))


@contextmanager
def _translate_path_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InvalidError(f"cannot read `{path}`: {cause}") from error


def _find_run_file(run: str) -> Path:
    return Path(os.path.normpath(workflow_path(run)))


def _format_resume_hint(run: str) -> str:
    return f"continue in a terminal with `runner resume {run}`"


def _is_ignored(folder: Path) -> bool:
    is_venv = os.path.exists(folder / "pyvenv.cfg")  # noqa: PTH110 (`Path.exists` raises if permission is denied)
    return is_venv or folder.name.startswith((".", "__")) or folder.name == "node_modules"


def _is_workflow(path: Path) -> bool:
    """Return whether a YAML file has a top-level `nodes` key. A broken file counts, so that its error is shown."""
    text = ""
    try:
        if path.is_file():
            text = read_text(path, path.name)
        if "nodes" not in text:
            return False
        document = read_yaml(Source(path.name, text), [])
    except (InvalidError, OSError):
        return text.startswith("nodes:") or "\nnodes:" in text
    return isinstance(document, Map) and "nodes" in document


def _find_possible_files(value: Json, schema: Json) -> Iterator[str]:
    """Yield each string that may be a file's path, even where `file` is only one of several allowed types."""
    if not isinstance(schema, Mapping):
        return
    if is_file(value, schema):
        yield value
    for keyword in ("anyOf", "oneOf", "allOf"):
        for alternative in schema.get(keyword, ()):
            yield from _find_possible_files(value, alternative)
    if isinstance(value, dict):
        properties = schema.get("properties", {})
        for key, item in value.items():
            item_schema = properties.get(key, schema.get("additionalProperties"))
            yield from _find_possible_files(item, item_schema)
    elif isinstance(value, list):
        for item in value:
            yield from _find_possible_files(item, schema.get("items"))
        for item, item_schema in zip(value, schema.get("prefixItems", ()), strict=False):
            yield from _find_possible_files(item, item_schema)
