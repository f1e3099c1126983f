"""Decide which workflows are served as tools, with which names and which inputs."""

import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

from runner.errors import InvalidError, format_names
from runner.json_data import Json, digest
from runner.language.loader import LoadedWorkflow, load
from runner.language.validation import Schema
from runner.mcp_server.file_inputs import can_confine, confine_paths, has_files

RESULT_TOOL = "run_result"
_MAX_NAME_LENGTH = 64
"""MCP allows 128 characters, and dots. But clients pass the names on to model APIs, which allow less."""
_NAME_DIGEST_LENGTH = 6


class ServedWorkflow:
    def __init__(self, loaded: LoadedWorkflow, files_folder: Path | None) -> None:
        """`files_folder` is the only folder in which an agent may name files. Without it, it may name none."""
        workflow = loaded.workflow
        self.loaded = loaded
        self.path = Path(os.path.realpath(workflow.path))
        self._files_folder = files_folder

        stem = workflow.folder.name if workflow.path.name == "workflow.yaml" else workflow.path.stem
        self.title = unicodedata.normalize("NFC", workflow.name or stem)
        self.name = _choose_tool_name(self.title, stem)

        file_inputs = {name: schema for name, schema in workflow.inputs.fields.items() if has_files(schema)}
        self._hidden_inputs = {
            name: schema for name, schema in file_inputs.items() if not files_folder or not can_confine(schema)
        }
        """The file inputs that an agent may not set."""
        self._accepts_files = len(file_inputs) > len(self._hidden_inputs)
        self.inputs: Schema = workflow.inputs.without(self._hidden_inputs)
        self._check_hidden_inputs_are_optional()

    @property
    def description(self) -> str:
        description = self.loaded.workflow.description or f"Runs the workflow {self.title}."
        if self._accepts_files:
            description += f"\n\nFiles are given as paths inside {self._files_folder}."
        return description

    def validate_arguments(self, arguments: Mapping[str, Json]) -> Json:
        """Return a run's inputs for the arguments of a tool call, or raise `InvalidError`."""
        forbidden = [name for name in arguments if name in self._hidden_inputs]
        if forbidden:
            raise InvalidError(f"this server reads no file for {format_names(forbidden)}; leave that out")
        _, errors = self.inputs.conform(arguments)
        if errors:
            raise InvalidError(f"the inputs do not fit: {'; '.join(errors)}")
        if self._files_folder:
            return confine_paths(arguments, self.inputs.json, self._files_folder)
        return arguments

    def _check_hidden_inputs_are_optional(self) -> None:
        workflow = self.loaded.workflow
        for name, schema in self._hidden_inputs.items():
            if name not in workflow.inputs.json["required"]:
                continue
            if can_confine(schema):
                hint = "use `--files DIR` to name the folder that an agent may take files from"
            else:
                hint = "declare its type with only `file`, `file[]` and `fields`"
            raise InvalidError(f"the input `{name}` of {workflow.path} takes a file; {hint}")


def load_catalog(files: Sequence[Path], files_folder: Path | None) -> dict[str, ServedWorkflow]:
    """Load workflows and return them by tool name. Raise `InvalidError` if one cannot be served."""
    if files_folder:
        if not files_folder.is_dir():
            raise InvalidError(f"`--files` takes a folder, and `{files_folder}` is not one")
        files_folder = files_folder.resolve()
    by_name: dict[str, ServedWorkflow] = {}
    for file in files:
        served = ServedWorkflow(load(file), files_folder)
        if served.name == RESULT_TOOL:
            raise InvalidError(f"`{RESULT_TOOL}` is the server's own tool; give {file} another `name`")
        first = by_name.setdefault(served.name, served)
        if first.path != served.path:
            raise InvalidError(
                f"{first.path} and {served.path} would both be the tool `{served.name}`; give one another `name`"
            )
    return by_name


def _choose_tool_name(title: str, stem: str) -> str:
    return _slugify(title) or _slugify(stem) or f"workflow_{digest(title)[:_NAME_DIGEST_LENGTH]}"


def _slugify(name: str) -> str:
    """Return a valid tool name, or an empty string for a name in a non-Latin script, of which too little would stay."""
    decomposed = unicodedata.normalize("NFKD", name)
    unaccented = "".join(character for character in decomposed if not unicodedata.combining(character))
    if any(character.isalpha() and not character.isascii() for character in unaccented):
        return ""
    slug = re.sub(r"[^A-Za-z0-9_-]+", "_", unaccented).strip("_")
    return slug[:_MAX_NAME_LENGTH]
