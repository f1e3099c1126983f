"""Extracts the Python definitions from a model's reply, without the stubs, examples and tests around them."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from runner.language.code_blocks import find_code_blocks, parse_python, select_language

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_DEFINITION_LINE = re.compile(r"^[ \t]*(?:async def|def|class) ", re.MULTILINE)
_DEMONSTRATION_NAMES = {"print", "input", "__name__"}


@dataclass(frozen=True)
class _Statement:
    node: ast.stmt
    source: str
    """Includes the comments and blank lines above it."""
    precedes_definition: bool
    """Whether a function or class follows in the same block."""


def extract_definitions(text: str) -> str:
    """Return the functions and classes of all Python blocks, with the imports and variables that they need.

    If the reply defines nothing, or its last definition is invalid, return that code as it is, so that running it shows
    the error.
    """
    blocks = find_code_blocks(text)
    sources = [block.code for block in select_language(blocks, "python") or blocks] or [text.strip("\n")]
    statements: list[_Statement] = []
    invalid_source = None
    for source in sources:
        tree = parse_python(source)
        if tree is not None:
            statements += _split_statements(source, tree)
            if any(_is_implementation(node) for node in tree.body):
                invalid_source = None
        elif _DEFINITION_LINE.search(source) and not _lacks_only_body(source):
            invalid_source = source
    if invalid_source:
        return invalid_source
    if not any(_is_implementation(statement.node) for statement in statements):
        return sources[0]
    return "\n".join(statement.source for statement in _select_statements(statements)).strip("\n")


def _lacks_only_body(source: str) -> bool:
    return parse_python(f"{source}\n    ...") is not None


def _split_statements(source: str, tree: ast.Module) -> Iterator[_Statement]:
    lines = re.split(r"\r\n?|\n", source)
    definitions = [node for node in tree.body if isinstance(node, _Definition) and not _is_test(node)]
    last_definition_line = definitions[-1].lineno if definitions else 0
    start = 0
    for node in tree.body:
        end = node.end_lineno or node.lineno
        if not _is_test(node):
            yield _Statement(node, "\n".join(lines[start:end]), node.lineno < last_definition_line)
        start = end


def _select_statements(statements: list[_Statement]) -> list[_Statement]:
    definitions = [statement.node for statement in statements if isinstance(statement.node, _Definition)]
    implemented = {node.name for node in definitions if _is_implementation(node)}
    kept: set[ast.stmt] = {node for node in definitions if _is_implementation(node) or node.name not in implemented}
    defined = {node.name for node in definitions}
    needed = {name for node in kept for name in _find_free_names(node)} - defined

    for statement in reversed(statements):  # A statement can need the variables of earlier ones.
        node = statement.node
        if isinstance(node, _Definition) or _is_demonstration(node):
            continue
        if statement.precedes_definition or needed.intersection(_find_changed_names(node)):
            kept.add(node)
            needed |= _find_free_names(node) - defined
    return [statement for statement in statements if statement.node in kept]


def _is_implementation(node: ast.stmt) -> bool:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        return not all(_is_placeholder(statement) for statement in node.body)
    return isinstance(node, ast.ClassDef)


def _is_placeholder(node: ast.stmt) -> bool:
    match node:
        case ast.Pass() | ast.Expr(value=ast.Constant()):
            return True
        case ast.Raise(exc=ast.Name("NotImplementedError") | ast.Call(func=ast.Name("NotImplementedError"))):
            return True
        case _:
            return False


def _is_test(node: ast.stmt) -> bool:
    if not isinstance(node, _Definition) or not node.name.lower().startswith("test"):
        return False
    return any(_is_assertion(part) for part in ast.walk(node))


def _is_assertion(node: ast.AST) -> bool:
    return isinstance(node, ast.Assert) or (isinstance(node, ast.Attribute) and node.attr.startswith("assert"))


def _is_demonstration(node: ast.stmt) -> bool:
    has_assert = any(_is_assertion(part) for part in ast.walk(node))
    return has_assert or bool(_DEMONSTRATION_NAMES & _find_free_names(node))


def _find_free_names(node: ast.stmt) -> set[str]:
    """Return the variables that a statement reads without setting them itself."""
    parts = list(ast.walk(node))
    read = {part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Load)}
    assigned = {part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}
    parameters = {part.arg for part in parts if isinstance(part, ast.arg)}
    declared_global = {name for part in parts if isinstance(part, ast.Global) for name in part.names}
    return (read - assigned - parameters) | declared_global


def _find_changed_names(node: ast.stmt) -> Iterable[str]:
    """Yield the variables that a statement imports or assigns, and those that it may change in place."""
    for part in ast.walk(node):
        match part:
            case ast.alias():
                yield (part.asname or part.name).partition(".")[0]
            case (
                ast.Name(id=name, ctx=ast.Store())
                | ast.Subscript(value=ast.Name(id=name), ctx=ast.Store())
                | ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name))))
            ):
                yield name
            case _:
                pass
