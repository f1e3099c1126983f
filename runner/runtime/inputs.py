"""Inputs as people give them: typed as text, or saved in a file."""

import json
import os
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from runner.errors import InvalidError, suggest
from runner.json_data import Json, from_json, replace_surrogates
from runner.language.diagnostics import Diagnostic, FileError, Source
from runner.language.inputs import is_file, with_paths_from
from runner.language.template_output import MAX_RENDERED
from runner.language.validation import FILE_FORMAT, as_written, map_values, non_null_schema, parse_as
from runner.language.workflow import Workflow
from runner.language.yaml_reader import decoded, read_text, read_yaml


def parse_input_options(
    workflow: Workflow, typed: Sequence[tuple[str, str]], stdin: Callable[[], bytes]
) -> dict[str, Json]:
    fields, own = workflow.inputs.fields, dict[str, Json]()
    spellings = {unicodedata.normalize("NFC", name): name for name in fields}
    for written, text in typed:
        _check_text("the name of an input", written)
        name = spellings.get(unicodedata.normalize("NFC", written))
        if name is None:
            raise InvalidError(f"the workflow has no input `{written}`; {suggest(written, fields)}")
        if name in own:
            raise InvalidError(f'the input `{name}` is given twice; a list is written as JSON, such as ["a", "b"]')
        own[name] = _typed(name, text, fields[name], stdin)
    return own


def collect_inputs(
    workflow: Workflow, typed: Sequence[tuple[str, str]], file: Path | None, stdin: Callable[[], bytes]
) -> dict[str, Json]:
    """What is typed wins over what the file says."""
    fields = workflow.inputs.fields
    inputs = (_saved(workflow, file) if file else {}) | parse_input_options(workflow, typed, stdin)
    if missing := [
        name for name in workflow.inputs.json["required"] if name not in inputs and inputs.keys() <= fields.keys()
    ]:
        raise InvalidError("\n".join(_how_to_give(name, fields[name]) for name in missing))
    return inputs


def _how_to_give(name: str, field: Mapping[str, Json]) -> str:
    about = f" ({field['description'].rstrip('.')})" if "description" in field else ""
    return f"the input `{name}`{about} is missing; give it with `-i {name}=...`"


def _typed(name: str, text: str, field: Json, stdin: Callable[[], bytes]) -> Json:
    if non_null_schema(field).get("format") == FILE_FORMAT:
        return text.removeprefix("@")
    if text.startswith("@@"):
        text = text[1:]
    elif text == "@-":
        text = decoded(stdin(), "standard input")
    elif text.startswith("@"):
        if not os.access(path := Path(os.path.expanduser(text[1:])), os.F_OK):
            raise InvalidError(
                f"the input `{name}`: there is no file `{text[1:]}`; a text that starts with @ is `@{text}`"
            )
        text = read_text(path, text[1:], MAX_RENDERED)
    value = parse_as(text, field)
    if isinstance(value, str) and (kind := non_null_schema(field).get("type")) in ("array", "object"):
        example = '["a", "b"]' if kind == "array" else '{"key": "value"}'
        raise InvalidError(f"the input `{name}` is written as JSON, as in `-i '{name}={example}'`")
    _check_text(
        f"the input `{name}`", map_values(value, field, lambda part, kind: None if is_file(part, kind) else part)
    )
    return value


def _check_text(what: str, value: Json) -> None:
    if replace_surrogates(text := json.dumps(value, ensure_ascii=False)) != text:
        raise InvalidError(f"{what} is not UTF-8 text; set the terminal or the script to UTF-8")


def _saved(workflow: Workflow, file: Path) -> dict[str, Json]:
    text, faults = read_text(file, str(file), MAX_RENDERED), list[Diagnostic]()
    try:
        inputs = from_json(text)
        json.loads(text, strict=False, object_pairs_hook=_no_duplicates)
    except ValueError as error:
        if isinstance(error, json.JSONDecodeError) and file.suffix.lower() == ".json":
            raise InvalidError(f"{file}:{error.lineno}:{error.colno}: this is not valid JSON ({error.msg})") from None
        inputs = as_written(read_yaml(Source(str(file), text), faults), workflow.inputs.json)
    if faults:
        raise FileError(faults)
    if not isinstance(inputs, dict):
        raise InvalidError(f"{file}:1:1: an inputs file maps names to values, such as `topic: rain`")
    return dict(with_paths_from(file.parent.absolute(), inputs, workflow))


def _no_duplicates(pairs: list[tuple[str, Json]]) -> None:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("the YAML reader will name the place")
