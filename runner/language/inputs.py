"""The values that a workflow is given."""

import os
from collections.abc import Mapping
from pathlib import Path

from runner.errors import NodeError
from runner.json_data import Json
from runner.language.validation import FILE_FORMAT, map_values
from runner.language.workflow import Workflow

MAX_ATTACHMENT = 50_000_000

_STARTS = {b"%PDF": "application/pdf", b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}


def check_inputs(workflow: Workflow, given: Json, base: Path) -> dict[str, Json]:
    """With defaults filled in, and the paths of files made absolute. Raises `NodeError`."""
    inputs, faults = workflow.inputs.conform(with_paths_from(base, given, workflow))
    if faults:
        raise NodeError(f"the inputs do not fit: {'; '.join(faults)}")
    return dict(with_paths_from(workflow.folder, inputs, workflow))  # those of defaults


def with_paths_from(base: Path, inputs: Json, workflow: Workflow) -> Json:
    def absolute(value: Json, schema: Mapping[str, Json]) -> Json:
        return str(base / os.path.expanduser(value)) if is_file(value, schema) else value

    return map_values(inputs, workflow.inputs.json, absolute)


def files_in(workflow: Workflow, inputs: Json) -> list[str]:
    found = []

    def noted(value: Json, schema: Mapping[str, Json]) -> Json:
        found.extend([value] if is_file(value, schema) else [])
        return value

    map_values(inputs, workflow.inputs.json, noted)
    return found


def is_file(value: Json, schema: Mapping[str, Json]) -> bool:
    return isinstance(value, str) and schema.get("format") == FILE_FORMAT


def read_attachment(path: Path) -> tuple[str, bytes]:
    """The media type, by the content rather than the name, and the content. Raises `NodeError`."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_ATTACHMENT + 1)
    except (OSError, ValueError) as error:
        raise NodeError(f"cannot read `{path}`: {getattr(error, 'strerror', None) or error}") from None
    if len(content) > MAX_ATTACHMENT:
        raise NodeError(f"`{path}` is larger than the limit of {MAX_ATTACHMENT // 1_000_000} MB")
    if content[:4] == b"RIFF" and content[8:12] == b"WEBP":
        return "image/webp", content
    for start, media_type in _STARTS.items():
        if content.startswith(start):
            return media_type, content
    raise NodeError(
        f"`{path}` is no PNG, JPEG, GIF, WebP or PDF; text goes into a `string` input, as with `-i NAME=@FILE`"
    )
