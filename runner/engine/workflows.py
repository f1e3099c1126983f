"""Runs one file: the run's own, or one that a node or a tool calls."""

from collections import ChainMap
from collections.abc import Callable
from typing import Any

from runner.control.budget import time_limit
from runner.control.call_context import CallContext
from runner.engine.context import Context, Execution, WorkflowRun
from runner.journal.histories import Histories
from runner.json_data import Json
from runner.language.inputs import check_inputs
from runner.language.settings import limits_of
from runner.language.templates import Template
from runner.language.workflow import Workflow
from runner.models.endpoints import Endpoints
from runner.tools.toolbox import Toolbox


async def run_workflow(
    walk: Execution,
    endpoints: Endpoints,
    inputs: Json,
    spot: CallContext,
    histories: Histories,
    caller: Context | None = None,
) -> Json:
    workflow, start = endpoints.workflow, walk.journal.record.start
    replays = spot.path in walk.journal.record.entered  # which takes the tools, even where no time is left
    async with time_limit([allowance for allowance in spot.allowances if allowance.seconds_left or not replays]):
        toolbox = await Toolbox.open(workflow, inputs, walk.opener, caller.file.toolbox.policy if caller else None)
    shared = {"inputs": inputs, "run": {"id": start["run"], "thread": start["thread"], "started_at": start["time"]}}
    prompts = {name: _callable(template, shared) for name, template in workflow.prompts.items()}
    scope: ChainMap[str, Any] = ChainMap(shared | {"prompts": prompts, "meta": ChainMap()})
    context = Context(walk, WorkflowRun(workflow, inputs, endpoints, toolbox, caller), spot, scope, histories)
    return (await walk.run_block(workflow, context)).output()


async def run_subworkflow(caller: Context, workflow: Workflow, given: Json, spot: CallContext) -> Json:
    if caller.walk.mock:  # made-up values need not fit
        inputs = workflow.inputs.conform(given)[0]
    else:
        inputs = check_inputs(workflow, given, caller.file.workflow.folder)
    spot = spot.under(limits_of(workflow.budget), caller.walk.journal.record)
    return await run_workflow(caller.walk, caller.file.endpoints.inside(workflow, inputs), inputs, spot, {}, caller)


def _callable(template: Template, shared: dict[str, Json]) -> Callable[..., str]:
    return lambda **arguments: template.render(shared | arguments)
