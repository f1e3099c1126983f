"""Checks whether the optional libraries are installed."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec

from runner.doctor.findings import Finding
from runner.errors import InvalidError, NodeError
from runner.journal.store_factory import uses_postgres
from runner.json_data import Json
from runner.language.tools import SqlTool
from runner.language.workflow import Workflow
from runner.report.traces.settings import read_settings

INSTALLATION = "installation"


@dataclass(frozen=True)
class Extra:
    purpose: str
    modules: tuple[str, ...]


EXTRAS = {
    "local": Extra("the embedded model", ("llguidance", "torch", "transformers")),
    "postgres": Extra("PostgreSQL", ("psycopg",)),
    "cluster": Extra("a cluster", ("psycopg", "temporalio")),
    "otel": Extra("tracing", ("opentelemetry.sdk", "opentelemetry.exporter.otlp")),
    "ui": Extra("the web page", ("fastapi", "uvicorn")),
}
_POSTGRES_SCHEMES = ("postgres://", "postgresql://", "postgresql+psycopg://")


def describe_missing_extra(name: str) -> str | None:
    """Return an error message if the extra is not installed."""
    extra = EXTRAS[name]
    if all(_is_installed(module) for module in extra.modules):
        return None
    return f'not installed; for {extra.purpose}, run `pip install ".[{name}]"` in a clone of runner'


def check_extras(workflow: Workflow | None, inputs: Json) -> Iterator[Finding]:
    """Check the extras that the environment and the workflow need. Without a workflow, list the others too."""
    users = _find_users(workflow, inputs)
    for name in EXTRAS:
        if workflow and name not in users:
            continue
        check = f"extra {name}"
        problem = describe_missing_extra(name)
        if problem is None:
            yield Finding(INSTALLATION, check, "ok", "installed")
        elif name not in users:
            yield Finding(INSTALLATION, check, "note", problem)
        elif name == "otel":  # A run works without its traces.
            yield Finding(INSTALLATION, check, "warning", f"needed by {users[name]}, but {problem}")
        else:
            yield Finding(INSTALLATION, check, "failed", f"needed by {users[name]}, but {problem}")


def _find_users(workflow: Workflow | None, inputs: Json) -> dict[str, str]:
    """Return what needs each extra. The embedded model's is checked with the model."""
    users = {}
    if uses_postgres():
        users["postgres"] = "RUNNER_JOURNAL"
    elif workflow and (tool := _find_postgres_tool(workflow, inputs)):
        users["postgres"] = f"the tool `{tool}`"
    if os.environ.get("RUNNER_QUEUE", "").strip():
        users["cluster"] = "RUNNER_QUEUE"
    with suppress(InvalidError):  # A run reports this, and sends no traces.
        if read_settings():
            users["otel"] = "the OTEL_* variables"
    return users


def _find_postgres_tool(workflow: Workflow, inputs: Json) -> str | None:
    for file in workflow.all_workflows():
        scope = {"env": os.environ, "inputs": inputs if file is workflow else {}}
        for name, spec in file.find_callable_tools(file.walk()).items():
            if isinstance(spec, SqlTool) and _render_address(spec, scope).startswith(_POSTGRES_SCHEMES):
                return name
    return None


def _render_address(spec: SqlTool, scope: Json) -> str:
    try:
        return spec.database.render(scope).strip()
    except NodeError:  # It reads a value that only a run has, but its scheme may be plain text.
        return spec.database.text


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ImportError:  # Its parent package is missing.
        return False
