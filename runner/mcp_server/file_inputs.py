"""Confine inputs of type `file`: an agent may name only files in the folder that the server was given."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from runner.errors import InvalidError
from runner.json_data import Json, abbreviate
from runner.language.inputs import is_file
from runner.language.validation import FILE_FORMAT, map_values, non_null_schema

_TRAVERSED_KEYWORDS = ("properties", "items", "additionalProperties")
_MAX_QUOTED_PATH_LENGTH = 200


def has_files(schema: Json) -> bool:
    """Return whether the type `file` occurs anywhere in a schema."""
    if isinstance(schema, Mapping):
        return schema.get("format") == FILE_FORMAT or any(map(has_files, schema.values()))
    return isinstance(schema, list) and any(map(has_files, schema))


def can_confine(schema: Json) -> bool:
    """Return whether `confine_paths` reaches every file in a schema.

    Under `oneOf` and similar keywords, a path cannot be told from any other string.
    """
    if isinstance(schema, bool):
        return True
    non_null = non_null_schema(schema)
    if non_null is not schema:
        other_keywords = {**schema, "anyOf": None}
        return not has_files(other_keywords) and can_confine(non_null)
    not_traversed = [value for keyword, value in schema.items() if keyword not in _TRAVERSED_KEYWORDS]
    if has_files(not_traversed):
        return False
    children = [*schema.get("properties", {}).values(), schema.get("items"), schema.get("additionalProperties")]
    return all(can_confine(child) for child in children if child)


def confine_paths(inputs: Json, schema: Json, folder: Path) -> Json:
    """Return the inputs with every path resolved, or raise `InvalidError` if one is not a file in `folder`.

    `folder` must already be absolute and free of symbolic links.
    """

    def confine(value: Json, value_schema: Mapping[str, Json]) -> Json:
        return _resolve_file(value, folder) if is_file(value, value_schema) else value

    return map_values(inputs, schema, confine)


def _resolve_file(given: str, folder: Path) -> str:
    with suppress(OSError, ValueError):
        path = Path(os.path.realpath(folder / given))
        if path.is_relative_to(folder) and path.is_file():
            return str(path)
    # The message is the same for a missing file and one outside, so that it does not reveal what exists elsewhere.
    quoted = abbreviate(given, _MAX_QUOTED_PATH_LENGTH)
    raise InvalidError(f"{quoted} is no file in {folder}, the only folder that this server reads")
