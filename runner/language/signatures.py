"""What can be known of a Python tool without running any of its code."""

import ast
from dataclasses import dataclass
from pathlib import Path

from runner.errors import suggest
from runner.language.python_source import parsed
from runner.language.validation import Schema

_SIMPLE = {"str": "string", "int": "integer", "float": "number", "bool": "boolean"}


@dataclass(frozen=True)
class Signature:
    params: Schema | None = None
    """None where they show only once it is imported."""
    content: bytes | None = None
    """Of its file, where it names one."""


def signature_of(target: str, folder: Path) -> Signature:
    """Raises `ValueError` where `target` certainly names no function."""
    file, _, name = target.rpartition(":")
    if not file or not all(part.isidentifier() for part in name.split(".")):
        raise ValueError("a Python tool is written `./FILE.py:FUNCTION`")
    if not file.endswith(".py"):
        return Signature()
    try:
        module = parsed(content := (folder / file).read_bytes())[0]
    except OSError:
        raise ValueError(f"there is no file `{file}` beside this one") from None
    except SyntaxError as error:
        raise ValueError(f"`{file}` is not valid Python: {error.msg} on line {error.lineno}") from None
    functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    if function := functions.get(name):
        targets = (target for node in module.body for target in getattr(node, "targets", ()))
        wrapped = function.decorator_list or any(getattr(target, "id", None) == name for target in targets)
        return Signature(None if wrapped else _params(function.args), content)
    if not _may_define(module, name.partition(".")[0]):
        raise ValueError(f"`{file}` has no function `{name}`; {suggest(name, functions)}")
    return Signature(None, content)


def _may_define(module: ast.Module, name: str) -> bool:
    for node in ast.walk(module):
        stored = node.id if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) else None
        if {name, "*"} & {stored, getattr(node, "name", None), getattr(node, "asname", None)}:
            return True
    return False


def _params(args: ast.arguments) -> Schema:
    def type_of(arg: ast.arg) -> dict[str, str]:
        simple = _SIMPLE.get(ast.unparse(arg.annotation)) if arg.annotation else None
        return {"type": simple} if simple and not (arg in defaults and ast.unparse(defaults[arg]) == "None") else {}

    positional = args.posonlyargs + args.args
    defaults = dict(zip(reversed(positional), reversed(args.defaults), strict=False))
    defaults |= {arg: default for arg, default in zip(args.kwonlyargs, args.kw_defaults, strict=True) if default}
    fields = {arg.arg: type_of(arg) for arg in positional + args.kwonlyargs}
    names = [arg.arg for arg in positional + args.kwonlyargs if arg not in defaults]
    return Schema({"type": "object", "properties": fields, "required": names, "additionalProperties": bool(args.kwarg)})
