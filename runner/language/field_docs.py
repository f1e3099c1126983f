"""Reads the docstring under each field of a spec, on demand. Pydantic can read them too, but does so at start-up."""

import ast
import inspect
import textwrap
from itertools import pairwise

from pydantic import BaseModel


def read_field_docs(model: type[BaseModel]) -> dict[str, str]:
    """Return the docstring of each field, including inherited ones, by its YAML key."""
    docs: dict[str, str] = {}
    classes = model.__mro__[: model.__mro__.index(BaseModel)]
    for base in reversed(classes):
        docs |= _read_own_field_docs(base)
    return {field.alias or name: docs[name] for name, field in model.model_fields.items()}


def _read_own_field_docs(cls: type) -> dict[str, str]:
    definition = ast.parse(textwrap.dedent(inspect.getsource(cls))).body[0]
    assert isinstance(definition, ast.ClassDef)
    docs = {}
    for statements in pairwise(definition.body):
        match statements:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(docstring))):
                docs[name] = inspect.cleandoc(docstring)
            case _:
                pass
    return docs
