"""The `value`, `fail`, `tool` and `workflow` nodes."""

from functools import partial

from runner.engine.context import Context
from runner.engine.workflows import run_subworkflow
from runner.errors import NodeError
from runner.json_data import Json, abbreviate
from runner.language.nodes import FailNode, ToolNode, ValueNode, WorkflowNode
from runner.language.templates import DataTemplate
from runner.tools.calls import ToolRequest


def run_value(node: ValueNode, context: Context) -> Json:
    return node.value.value(context.scope)


def fail_error(node: FailNode, context: Context) -> NodeError:
    return NodeError(node.fail.render(context.scope).strip())


async def run_tool(node: ToolNode, context: Context) -> Json:
    args = _evaluate_arguments(node.args, "args", context)
    request = ToolRequest(context.call_context, position="1", name=node.tool, args=args)
    toolbox = context.workflow_run.toolbox
    outcome = await context.execution.tools.call(request, toolbox, partial(run_subworkflow, context))
    if outcome.error is not None:
        raise NodeError(f"the tool `{node.tool}` failed: {outcome.error}", refused=outcome.refused)
    return outcome.result


async def run_workflow_node(node: WorkflowNode, context: Context) -> Json:
    inputs = _evaluate_arguments(node.with_, "with", context)
    return await run_subworkflow(context, node.workflow.workflow, inputs, context.call_context)


def _evaluate_arguments(template: DataTemplate | None, key: str, context: Context) -> Json:
    arguments = template.value(context.scope) if template else {}
    if not isinstance(arguments, dict):
        raise NodeError(f"`{key}` must be a mapping of names to values, not {abbreviate(arguments)}")
    return arguments
