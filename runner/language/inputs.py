"""Validates a workflow's inputs, and handles the files that they name."""

import os
from collections.abc import Mapping
from pathlib import Path

from runner.errors import NodeError
from runner.json_data import Json
from runner.language.diagnostics import Diagnostic, FileError, Source, SourceLocation
from runner.language.paste_errors import find_special_space, has_special_spaces
from runner.language.validation import FILE_FORMAT, map_values, yaml_to_json
from runner.language.workflow import Workflow
from runner.language.yaml_reader import read_yaml

MAX_ATTACHMENT_BYTES = 50_000_000

_MEDIA_TYPES_BY_PREFIX = {
    b"%PDF": "application/pdf",
    b"\x89PNG": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF8": "image/gif",
}


def check_inputs(workflow: Workflow, given: Json, base: Path) -> dict[str, Json]:
    """Validate the inputs, and return them with defaults and with absolute file paths. Raises `NodeError`."""
    inputs, errors = workflow.inputs.conform(resolve_input_paths(base, given, workflow))
    if errors:
        raise NodeError(f"the inputs do not fit: {'; '.join(errors)}")
    return dict(
        resolve_input_paths(workflow.folder, inputs, workflow)
    )  # Paths in defaults are relative to the workflow.


def parse_inputs_yaml(source: Source, workflow: Workflow, overrides: Mapping[str, Json]) -> Json:
    """Parse an inputs file. Raises `FileError` for invalid YAML, and for a special space that makes an input invalid.

    Other invalid inputs are left to `check_inputs`. The inputs in `overrides` replace the file's, so they are ignored.
    """

    def parse(source: Source) -> Json:
        diagnostics: list[Diagnostic] = []
        inputs = yaml_to_json(read_yaml(source, diagnostics), workflow.inputs.json)
        if diagnostics:
            raise FileError(diagnostics)
        return inputs

    def validate(source: Source) -> list[str]:
        try:
            inputs = parse(source)
        except FileError as error:
            return [diagnostic.message for diagnostic in error.diagnostics]
        if isinstance(inputs, dict):
            inputs |= overrides
        _, messages = workflow.inputs.conform(inputs)
        return messages

    if has_special_spaces(source):
        errors = [Diagnostic(SourceLocation(source), message) for message in validate(source)]
        if errors and (paste_error := find_special_space(errors, validate)):
            raise FileError([paste_error])
    return parse(source)


def resolve_input_paths(base: Path, inputs: Json, workflow: Workflow) -> Json:
    """Resolve the path of each `file` input against `base`."""

    def resolve(value: Json, schema: Mapping[str, Json]) -> Json:
        return str(base / os.path.expanduser(value)) if is_file(value, schema) else value

    return map_values(inputs, workflow.inputs.json, resolve)


def list_input_files(workflow: Workflow, inputs: Json) -> list[str]:
    """Return the path of each `file` input, at any depth."""
    paths = []

    def collect(value: Json, schema: Mapping[str, Json]) -> Json:
        if is_file(value, schema):
            paths.append(value)
        return value

    map_values(inputs, workflow.inputs.json, collect)
    return paths


def is_file(value: Json, schema: Mapping[str, Json]) -> bool:
    return isinstance(value, str) and schema.get("format") == FILE_FORMAT


def read_attachment(path: Path) -> tuple[str, bytes]:
    """Return a file's media type, detected from its content, and the content. Raises `NodeError`."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_ATTACHMENT_BYTES + 1)
    except (OSError, ValueError) as error:
        raise NodeError(f"cannot read `{path}`: {getattr(error, 'strerror', None) or error}") from error
    if len(content) > MAX_ATTACHMENT_BYTES:
        raise NodeError(f"`{path}` is larger than the limit of {MAX_ATTACHMENT_BYTES // 1_000_000} MB")
    if content[:4] == b"RIFF" and content[8:12] == b"WEBP":
        return "image/webp", content
    for prefix, media_type in _MEDIA_TYPES_BY_PREFIX.items():
        if content.startswith(prefix):
            return media_type, content
    raise NodeError(
        f"`{path}` is not a PNG, JPEG, GIF, WebP or PDF file; pass text in a `string` input, as in `-i NAME=@FILE`"
    )
