"""Finds the test functions and classes in a test's source, and generates calls that run them as pytest would."""

import ast
from collections.abc import Iterator
from typing import TypeGuard

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef

_INSTANCE = "_case_"
"""The variable in the generated code that holds an instance of a test class."""


def is_test_function(node: ast.AST) -> TypeGuard[FunctionNode]:
    return isinstance(node, FunctionNode) and node.name.startswith("test")


def generate_test_calls(tree: ast.Module) -> list[str]:
    """Return lines of code that run the tests that the module defines but does not run itself."""
    used_names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    used_attributes = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}

    lines = []
    for node in tree.body:
        if is_test_function(node) and node.name not in used_names:
            lines.append(_format_call(node))

    for class_path, definition in _iter_classes(tree.body):
        hierarchy = _find_hierarchy(tree, definition)
        is_mixin = definition.name in used_names and not definition.name.startswith("Test")
        if _is_unittest_case(hierarchy):
            lines.append(f"import unittest; unittest.defaultTestLoader.loadTestsFromTestCase({class_path}).debug()")
        elif not is_mixin:
            lines += _generate_method_calls(class_path, _collect_methods(hierarchy), used_attributes)
    return lines


def _iter_classes(body: list[ast.stmt], prefix: str = "") -> Iterator[tuple[str, ast.ClassDef]]:
    """Yield the dotted name and the definition of each class, including nested classes."""
    for node in body:
        if isinstance(node, ast.ClassDef):
            class_path = prefix + node.name
            yield class_path, node
            yield from _iter_classes(node.body, prefix=f"{class_path}.")


def _find_hierarchy(tree: ast.Module, definition: ast.ClassDef) -> list[ast.ClassDef]:
    """Return a class and those of its ancestors that the module defines, base classes first."""
    hierarchy = [definition]
    base_names = set(_list_base_names(definition))
    for node in reversed(tree.body):
        if isinstance(node, ast.ClassDef) and node.name in base_names and node.lineno < definition.lineno:
            hierarchy.insert(0, node)
            base_names.update(_list_base_names(node))
    return hierarchy


def _list_base_names(definition: ast.ClassDef) -> list[str]:
    return [ast.unparse(base) for base in definition.bases]


def _is_unittest_case(hierarchy: list[ast.ClassDef]) -> bool:
    base_names = []
    for definition in hierarchy:
        base_names += _list_base_names(definition)
    return any(name.endswith("TestCase") for name in base_names)


def _collect_methods(hierarchy: list[ast.ClassDef]) -> dict[str, FunctionNode]:
    """Return the methods of a class by name, including the inherited ones."""
    methods = {}
    for definition in hierarchy:
        for node in definition.body:
            if isinstance(node, FunctionNode):
                methods[node.name] = node
    return methods


def _generate_method_calls(class_path: str, methods: dict[str, FunctionNode], used_attributes: set[str]) -> list[str]:
    """Return lines that run each unused test method on a new instance, between pytest's setup and teardown hooks."""
    tests = [method for method in methods.values() if is_test_function(method) and method.name not in used_attributes]
    if not tests:
        return []

    def call_hook(name: str, receiver: str, argument: str) -> list[str]:
        """Return the call of a hook if it is defined. The argument is passed only if the hook accepts one."""
        hook = methods.get(name)
        if hook is None:
            return []
        # On the class itself, only a decorated hook (a class method) gets its first argument implicitly.
        is_bound = receiver != class_path or bool(hook.decorator_list)
        implicit_arguments = 1 if is_bound else 0
        accepts_argument = len(hook.args.args) > implicit_arguments
        return [_format_call(hook, receiver, argument if accepts_argument else "")]

    lines = call_hook("setup_class", class_path, class_path)
    for test in tests:
        bound_test = f"{_INSTANCE}.{test.name}"
        lines.append(f"{_INSTANCE} = {class_path}()")
        lines += call_hook("setup_method", _INSTANCE, bound_test)
        lines.append(_format_call(test, _INSTANCE))
        lines += call_hook("teardown_method", _INSTANCE, bound_test)
    lines += call_hook("teardown_class", class_path, class_path)
    return lines


def _format_call(function: FunctionNode, receiver: str = "", argument: str = "") -> str:
    callee = f"{receiver}.{function.name}" if receiver else function.name
    call = f"{callee}({argument})"
    if isinstance(function, ast.AsyncFunctionDef):
        return f"import asyncio; asyncio.run({call})"
    return call
