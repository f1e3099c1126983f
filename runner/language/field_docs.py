"""The text under each field of a spec. Pydantic can read these too, but would do so at every start."""

import ast
import inspect
import textwrap
from itertools import pairwise

from pydantic import BaseModel


def notes_of(kind: type[BaseModel]) -> dict[str, str]:
    """By the key that a file uses."""
    notes = {}
    for base in reversed(kind.__mro__[: kind.__mro__.index(BaseModel)]):
        match ast.parse(textwrap.dedent(inspect.getsource(base))).body:
            case [ast.ClassDef(body=body)]:
                for pair in pairwise(body):
                    match pair:
                        case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(note))):
                            notes[name] = inspect.cleandoc(note)
    return {field.alias or name: notes[name] for name, field in kind.model_fields.items()}
