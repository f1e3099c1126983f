"""A built-in's settings, filled in once before the run."""

import os
from pathlib import Path

from runner.errors import InvalidError, NodeError
from runner.json_data import replace_surrogates, to_text
from runner.language.templates import Template
from runner.tools.protocol import Scope, ToolContext


def setting(template: Template | None, scope: Scope) -> str:
    """Empty where it is left out or gives null, as an optional input does."""
    try:
        value = template.value(scope) if template else None
    except NodeError as error:
        raise InvalidError(str(error)) from None
    return "" if value is None else replace_surrogates(to_text(value)).strip()


def folder_of(template: Template, host: ToolContext, scope: Scope) -> Path:
    name = setting(template, scope)
    if not name:
        raise InvalidError(f"{template.location}: the folder's name is empty; name a folder of documents")
    folder = host.folder / os.path.expanduser(name)
    if not (os.access(folder, os.R_OK) and folder.is_dir()):
        raise InvalidError(
            f"{template.location}: {folder} is no readable folder; name one, relative to the workflow file"
        )
    return folder.resolve()
