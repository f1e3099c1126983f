"""Static analysis of Python tools: their signature, code and imports, found without running any of it.

The code and the imports are fingerprinted, so what those functions return must not change.
"""

import ast
import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.util import decode_source
from pathlib import Path
from typing import NamedTuple

from runner.errors import suggest
from runner.json_data import digest
from runner.language.validation import Schema

_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+\.*([\w.]+)|import[ \t]+([\w., \t]+))", re.MULTILINE)
_JSON_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean"}
_ANY_NAME = "*"
"""Stands for every name, as in `from module import *`."""


@lru_cache(maxsize=32)
def parse_python(content: bytes) -> tuple[ast.Module, list[str]]:
    """Return the syntax tree and the lines of a Python file."""
    return ast.parse(content), decode_source(content).split("\n")


@dataclass(frozen=True)
class StaticSignature:
    """What the source of a Python tool reveals."""

    params: Schema | None = None
    """None if the parameters are known only after importing the function."""
    file_content: bytes | None = None
    """None if the tool names a module rather than a file."""


def read_signature(target: str, folder: Path) -> StaticSignature:
    """Inspect `FILE.py:FUNCTION` or `MODULE:FUNCTION`. Raises `ValueError` if it certainly names no function."""
    file, _, name = target.rpartition(":")
    if not file or not all(part.isidentifier() for part in name.split(".")):
        raise ValueError("a Python tool must have the form `./FILE.py:FUNCTION`")
    if not file.endswith(".py"):
        return StaticSignature()
    try:
        content = (folder / file).read_bytes()
        module, _lines = parse_python(content)
    except OSError as error:
        raise ValueError(f"there is no file `{file}` relative to this file's folder") from error
    except SyntaxError as error:
        raise ValueError(f"`{file}` is not valid Python: {error.msg} on line {error.lineno}") from error
    functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    function = functions.get(name)
    if function and not function.decorator_list and not _is_reassigned(module, name):
        return StaticSignature(_build_params_schema(function.args), content)
    if not _may_define(module, name.partition(".")[0]):
        raise ValueError(f"`{file}` has no function `{name}`; {suggest(name, functions)}")
    return StaticSignature(None, content)


def _is_reassigned(module: ast.Module, name: str) -> bool:
    for statement in module.body:
        for target in getattr(statement, "targets", ()):
            if isinstance(target, ast.Name) and target.id == name:
                return True
    return False


def _may_define(module: ast.Module, name: str) -> bool:
    for node in ast.walk(module):
        defined = {getattr(node, "name", None), getattr(node, "asname", None)}
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            defined.add(node.id)
        if name in defined or _ANY_NAME in defined:
            return True
    return False


def _build_params_schema(args: ast.arguments) -> Schema:
    positional = args.posonlyargs + args.args
    defaults = dict(zip(reversed(positional), reversed(args.defaults), strict=False))
    for param, default in zip(args.kwonlyargs, args.kw_defaults, strict=True):
        if default:
            defaults[param] = default
    params = positional + args.kwonlyargs
    return Schema(
        {
            "type": "object",
            "properties": {param.arg: _infer_param_type(param, defaults.get(param)) for param in params},
            "required": [param.arg for param in params if param not in defaults],
            "additionalProperties": args.kwarg is not None,
        }
    )


def _infer_param_type(param: ast.arg, default: ast.expr | None) -> dict[str, str]:
    """Return the schema for a simple annotation. Any other parameter accepts anything."""
    defaults_to_none = default is not None and ast.unparse(default) == "None"
    if param.annotation is None or defaults_to_none:
        return {}
    json_type = _JSON_TYPES.get(ast.unparse(param.annotation))
    return {"type": json_type} if json_type else {}


def extract_code(name: str, content: bytes) -> str:
    """Return the source of the function `name`, and of the top-level statements that it depends on.

    Editing any of this changes the tool. Editing another function in the same file does not.
    """
    module, lines = parse_python(content)
    needed_names = {name.partition(".")[0], _ANY_NAME}
    remaining = list(module.body)
    code_lines: list[str] = []
    while True:
        needed = [statement for statement in remaining if not needed_names.isdisjoint(_assigned_names(statement))]
        if not needed:
            return "\n".join(code_lines)
        for statement in needed:
            remaining.remove(statement)
            needed_names.update(_mentioned_names(statement))
            decorators = getattr(statement, "decorator_list", None)
            first_line = decorators[0].lineno if decorators else statement.lineno
            code_lines += lines[first_line - 1 : statement.end_lineno]


def _mentioned_names(node: ast.AST) -> list[str]:
    return [child.id for child in ast.walk(node) if isinstance(child, ast.Name)]


def _assigned_names(node: ast.AST) -> Iterator[str]:
    """Yield the names that a statement binds or mutates. A bare call may mutate any name."""
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            yield node.name
        case ast.alias():
            yield (node.asname or node.name).partition(".")[0]
        case ast.Name() | ast.Subscript() | ast.Attribute() if isinstance(node.ctx, ast.Store):
            yield from _mentioned_names(node)
        case ast.Expr(value=ast.Call()):
            yield _ANY_NAME
        case ast.If(test=ast.Compare(left=ast.Name(id="__name__"))):
            pass  # The main block does not run on import.
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _assigned_names(child)


def find_imports(code: str) -> set[str]:
    """Return the top-level modules that `code` imports. Parsing a large package takes seconds, so this uses a regex."""
    names: set[str] = set()
    for from_module, import_list in _IMPORT.findall(code):
        names.update(re.findall(r"(?:^|,)\s*(\w+)", from_module or import_list))
    return names


def list_module_files(folder: Path, name: str) -> list[Path]:
    """Return the file of the module `name` in `folder`, or all Python files of the package with that name."""
    files = [folder / f"{name}.py"]
    for parent, subfolders, file_names in os.walk(folder / name):
        subfolders[:] = [subfolder for subfolder in subfolders if subfolder.isidentifier()]
        files += [Path(parent, file) for file in file_names if file.endswith(".py") and not file.startswith(".")]
    return sorted(file for file in files if file.is_file())


def fingerprint_local_modules(folder: Path, code: str) -> dict[str, str]:
    """Return a fingerprint of each module in `folder` that `code` imports, directly or indirectly."""
    fingerprints = {}
    queue = deque(sorted(find_imports(code)))
    while queue:
        name = queue.popleft()
        if name not in fingerprints and (module := _read_local_module(folder, name)):
            fingerprints[name] = module.fingerprint
            queue.extend(module.imports)
    return fingerprints


class _LocalModule(NamedTuple):
    fingerprint: str
    imports: list[str]


@cache
def _read_local_module(folder: Path, name: str) -> _LocalModule | None:
    """Read a module only once, because a process keeps using the version that it first imported."""
    texts = []
    for path in list_module_files(folder, name):
        with suppress(OSError):
            texts.append(path.read_text("utf-8-sig", "replace"))
    if not texts:
        return None
    return _LocalModule(digest(texts), sorted(find_imports("\n".join(texts))))
