"""Find the files that a workflow needs: those that it names, and those that its Python files name or import.

Sending the whole folder would be simpler, but would also send whatever else is there, such as keys or expected answers.
"""

import ast
import os
import re
from collections.abc import Iterator
from pathlib import Path

from runner.errors import InvalidError
from runner.json_data import Json
from runner.language.diagnostics import Source
from runner.language.loader import LoadedWorkflow
from runner.language.python_source import find_imports, list_module_files, parse_python
from runner.language.risk import has_side_effects
from runner.language.tools import SqlTool
from runner.language.workflow import Workflow
from runner.language.yaml_reader import read_yaml, strip_locations
from runner.secrets import MIN_SECRET_LENGTH, url_password

_FUNCTION_SUFFIX = re.compile(r"(?<=\w):[\w.]+$")
"""The `:NAME` of `FILE.py:NAME`."""
_WORD_CHARACTER = re.compile(r"\w")
_PROSE_SECTIONS = ("nodes", "output", "prompts", "name")
"""The top-level keys under which only `attach` can name a file."""


def required_files(loaded: LoadedWorkflow, *, mock: bool) -> set[Path]:
    """Return the files to bundle. Raise `InvalidError` if the workflow would act differently on another machine."""
    texts = {_normalize(loaded.workflow.folder / name): text for name, text in loaded.texts.items()}
    to_visit: list[Path] = []
    for workflow in loaded.workflow.all_workflows():
        if not mock:
            _reject_sqlite_writes(workflow)
        data = strip_locations(read_yaml(Source(workflow.path.name, texts[workflow.path]), []))
        for key, text in _strings_in(data):
            _reject_secret(workflow, key, text)
            to_visit += _files_named_by(key, text, workflow.folder)

    found = set(texts)
    while to_visit:
        path = to_visit.pop()
        if path not in found:
            found.add(path)
            if path.suffix == ".py":
                to_visit += _files_used_by_script(path)
    return found


def _strings_in(data: Json, key: str = "", *, is_prose: bool = False) -> Iterator[tuple[str, str]]:
    """Yield each string that may name a file, with the key that it is under."""
    if isinstance(data, str):
        if key == "attach" or not is_prose:
            yield key, data
    elif isinstance(data, dict):
        for name, value in data.items():
            starts_prose = not key and name in _PROSE_SECTIONS
            yield from _strings_in(value, name, is_prose=is_prose or starts_prose)
    elif isinstance(data, list):
        for item in data:
            yield from _strings_in(item, key, is_prose=is_prose)


def _files_named_by(key: str, text: str, folder: Path) -> list[Path]:
    files = []
    always_names_files = key in ("folder", "x-files")
    may_name_files = key not in ("cwd", "description") and _WORD_CHARACTER.search(text)
    if always_names_files or may_name_files:
        files += _files_at(folder, _FUNCTION_SUFFIX.sub("", text))
    if key == "python" and (module := re.match(r"\w+", text)):
        files += list_module_files(folder, module[0])
    return files


def _files_used_by_script(script: Path) -> Iterator[Path]:
    try:
        tree, lines = parse_python(script.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return
    for module in find_imports("\n".join(lines)):
        yield from list_module_files(script.parent, module)
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and _WORD_CHARACTER.search(node.value):
            yield from _files_at(script.parent, node.value)


def _files_at(folder: Path, name: str) -> list[Path]:
    """Return the file or the folder's files that `name` refers to, if any.

    An absolute path refers to a file on the worker. Hidden files, such as `.env`, are never sent.
    """
    relative = Path(name)
    is_private = any(part.startswith((".", "~")) and part != ".." for part in relative.parts)
    if not name.strip() or relative.is_absolute() or is_private:
        return []
    try:
        path = _normalize(folder / relative)
        return [path] if path.is_file() else list(_visible_files_in(path))
    except (OSError, ValueError):  # Most strings are not paths at all.
        return []


def _visible_files_in(folder: Path) -> Iterator[Path]:
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = [name for name in subfolders if not name.startswith(".") and name != "__pycache__"]
        for name in names:
            path = Path(parent, name)
            if not name.startswith(".") and path.is_file():
                yield path


def _reject_secret(workflow: Workflow, key: str, text: str) -> None:
    secret = text if key == "api_key" else url_password(re.sub(r"{{.*?}}", "{{}}", text))
    if len(secret) >= MIN_SECRET_LENGTH and "{{" not in secret:
        raise InvalidError(
            f"`{key}` in {workflow.path.name} contains a secret, and secrets are never sent to a cluster; "
            'write `"{{ env.NAME }}"`, and set that variable on the workers'
        )


def _reject_sqlite_writes(workflow: Workflow) -> None:
    for tool in workflow.find_callable_tools(workflow.walk()).values():
        if isinstance(tool, SqlTool) and has_side_effects(tool.risk) and not re.search(r"{{|://", tool.database.text):
            raise InvalidError(
                f"{tool.locate('database')}: each worker would write to its own copy of this SQLite file; "
                "name a server, such as `postgresql://...`"
            )


def _normalize(path: Path) -> Path:
    return Path(os.path.normpath(path))
