"""Loads a workflow file, and the files that it uses, into a checked `Workflow`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.errors import InvalidError, format_names
from runner.language.checks import StaticType, check_file, check_run
from runner.language.diagnostics import Diagnostic, FileError, Source, SourceLocation, sort_diagnostics
from runner.language.paste_errors import find_special_space
from runner.language.spec import ParseContext, Spec, SpecT, parse_spec
from runner.language.type_syntax import TypeParser
from runner.language.workflow import Workflow
from runner.language.yaml_reader import Map, read_text, read_yaml

MAX_FILE_DEPTH = 16

_COMMANDS_BY_KEY = {"scorers": "eval", "cases": "test"}
"""Top-level keys that identify a file as meant for another command."""


@dataclass(frozen=True)
class LoadedWorkflow:
    workflow: Workflow
    texts: Mapping[str, str]
    """The text of each file that was read, by its path relative to the workflow's folder."""
    warnings: list[Diagnostic]


def load(
    file: str | os.PathLike[str], recorded: Mapping[str, str] | None = None, *, as_recorded: bool = False
) -> LoadedWorkflow:
    """Load and check a workflow file, or the `workflow.yaml` in a folder. Raises `InvalidError`.

    `recorded` holds the `texts` of an earlier load. They replace files that no longer exist, or all files if
    `as_recorded` is set.
    """
    path = Path(file)
    if os.path.isdir(path):  # noqa: PTH112 (pathlib raises if the name is too long)
        path /= "workflow.yaml"
    loader = _FileLoader(_absolute(path).parent, recorded or {}, as_recorded)
    workflow = loader.load_workflow(path)
    if workflow is None:
        raise FileError(loader.diagnostics)
    diagnostics = [*loader.diagnostics, *check_run(workflow)]
    if not all(diagnostic.warning for diagnostic in diagnostics):
        raise FileError(diagnostics)
    return LoadedWorkflow(workflow, loader.texts, sort_diagnostics(diagnostics))


def load_spec(spec_type: type[SpecT], path: Path) -> SpecT:
    """Load another kind of file, such as a test file, by the same strict rules. Raises `InvalidError`."""
    loader = _FileLoader(_absolute(path).parent, {})
    spec = loader.parse_file(spec_type, loader.read_source(path), path)
    if spec is None or loader.diagnostics:
        raise FileError(loader.diagnostics)
    return spec


def _absolute(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


class _FileLoader:
    """Loads each file once, and collects the diagnostics of all of them.

    A method that returns None for an unusable file has added the reason to `diagnostics`.
    """

    def __init__(self, root: Path, recorded: Mapping[str, str], as_recorded: bool = False) -> None:
        self.root = root
        self.recorded = recorded
        self.as_recorded = as_recorded
        self.texts: dict[str, str] = {}
        self.diagnostics: list[Diagnostic] = []
        self.workflows: dict[Path, Workflow | None] = {}
        self.output_types: dict[int, StaticType] = {}
        self.include_stack: list[Path] = []

    def read_source(self, path: Path) -> Source:
        key = Path(os.path.relpath(path, self.root)).as_posix()
        name = os.path.normpath(path)
        if key in self.recorded and (self.as_recorded or not path.exists()):
            self.texts[key] = self.recorded[key]
        else:
            self.texts[key] = read_text(Path(name), name)
        return Source(name, self.texts[key])

    def load_workflow(self, path: Path) -> Workflow | None:
        real_path = Path(os.path.realpath(path))
        if real_path in self.include_stack:
            raise InvalidError(f"`{path.name}` would run itself, and recursion is not allowed; use a `loop`")
        if len(self.include_stack) >= MAX_FILE_DEPTH:
            raise InvalidError(f"workflow files are nested deeper than the limit of {MAX_FILE_DEPTH}")
        if real_path not in self.workflows:
            source = self.read_source(path)
            self.include_stack.append(real_path)
            self.workflows[real_path] = self.parse_file(Workflow, source, path)
            self.include_stack.pop()
        return self.workflows[real_path]

    def parse_file(self, spec_type: type[SpecT], source: Source, path: Path) -> SpecT | None:
        yaml_errors: list[Diagnostic] = []
        try:
            raw = read_yaml(source, yaml_errors)
        except FileError as error:
            self.diagnostics += yaml_errors + error.diagnostics
            return None
        self.diagnostics += yaml_errors
        spec = self._parse_and_check(spec_type, raw, source, path)
        errors = self._list_errors_in(source)
        if not errors:
            return spec
        paste_error = find_special_space(errors, lambda edited: self._dry_run(spec_type, edited, path))
        if paste_error is None:
            return spec
        # The file's other diagnostics may be effects of the same mistake.
        self.diagnostics[:] = [other for other in self.diagnostics if other.location.source.name != source.name]
        self.diagnostics.append(paste_error)
        return None

    def _list_errors_in(self, source: Source) -> list[Diagnostic]:
        return [error for error in self.diagnostics if not error.warning and error.location.source.name == source.name]

    def _dry_run(self, spec_type: type[Spec], source: Source, path: Path) -> list[str]:
        """Return the error messages that a file would have with this text, without changing this loader."""
        loader = _FileLoader(self.root, self.recorded, self.as_recorded)
        loader.workflows = dict(self.workflows)
        loader.output_types = dict(self.output_types)
        loader.include_stack = list(self.include_stack)
        try:
            raw = read_yaml(source, loader.diagnostics)
        except FileError as error:
            return [diagnostic.message for diagnostic in error.diagnostics]
        loader._parse_and_check(spec_type, raw, source, path)
        return [error.message for error in loader._list_errors_in(source)]

    def _parse_and_check(self, spec_type: type[SpecT], raw: Any, source: Source, path: Path) -> SpecT | None:
        if error := _check_top_level(spec_type, raw, source):
            self.diagnostics.append(error)
            return None
        context = ParseContext(
            SourceLocation(source),
            _absolute(path),
            self.diagnostics,
            TypeParser(raw.get("types"), self.diagnostics),
            read_source=lambda name: self.read_source(path.parent / name),
            load_workflow=lambda name: self.load_workflow(path.parent / name),
        )
        spec = parse_spec(spec_type, raw, context)
        if isinstance(spec, Workflow):
            self.diagnostics.extend(check_file(spec, self.output_types))
        return spec


def _check_top_level(spec_type: type[Spec], raw: Any, source: Source) -> Diagnostic | None:
    """Return an error if this is not the expected kind of file at all."""
    if not isinstance(raw, Map):
        required = format_names(f"{name}:" for name, field in spec_type.model_fields.items() if field.is_required())
        return Diagnostic(SourceLocation(source), f"this file must be a mapping with the key {required}")
    if spec_type is Workflow and "nodes" not in raw:
        for key, command in _COMMANDS_BY_KEY.items():
            if key in raw:
                return Diagnostic(raw.key_locations[key], f"this is a file for `runner {command}`, not a workflow")
    return None
