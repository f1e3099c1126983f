"""Run one workflow file: the run's own, or one that a node or a tool calls."""

from collections import ChainMap
from collections.abc import Callable
from typing import Any

from runner.control.budget import time_limit
from runner.control.call_context import CallContext
from runner.engine.context import Context, Execution, WorkflowRun
from runner.engine.template_time import find_time_limit
from runner.journal.events import RunStarted
from runner.journal.histories import Histories
from runner.json_data import Json
from runner.language.settings import get_limits
from runner.language.template_timer import apply_time_limit
from runner.language.templates import Template
from runner.language.workflow import Workflow
from runner.models.endpoints import Endpoints
from runner.tools.toolbox import Toolbox


async def run_workflow(
    execution: Execution,
    endpoints: Endpoints,
    inputs: Json,
    call_context: CallContext,
    histories: Histories,
    caller: Context | None = None,
) -> Json:
    """Run the workflow that `endpoints` belongs to, and return its output."""
    workflow = endpoints.workflow
    toolbox = await _load_tools(execution, workflow, inputs, call_context, caller)
    scope = _root_scope(workflow, inputs, execution.journal.state.start)
    workflow_run = WorkflowRun(workflow, inputs, endpoints, toolbox, caller)
    frame = await execution.run_block(workflow, Context(execution, workflow_run, call_context, scope, histories))
    with apply_time_limit(find_time_limit(call_context.budgets)):
        return frame.output()


async def run_subworkflow(caller: Context, workflow: Workflow, inputs: Json, call_context: CallContext) -> Json:
    execution = caller.execution
    inputs = execution.mode.check_inputs(workflow, inputs, caller.workflow_run.workflow.folder)
    endpoints = caller.workflow_run.endpoints.for_subworkflow(workflow, inputs)
    call_context = call_context.with_budget(get_limits(workflow.budget), execution.journal.state)
    return await run_workflow(execution, endpoints, inputs, call_context, histories={}, caller=caller)


def run_variables(start: RunStarted) -> dict[str, Json]:
    """Return what templates see as `run`."""
    return {"id": start.run, "thread": start.thread, "started_at": start.time}


async def _load_tools(
    execution: Execution, workflow: Workflow, inputs: Json, call_context: CallContext, caller: Context | None
) -> Toolbox:
    budgets = call_context.budgets
    if call_context.path in execution.journal.state.entered_blocks:
        # A replay needs the tools even if no time is left.
        budgets = tuple(budget for budget in budgets if budget.seconds_left)
    caller_policy = caller.workflow_run.toolbox.policy if caller else None
    async with time_limit(budgets):
        return await Toolbox.load(workflow, inputs, execution.tool_loader, caller_policy)


def _root_scope(workflow: Workflow, inputs: Json, start: RunStarted) -> ChainMap[str, Any]:
    variables = {"inputs": inputs, "run": run_variables(start)}
    prompts = {name: _as_function(template, variables) for name, template in workflow.prompts.items()}
    return ChainMap({**variables, "prompts": prompts, "meta": ChainMap()})


def _as_function(template: Template, variables: dict[str, Json]) -> Callable[..., str]:
    return lambda **arguments: template.render(variables | arguments)
