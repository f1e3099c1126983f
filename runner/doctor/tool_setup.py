"""The checks of tools: their environment variables, the search provider and the sandbox. No tool is called."""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from pathlib import Path

from runner.doctor.findings import Finding
from runner.doctor.variables import describe_unset_variables, list_required_variables
from runner.errors import InvalidError, format_names
from runner.json_data import Json
from runner.language.builtins import SandboxedTool, SandboxSettings, WebSearch
from runner.language.workflow import Workflow
from runner.tools.builtin.search_provider import resolve_provider
from runner.tools.builtin.settings import render_setting
from runner.tools.protocol import Scope, ToolContext
from runner.tools.sandbox.selection import open_sandbox

_SEARCH_HINT = "set RUNNER_SEARCH to a provider such as `tavily`, `brave` or `searxng`"


async def check_tools(workflow: Workflow, inputs: Json, home: Path) -> AsyncIterator[Finding]:
    """Check the tools that a run of the workflow can call."""
    for file in workflow.all_workflows():
        scope = {"env": dict(os.environ), "inputs": inputs if file is workflow else {}}
        for name, spec in file.find_callable_tools(file.walk()).items():
            subject = f"tool `{name}`" if file is workflow else f"tool `{name}` of {file.path.name}"
            if problem := describe_unset_variables(spec):
                yield Finding(subject, "variables", "failed", problem)
                continue
            if variables := list_required_variables(spec):
                yield Finding(subject, "variables", "ok", f"set: {format_names(variables)}")
            if isinstance(spec, SandboxedTool):
                yield await check_sandbox(subject, spec.with_, home)
            elif isinstance(spec, WebSearch):
                yield await _check_search(subject, spec, scope)


async def check_sandbox(subject: str, settings: SandboxSettings, home: Path) -> Finding:
    """Start the sandbox that a run would choose, and run a test program in it."""
    notices: list[str] = []
    async with AsyncExitStack() as exits:
        context = ToolContext(folder=home, home=home, exits=exits, notify=notices.append)
        try:
            await open_sandbox(settings, context)
        except InvalidError as error:
            return Finding(subject, "sandbox", "failed", str(error))
    if notices:
        hint = "For all of Python, install bubblewrap 0.7 or later on Linux, and allow user namespaces."
        return Finding(subject, "sandbox", "warning", " ".join([*notices, hint]))
    name = "the portable sandbox" if settings.sandbox == "portable" else "bubblewrap"
    return Finding(subject, "sandbox", "ok", f"{name} works")


async def _check_search(subject: str, spec: WebSearch, scope: Scope) -> Finding:
    try:
        provider = await resolve_provider(spec, scope)
        has_documents = provider is None and bool(render_setting(spec.with_.offline, scope))
    except InvalidError as error:
        if _lacks_inputs(spec, scope):
            return Finding(subject, "search", "skipped", "its settings read inputs; check its own file, with `-i`")
        return Finding(subject, "search", "failed", str(error))
    if provider:
        key = f"; {provider.key_source} is set" if provider.api_key else ""
        return Finding(subject, "search", "ok", f"uses `{provider.name}`{key}")
    if has_documents:
        return Finding(subject, "search", "warning", f"it searches bundled documents; for the web, {_SEARCH_HINT}")
    return Finding(subject, "search", "failed", f"it has no provider; {_SEARCH_HINT}")


def _lacks_inputs(spec: WebSearch, scope: Scope) -> bool:
    chains = [chain for template in spec.with_.templates() for chain in template.chains]
    return any(chain[0] == "inputs" and chain[1] not in scope["inputs"] for chain in chains if len(chain) > 1)
