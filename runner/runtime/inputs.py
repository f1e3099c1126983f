"""Read and validate a run's inputs: from `-i` options, from a file, or from Python."""

import json
import os
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from pydantic_core import PydanticSerializationError, to_jsonable_python

from runner.errors import InvalidError, NodeError, suggest
from runner.json_data import Json, from_json, replace_surrogates, to_json
from runner.language.diagnostics import Source
from runner.language.inputs import (
    check_inputs,
    is_file,
    list_input_files,
    parse_inputs_yaml,
    read_attachment,
    resolve_input_paths,
)
from runner.language.loader import LoadedWorkflow
from runner.language.template_output import MAX_RENDERED
from runner.language.validation import FILE_FORMAT, map_values, non_null_schema, parse_as
from runner.language.workflow import Workflow
from runner.language.yaml_reader import decode_file, read_text

ReadStdin = Callable[[], bytes]

_JSON_EXAMPLES = {"array": '["a", "b"]', "object": '{"key": "value"}'}


def validate_inputs(loaded: LoadedWorkflow, inputs: Mapping[str, object]) -> Json:
    """Return inputs as JSON data with their defaults, or raise `InvalidError`."""
    try:
        checked = check_inputs(loaded.workflow, to_jsonable_python(dict(inputs)), Path.cwd())
        for name, value in checked.items():
            _check_finite(name, value)
        for path in list_input_files(loaded.workflow, checked):
            read_attachment(Path(path))
    except (NodeError, PydanticSerializationError, UnicodeError) as error:
        raise InvalidError(str(error)) from error
    return checked


def collect_inputs(
    workflow: Workflow, options: Sequence[tuple[str, str]], file: Path | None, read_stdin: ReadStdin
) -> dict[str, Json]:
    """Combine an inputs file with `-i` options, which take precedence."""
    fields = workflow.inputs.fields
    overrides = parse_input_options(workflow, options, read_stdin)
    inputs = _read_inputs_file(workflow, file, overrides) if file else {}
    inputs.update(overrides)
    missing = [name for name in workflow.inputs.json["required"] if name not in inputs]
    has_unknown = any(name not in fields for name in inputs)
    if missing and not has_unknown:  # Validation reports an unknown name better, since it may be a misspelling.
        raise InvalidError("\n".join(_missing_input_message(name, fields[name]) for name in missing))
    return inputs


def parse_input_options(
    workflow: Workflow, options: Sequence[tuple[str, str]], read_stdin: ReadStdin
) -> dict[str, Json]:
    """Parse the name and text of each `-i` option as the type that its input declares."""
    fields = workflow.inputs.fields
    name_by_nfc = {unicodedata.normalize("NFC", name): name for name in fields}
    inputs: dict[str, Json] = {}
    for typed_name, text in options:
        _check_utf8("the name of an input", typed_name)
        name = name_by_nfc.get(unicodedata.normalize("NFC", typed_name))
        if name is None:
            raise InvalidError(f"the workflow has no input `{typed_name}`; {suggest(typed_name, fields)}")
        if name in inputs:
            raise InvalidError(f'the input `{name}` is given twice; a list is written as JSON, such as ["a", "b"]')
        inputs[name] = _parse_option_value(name, text, fields[name], read_stdin)
    return inputs


def _parse_option_value(name: str, text: str, field: Json, read_stdin: ReadStdin) -> Json:
    schema = non_null_schema(field)
    if schema.get("format") == FILE_FORMAT:
        return text.removeprefix("@")
    value = parse_as(_expand_reference(name, text, read_stdin), field)
    if isinstance(value, str) and schema.get("type") in ("array", "object"):
        example = _JSON_EXAMPLES[schema["type"]]
        raise InvalidError(f"the input `{name}` is written as JSON, as in `-i '{name}={example}'`")
    # The name of a file may be in any encoding.
    without_files = map_values(value, field, lambda part, part_schema: None if is_file(part, part_schema) else part)
    _check_utf8(f"the input `{name}`", without_files)
    return value


def _expand_reference(name: str, text: str, read_stdin: ReadStdin) -> str:
    """Replace `@FILE` with that file's text and `@-` with standard input. `@@` is a literal `@`."""
    if not text.startswith("@"):
        return text
    target = text.removeprefix("@")
    if target.startswith("@"):
        return target
    if target == "-":
        return decode_file(read_stdin(), "standard input")
    path = Path(os.path.expanduser(target))
    if not os.access(path, os.F_OK):
        raise InvalidError(f"the input `{name}`: there is no file `{target}`; a text that starts with @ is `@{text}`")
    return read_text(path, target, MAX_RENDERED)


def _read_inputs_file(workflow: Workflow, file: Path, overrides: Mapping[str, Json]) -> dict[str, Json]:
    text = read_text(file, str(file), MAX_RENDERED)
    try:
        inputs = from_json(text)
        json.loads(text, strict=False, object_pairs_hook=_reject_duplicate_keys)
    except ValueError as error:
        if isinstance(error, json.JSONDecodeError) and file.suffix.lower() == ".json":
            raise InvalidError(f"{file}:{error.lineno}:{error.colno}: this is not valid JSON ({error.msg})") from error
        inputs = parse_inputs_yaml(Source(str(file), text), workflow, overrides)
    if not isinstance(inputs, dict):
        raise InvalidError(f"{file}:1:1: an inputs file maps names to values, such as `topic: rain`")
    return dict(resolve_input_paths(file.parent.absolute(), inputs, workflow))


def _reject_duplicate_keys(pairs: list[tuple[str, Json]]) -> None:
    """Send a file with duplicate keys to the YAML reader, which reports their location."""
    if len(dict(pairs)) < len(pairs):
        raise ValueError("duplicate key")


def _missing_input_message(name: str, field: Mapping[str, Json]) -> str:
    description = f" ({field['description'].rstrip('.')})" if "description" in field else ""
    return f"the input `{name}`{description} is missing; give it with `-i {name}=...`"


def _check_utf8(what: str, value: Json) -> None:
    text = json.dumps(value, ensure_ascii=False)
    if replace_surrogates(text) != text:
        raise InvalidError(f"{what} is not UTF-8 text; set the terminal or the script to UTF-8")


def _check_finite(name: str, value: Json) -> None:
    try:
        to_json(value)
    except ValueError as error:
        message = f"the input `{name}` contains NaN or an infinity, which JSON does not have; use None"
        raise InvalidError(message) from error
