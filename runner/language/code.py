"""The code that a Python tool rests on: an edit of that changes the tool, and an edit of its neighbour does not."""

import ast
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.util import decode_source
from pathlib import Path


@lru_cache(maxsize=32)
def parsed(content: bytes) -> tuple[ast.Module, list[str]]:
    """With its lines."""
    return ast.parse(content), decode_source(content).split("\n")


def code_of(target: str, folder: Path) -> list[str]:
    """The function, the parts of its file that it uses, and the modules beside it that those import."""
    file, _, name = target.rpartition(":")
    if not file.endswith(".py"):
        return list(modules_beside(folder, [file]).values())
    module, lines = _read(path := folder / file)
    names, used, others = {name.partition(".")[0], "*"}, list[ast.stmt](), list(module.body)
    while found := [statement for statement in others if not names.isdisjoint(_set_by(statement))]:
        used, others = used + found, [statement for statement in others if statement not in found]
        names |= {node.id for statement in found for node in ast.walk(statement) if isinstance(node, ast.Name)}
    texts = [
        "\n".join(lines[(getattr(one, "decorator_list", None) or [one])[0].lineno - 1 : one.end_lineno]) for one in used
    ]
    return [*texts, *modules_beside(path.parent, imports_in(used)).values()]


def modules_beside(folder: Path, names: Iterable[str]) -> dict[Path, str]:
    """The texts of those modules that lie in `folder`, and of those there that they import. A package counts whole."""
    texts: dict[Path, str] = {}
    for name in (waiting := sorted(names)):
        top = name.partition(".")[0]
        for path in (folder / f"{top}.py", *sorted((folder / top).rglob("*.py"))) if top.isidentifier() else ():
            if path not in texts and path.is_file():
                module, lines = _read(path)
                texts[path] = "\n".join(lines)
                waiting += sorted(imports_in([module]))
    return texts


def imports_in(trees: Iterable[ast.AST]) -> set[str]:
    found = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom))
    return {getattr(node, "module", None) or alias.name for node in found for alias in node.names}


def _read(path: Path) -> tuple[ast.Module, list[str]]:
    """What is wrong with a file is said when it is imported."""
    with suppress(OSError, SyntaxError, ValueError):
        return parsed(path.read_bytes())
    return parsed(b"")


def _set_by(node: ast.AST) -> Iterator[str]:
    """The names that a statement gives a value, or whose value it changes."""
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            yield node.name
        case ast.alias():
            yield (node.asname or node.name).partition(".")[0]
        case ast.Name() | ast.Subscript() | ast.Attribute() if isinstance(node.ctx, ast.Store):
            yield from (part.id for part in ast.walk(node) if isinstance(part, ast.Name))
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name)))):
            yield name
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _set_by(child)
