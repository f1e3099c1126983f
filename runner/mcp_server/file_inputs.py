"""Inputs of the type `file`. An agent may name only the files in a folder that the server was given."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from runner.errors import InvalidError
from runner.json_data import Json, abbreviate
from runner.language.inputs import is_file
from runner.language.validation import FILE_FORMAT, map_values, non_null_schema


def holds_files(schema: Json) -> bool:
    if isinstance(schema, Mapping):
        return schema.get("format") == FILE_FORMAT or any(map(holds_files, schema.values()))
    return isinstance(schema, list) and any(map(holds_files, schema))


def can_confine(schema: Json) -> bool:
    """Whether `confined` comes to every file in it. Under `oneOf` and the like, a path looks like any other text."""
    if (present := non_null_schema(schema)) is not schema:
        return isinstance(schema, bool) or (not holds_files({**schema, "anyOf": None}) and can_confine(present))
    inner = [*schema.get("properties", {}).values(), schema.get("items"), schema.get("additionalProperties")]
    rest = [part for key, part in schema.items() if key not in ("properties", "items", "additionalProperties")]
    return not holds_files(rest) and all(can_confine(part) for part in inner if part)


def confined(inputs: Json, schema: Json, folder: Path) -> Json:
    """With each path made absolute, and free of links. `folder` is both already. Raises `InvalidError`."""

    def inside(value: Json, schema: Mapping[str, Json]) -> Json:
        if not is_file(value, schema):
            return value
        with suppress(OSError, ValueError):
            path = Path(os.path.realpath(folder / value))
            if path.is_relative_to(folder) and path.is_file():
                return str(path)
        # One answer for both faults, so that it does not tell what exists elsewhere.
        raise InvalidError(f"{abbreviate(value, 200)} is no file in {folder}, the only folder that this server reads")

    return map_values(inputs, schema, inside)
