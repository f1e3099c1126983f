"""The calls that run a test's functions and classes, as pytest and unittest would."""

import ast
from collections.abc import Iterator

Function = ast.FunctionDef | ast.AsyncFunctionDef


def missing_calls(tree: ast.Module) -> list[str]:
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    functions = [node for node in tree.body if isinstance(node, Function) and node.name.startswith("test")]
    return [*(_call(node) for node in functions if node.name not in used), *_class_calls(tree, tree.body, "", used)]


def _class_calls(tree: ast.Module, body: list[ast.stmt], owner: str, used: set[str]) -> Iterator[str]:
    called = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    for node in (node for node in body if isinstance(node, ast.ClassDef)):
        name, family = owner + node.name, _family(tree, node)
        if any(ast.unparse(base).endswith("TestCase") for member in family for base in member.bases):
            yield f"import unittest; unittest.defaultTestLoader.loadTestsFromTestCase({name}).debug()"
        elif node.name.startswith("Test") or node.name not in used:  # not a mixin
            methods = {it.name: it for member in family for it in member.body if isinstance(it, Function)}
            if tests := [it for it in methods.values() if it.name.startswith("test") and it.name not in called]:
                yield from _method_calls(name, tests, methods)
        if any(isinstance(inner, ast.ClassDef) for inner in node.body):
            yield from _class_calls(tree, node.body, f"{name}.", used)


def _family(tree: ast.Module, last: ast.ClassDef) -> list[ast.ClassDef]:
    """It and the bases that the test defines, eldest first."""
    family, bases = [last], set(map(ast.unparse, last.bases))
    for node in reversed(tree.body):
        if isinstance(node, ast.ClassDef) and node.name in bases and node.lineno < last.lineno:
            family.insert(0, node)
            bases |= set(map(ast.unparse, node.bases))
    return family


def _method_calls(name: str, tests: list[Function], methods: dict[str, Function]) -> Iterator[str]:
    def hook(hook: str, owner: str, given: str) -> list[str]:
        if not (method := methods.get(hook)):
            return []
        own = 1 if owner != name or method.decorator_list else 0
        return [_call(method, f"{owner}.", given if len(method.args.args) > own else "")]

    yield from hook("setup_class", name, name)
    for test in tests:
        yield f"_case_ = {name}()"
        yield from hook("setup_method", "_case_", f"_case_.{test.name}")
        yield _call(test, "_case_.")
        yield from hook("teardown_method", "_case_", f"_case_.{test.name}")
    yield from hook("teardown_class", name, name)


def _call(function: Function, owner: str = "", given: str = "") -> str:
    call = f"{owner}{function.name}({given})"
    return call if isinstance(function, ast.FunctionDef) else f"import asyncio; asyncio.run({call})"
