"""Which workflows are served, under which names, and with which inputs."""

import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

from runner.errors import InvalidError, format_names
from runner.json_data import Json, digest
from runner.language.loader import LoadedWorkflow, load
from runner.language.validation import Schema
from runner.mcp_server.file_inputs import can_confine, confined, holds_files

RESULT_TOOL = "run_result"
_LONGEST_NAME = 64
"""MCP allows 128 characters and dots, but clients hand the names on to models' APIs, which allow less."""


class Served:
    def __init__(self, loaded: LoadedWorkflow, folder: Path | None) -> None:
        self.loaded, self.folder, workflow = loaded, folder, loaded.workflow
        self.path = Path(os.path.realpath(workflow.path))
        stem = workflow.folder.name if workflow.path.name == "workflow.yaml" else workflow.path.stem
        self.title = unicodedata.normalize("NFC", workflow.name or stem)
        self.name = _plain(self.title) or _plain(stem) or f"workflow_{digest(self.title)[:6]}"
        files = {name: field for name, field in workflow.inputs.fields.items() if holds_files(field)}
        self.withheld = {name: field for name, field in files.items() if not (folder and can_confine(field))}
        """The inputs that an agent cannot give."""
        self.takes_files = len(files) > len(self.withheld)
        self.inputs: Schema = workflow.inputs.without(self.withheld)
        for name, field in self.withheld.items():
            if name in workflow.inputs.json["required"]:
                mend = "name the folder that an agent may take files from with `--files DIR`"
                mend = mend if can_confine(field) else "type it with `file`, `file[]` and `fields` alone"
                raise InvalidError(f"the input `{name}` of {workflow.path} takes a file; {mend}")

    @property
    def description(self) -> str:
        about = self.loaded.workflow.description or f"Runs the workflow {self.title}."
        return about + f"\n\nFiles are given as paths inside {self.folder}." * self.takes_files

    def admitted(self, arguments: Mapping[str, Json]) -> Json:
        """The inputs of a run. Raises `InvalidError`."""
        if given := [name for name in arguments if name in self.withheld]:
            raise InvalidError(f"this server reads no file for {format_names(given)}; leave that out")
        if faults := self.inputs.conform(arguments)[1]:
            raise InvalidError(f"the inputs do not fit: {'; '.join(faults)}")
        return confined(arguments, self.inputs.json, self.folder) if self.folder else arguments


def catalog(files: Sequence[Path], folder: Path | None) -> dict[str, Served]:
    """By the names of their tools. Raises `InvalidError`."""
    if folder and not folder.is_dir():
        raise InvalidError(f"`--files` takes a folder, and `{folder}` is none")
    found: dict[str, Served] = {}
    for file in files:
        served = Served(load(file), folder and folder.resolve())
        first = found.setdefault(served.name, served)
        if served.name == RESULT_TOOL:
            raise InvalidError(f"`{RESULT_TOOL}` is the server's own tool; give {file} another `name`")
        if first.path != served.path:
            raise InvalidError(
                f"{first.path} and {served.path} would both be the tool `{served.name}`; give one another `name`"
            )
    return found


def _plain(name: str) -> str:
    """Empty for a name in another script, of which too little would be left."""
    letters = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    if any(c.isalpha() and not c.isascii() for c in letters):
        return ""
    return re.sub(r"[^A-Za-z0-9_-]+", "_", letters).strip("_")[:_LONGEST_NAME]
