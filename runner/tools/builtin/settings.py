"""Evaluates the templates in a built-in tool's `with` settings, once, before the run starts."""

import os
from pathlib import Path

from runner.errors import InvalidError, NodeError
from runner.json_data import replace_surrogates, to_text
from runner.language.templates import Template
from runner.tools.protocol import Scope, ToolContext


def render_setting(template: Template | None, scope: Scope) -> str:
    """Return a setting as text. It is empty if the setting is missing or null, as an optional input can be."""
    if not template:
        return ""
    try:
        value = template.value(scope)
    except NodeError as error:
        raise InvalidError(str(error)) from error
    if value is None:
        return ""
    return replace_surrogates(to_text(value)).strip()


def resolve_folder(template: Template, context: ToolContext, scope: Scope) -> Path:
    """Return the absolute path of the folder that a setting names, after checking that it is readable."""
    name = render_setting(template, scope)
    if not name:
        raise InvalidError(f"{template.location}: the folder name is empty; set it to a folder of documents")
    folder = context.folder / os.path.expanduser(name)
    if not (os.access(folder, os.R_OK) and folder.is_dir()):
        hint = "give the path of one, relative to the workflow file"
        raise InvalidError(f"{template.location}: {folder} is not a readable folder; {hint}")
    return folder.resolve()
