"""Reads a workflow file, and the files that it uses, into a checked `Workflow`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from runner.errors import InvalidError, format_names
from runner.language.checks import StaticType, check_file, check_run
from runner.language.diagnostics import Diagnostic, FileError, Source, SourceLocation, in_order
from runner.language.spec import ParseContext, S, read_spec
from runner.language.type_syntax import Types
from runner.language.workflow import Workflow
from runner.language.yaml_reader import Map, read_text, read_yaml

MAX_FILE_DEPTH = 16


@dataclass(frozen=True)
class LoadedWorkflow:
    workflow: Workflow
    texts: Mapping[str, str]
    """Each file that was read, by its path from the first one's folder."""
    warnings: list[Diagnostic]


def load(
    file: str | os.PathLike[str], recorded: Mapping[str, str] | None = None, *, as_recorded: bool = False
) -> LoadedWorkflow:
    """Raises `InvalidError`.

    `recorded` has the `texts` of an earlier load. They stand in for files that are gone or, `as_recorded`, for all.
    """
    path = Path(file)
    if os.path.isdir(path):  # noqa: PTH112 (pathlib raises at a name that is too long)
        path /= "workflow.yaml"
    loader = _Loader(_absolute(path).parent, recorded or {}, as_recorded)
    workflow = loader.workflow(path)
    if workflow:
        loader.faults.extend(check_run(workflow))
    if workflow is None or not all(fault.warning for fault in loader.faults):
        raise FileError(loader.faults)
    return LoadedWorkflow(workflow, loader.texts, in_order(loader.faults))


def load_spec(kind: type[S], path: Path) -> S:
    """Reads a file that is no workflow, by the same strict rules. Raises `InvalidError`."""
    loader = _Loader(_absolute(path).parent, {})
    spec = loader.read(kind, loader.source(path), path)
    if spec is None or loader.faults:
        raise FileError(loader.faults)
    return spec


def _absolute(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


class _Loader:
    def __init__(self, root: Path, recorded: Mapping[str, str], as_recorded: bool = False) -> None:
        self.root = root
        self.recorded = recorded
        self.as_recorded = as_recorded
        self.texts: dict[str, str] = {}
        self.faults: list[Diagnostic] = []
        self.done: dict[Path, Workflow | None] = {}
        self.outputs: dict[int, StaticType] = {}
        self.open: list[Path] = []

    def source(self, path: Path) -> Source:
        key, name = Path(os.path.relpath(path, self.root)).as_posix(), os.path.normpath(path)
        is_kept = key in self.recorded and (self.as_recorded or not path.exists())
        self.texts[key] = self.recorded[key] if is_kept else read_text(Path(name), name)
        return Source(name, self.texts[key])

    def workflow(self, path: Path) -> Workflow | None:
        """None where the file is unusable, for reasons that are listed."""
        identity = Path(os.path.realpath(path))
        if identity in self.open:
            raise InvalidError(f"`{path.name}` would run itself, and recursion has no bound; use a `loop`")
        if len(self.open) >= MAX_FILE_DEPTH:
            raise InvalidError(f"files run one another deeper than the limit of {MAX_FILE_DEPTH}")
        if identity not in self.done:
            source = self.source(path)
            self.open.append(identity)
            self.done[identity] = workflow = self.read(Workflow, source, path)
            self.faults.extend(check_file(workflow, self.outputs) if workflow else ())
            self.open.pop()
        return self.done[identity]

    def read(self, kind: type[S], source: Source, path: Path) -> S | None:
        try:
            raw = read_yaml(source, self.faults)
        except FileError as error:
            self.faults.extend(error.faults)
            return None
        if not isinstance(raw, Map):
            needed = format_names(f"{name}:" for name, field in kind.model_fields.items() if field.is_required())
            self.faults.append(
                Diagnostic(SourceLocation(source), f"this file has to be a mapping with the key {needed}")
            )
            return None
        for key, command in (("scorers", "eval"), ("cases", "test")):
            if kind is Workflow and key in raw and "nodes" not in raw:
                self.faults.append(
                    Diagnostic(raw.key_locations[key], f"this is no workflow, but a file for `runner {command}`")
                )
                return None
        reading = ParseContext(
            SourceLocation(source),
            _absolute(path),
            self.faults,
            Types(raw.get("types"), self.faults),
            read=lambda name: self.source(path.parent / name),
            include=lambda name: self.workflow(path.parent / name),
        )
        return read_spec(kind, raw, reading)
