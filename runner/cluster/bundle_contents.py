"""Which files a workflow needs: those that it names, and those that its Python files name or import.

The whole folder would be simpler, and would send along whatever else lies there, such as keys or the right answers.
"""

import ast
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from runner.errors import InvalidError
from runner.json_data import Json
from runner.language.diagnostics import Source
from runner.language.loader import LoadedWorkflow
from runner.language.python_source import files_of_module, imports_in, parsed
from runner.language.risk import has_side_effects
from runner.language.tools import SqlTool
from runner.language.workflow import Workflow
from runner.language.yaml_reader import plain, read_yaml
from runner.secrets import MIN_SECRET_LENGTH, url_password

_TARGET = re.compile(r"(?<=[\w]):[\w.]+$")


def required_files(loaded: LoadedWorkflow, *, mock: bool) -> set[Path]:
    """Raises `InvalidError` where the workflow would not do the same on another machine."""
    root = loaded.workflow.folder
    texts = {_normal(root / name): text for name, text in loaded.texts.items()}
    found, waiting = set(texts), list[Path]()
    for file in loaded.workflow.all_workflows():
        if not mock:
            _refuse_local_writes(file)
        for key, text in _texts_in(plain(read_yaml(Source(file.path.name, texts[file.path]), [])), ""):
            _refuse_secret(file, key, text)
            if key in ("folder", "x-files") or (key not in ("cwd", "description") and re.search(r"\w", text)):
                waiting += _named(file.folder, _TARGET.sub("", text))
            if key == "python" and (module := re.match(r"\w+", text)):
                waiting += files_of_module(file.folder, module[0])
    while waiting:
        if (path := waiting.pop()) not in found:
            found.add(path)
            waiting += _needs_of(path) if path.suffix == ".py" else ()
    return found


def _texts_in(data: Json, key: str, in_nodes: bool = False) -> Iterator[tuple[str, str]]:
    """Each text with the key that it stands under. Of a node, only `attach` can name a file."""
    if isinstance(data, str) and (key == "attach" or not in_nodes):
        yield key, data
    for name, part in data.items() if isinstance(data, dict) else ():
        yield from _texts_in(part, name, in_nodes or (not key and name in ("nodes", "output", "prompts", "name")))
    for part in data if isinstance(data, list) else ():
        yield from _texts_in(part, key, in_nodes)


def _refuse_secret(file: Workflow, key: str, text: str) -> None:
    secret = text if key == "api_key" else url_password(re.sub(r"{{.*?}}", "{{}}", text))
    if secret and len(secret) >= MIN_SECRET_LENGTH and "{{" not in secret:
        raise InvalidError(
            f"`{key}` in {file.path.name} holds a secret, and secrets never travel to a cluster; "
            'write `"{{ env.NAME }}"`, and set that on the workers'
        )


def _refuse_local_writes(file: Workflow) -> None:
    for tool in file.tools_of(file.walk()).values():
        if isinstance(tool, SqlTool) and has_side_effects(tool.risk) and not re.search(r"{{|://", tool.database.text):
            raise InvalidError(
                f"{tool.at('database')}: each worker would write to its own copy of this SQLite file; "
                "name a server, such as `postgresql://...`"
            )


def _named(folder: Path, name: str) -> list[Path]:
    """A full path means a file of the worker's own. Hidden files, such as `.env`, stay behind."""
    parts = Path(name).parts
    if not name.strip() or Path(name).is_absolute() or any(part[0] in ".~" and part != ".." for part in parts):
        return []
    with suppress(OSError, ValueError):
        path = _normal(folder / name)
        return [path] if path.is_file() else list(_inside(path))
    return []


def _inside(folder: Path) -> Iterator[Path]:
    for place, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name[0] != "." and name != "__pycache__"]
        yield from (path for name in names if name[0] != "." and (path := Path(place, name)).is_file())


def _needs_of(script: Path) -> Iterator[Path]:
    try:
        tree, lines = parsed(script.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return
    for module in imports_in("\n".join(lines)):
        yield from files_of_module(script.parent, module)
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and re.search(r"\w", node.value):
            yield from _named(script.parent, node.value)


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path))
