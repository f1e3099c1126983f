"""The served folder: the workflows in it, and the rule that nothing outside it is run."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from runner.errors import InvalidError
from runner.json_data import Json
from runner.language.diagnostics import Source
from runner.language.inputs import is_file, with_paths_from
from runner.language.loader import LoadedWorkflow, load
from runner.language.workflow import Workflow
from runner.language.yaml_reader import Map, read_text, read_yaml
from runner.runtime.queries import recorded_texts, workflow_path
from runner.web.error_responses import OutsideError


class Folder:
    def __init__(self, path: Path) -> None:
        with _reading(path):
            if not path.is_dir():
                raise InvalidError(f"`{path}` is no folder; name the one that holds your workflows")
        self.root = path.resolve()

    def holds(self, path: Path) -> bool:
        """Its folder counts too, since a workflow finds its tools from there."""
        return all(Path(os.path.realpath(part)).is_relative_to(self.root) for part in (path, path.parent))

    def files(self) -> Iterator[str]:
        for folder, inner, names in os.walk(self.root):
            inner[:] = sorted(name for name in inner if not _is_machinery(Path(folder, name)))
            for path in (Path(folder, name) for name in sorted(names) if name.endswith((".yaml", ".yml"))):
                if self.holds(path) and _is_workflow(path):
                    yield path.relative_to(self.root).as_posix()

    def load(self, file: str) -> LoadedWorkflow:
        path = Path(os.path.normpath(self.root / file))
        with _reading(path):
            path = path / "workflow.yaml" if path.is_dir() else path
        return self._load(path, {}, "start it with `runner run`")

    def check_file_of(self, run: str) -> None:
        self._check(Path(os.path.normpath(workflow_path(run))), _resume_by_hand(run))

    def check_resume(self, run: str) -> None:
        """Reads the files as a resume would."""
        self._load(Path(os.path.normpath(workflow_path(run))), recorded_texts(run), _resume_by_hand(run))

    def inputs(self, workflow: Workflow, given: Json) -> Json:
        """With the paths of files taken from this folder."""
        inputs = with_paths_from(self.root, given, workflow)
        for path in _possible_files(inputs, workflow.inputs.json):
            self._check(workflow.folder / path, "copy it there")
        return inputs

    def _load(self, path: Path, recorded: Mapping[str, str], mend: str) -> LoadedWorkflow:
        self._check(path, mend)
        loaded = load(path, recorded)
        for workflow in loaded.workflow.all_workflows():
            self._check(workflow.path, mend)
        return loaded

    def _check(self, path: Path, mend: str) -> None:
        with _reading(path):
            if not self.holds(path):
                raise OutsideError(f"`{path}` lies outside the folder that is served, {self.root}; {mend}")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise InvalidError(f"cannot read `{path}`: {getattr(error, 'strerror', None) or error}") from None


def _resume_by_hand(run: str) -> str:
    return f"go on in a terminal with `runner resume {run}`"


def _is_machinery(folder: Path) -> bool:
    is_venv = os.path.exists(folder / "pyvenv.cfg")  # noqa: PTH110, since pathlib's raises at a closed folder
    return is_venv or folder.name.startswith((".", "__")) or folder.name == "node_modules"


def _is_workflow(path: Path) -> bool:
    """A broken one counts, so that its fault is shown."""
    text = ""
    try:
        text = read_text(path, path.name) if path.is_file() else ""
        return "nodes" in text and isinstance(raw := read_yaml(Source(path.name, text), []), Map) and "nodes" in raw
    except (InvalidError, OSError):
        return "\nnodes:" in f"\n{text}"


def _possible_files(value: Json, schema: Json) -> Iterator[str]:
    """Also where a file is only one of the types that a value may have."""
    if not isinstance(schema, Mapping):
        return
    if is_file(value, schema):
        yield value
    parts = [(value, option) for key in ("anyOf", "oneOf", "allOf") for option in schema.get(key, ())]
    if isinstance(value, dict):
        fields, other = schema.get("properties", {}), schema.get("additionalProperties")
        parts += [(item, fields.get(key, other)) for key, item in value.items()]
    elif isinstance(value, list):
        parts += [(item, schema.get("items")) for item in value]
        parts += zip(value, schema.get("prefixItems", ()), strict=False)
    for part, kind in parts:
        yield from _possible_files(part, kind)
