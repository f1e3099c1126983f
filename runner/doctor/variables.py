"""The environment variables that the settings of a model or a tool read."""

import os

from runner.errors import format_names
from runner.language.checks.expressions import find_required_env_vars
from runner.language.spec import Spec


def list_required_variables(spec: Spec) -> list[str]:
    return sorted({name for template in spec.templates() for name in find_required_env_vars(template)})


def describe_unset_variables(spec: Spec) -> str | None:
    """Return an error message if a variable that the spec needs is not set."""
    unset = [name for name in list_required_variables(spec) if name not in os.environ]
    if not unset:
        return None
    pronoun = "it" if len(unset) == 1 else "them"
    return f"it reads {format_names(unset)} from the environment; set {pronoun}"
