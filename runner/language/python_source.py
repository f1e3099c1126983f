"""The code that a Python tool rests on: an edit of that changes the tool, and an edit of its neighbour does not."""

import ast
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from importlib.util import decode_source
from pathlib import Path

from runner.json_data import digest

_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+\.*([\w.]+)|import[ \t]+([\w., \t]+))", re.MULTILINE)


@lru_cache(maxsize=32)
def parsed(content: bytes) -> tuple[ast.Module, list[str]]:
    """With its lines."""
    return ast.parse(content), decode_source(content).split("\n")


def code_of(name: str, content: bytes) -> str:
    """The function, and the parts of its file that it uses."""
    module, lines = parsed(content)
    names, used, others = {name.partition(".")[0], "*"}, list[ast.stmt](), list(module.body)
    while found := [statement for statement in others if not names.isdisjoint(_set_by(statement))]:
        used, others = used + found, [statement for statement in others if statement not in found]
        names |= {node.id for statement in found for node in ast.walk(statement) if isinstance(node, ast.Name)}
    starts = ((getattr(one, "decorator_list", None) or [one])[0].lineno for one in used)
    return "\n".join(
        line for start, one in zip(starts, used, strict=True) for line in lines[start - 1 : one.end_lineno]
    )


def _set_by(node: ast.AST) -> Iterator[str]:
    """The names that a statement gives a value or changes, and `*` where that may be any."""
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            yield node.name
        case ast.alias():
            yield (node.asname or node.name).partition(".")[0]
        case ast.Name() | ast.Subscript() | ast.Attribute() if isinstance(node.ctx, ast.Store):
            yield from (part.id for part in ast.walk(node) if isinstance(part, ast.Name))
        case ast.Expr(value=ast.Call()):
            yield "*"
        case ast.If(test=ast.Compare(left=ast.Name(id="__name__"))):
            pass
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _set_by(child)


def imports_in(code: str) -> set[str]:
    """Top-level names. By the text, since parsing a large package would take seconds."""
    lists = (one or several for one, several in _IMPORT.findall(code))
    return {name for names in lists for name in re.findall(r"(?:^|,)\s*(\w+)", names)}


def files_of_module(folder: Path, name: str) -> list[Path]:
    """A package counts whole."""
    files = [folder / f"{name}.py"]
    for place, folders, names in os.walk(folder / name):
        folders[:] = [one for one in folders if one.isidentifier()]
        files += [Path(place, one) for one in names if one.endswith(".py") and not one.startswith(".")]
    return sorted(filter(Path.is_file, files))


def modules_beside(folder: Path, code: str) -> dict[str, str]:
    """A fingerprint of each module in `folder` that `code` imports, also through another."""
    found = {}
    for name in (waiting := sorted(imports_in(code))):
        if name not in found and (module := _first_seen(folder, name)):
            found[name] = module[0]
            waiting += module[1]
    return found


@cache
def _first_seen(folder: Path, name: str) -> tuple[str, list[str]] | None:
    """With what it imports. Read once, since a process goes on with a module as it was first imported."""
    texts = []
    for path in files_of_module(folder, name):
        with suppress(OSError):
            texts.append(path.read_text("utf-8-sig", "replace"))
    return (digest(texts), sorted(imports_in("\n".join(texts)))) if texts else None
