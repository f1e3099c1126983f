"""The nodes that do one plain thing: `value`, `fail`, `tool` and `workflow`."""

from functools import partial

from runner.engine.context import Context, Meta
from runner.engine.workflows import run_subworkflow
from runner.errors import NodeError
from runner.json_data import Json, abbreviate
from runner.language.nodes import FailNode, ToolNode, ValueNode, WorkflowNode
from runner.language.templates import Tree
from runner.tools.calls import ToolRequest


async def run_value(node: ValueNode, context: Context, meta: Meta) -> Json:
    return node.value.value(context.scope)


async def run_fail(node: FailNode, context: Context, meta: Meta) -> Json:
    raise NodeError(node.fail.render(context.scope).strip())


async def run_tool(node: ToolNode, context: Context, meta: Meta) -> Json:
    order = ToolRequest(context.spot, "1", node.tool, _arguments(node.args, "args", context))
    outcome = await context.walk.tools.call(order, context.file.toolbox, partial(run_subworkflow, context))
    if outcome.error is not None:
        raise NodeError(f"the tool `{node.tool}` failed: {outcome.error}", refused=outcome.refused)
    return outcome.result


async def run_workflow(node: WorkflowNode, context: Context, meta: Meta) -> Json:
    return await run_subworkflow(context, node.workflow.workflow, _arguments(node.with_, "with", context), context.spot)


def _arguments(written: Tree | None, key: str, context: Context) -> Json:
    arguments = written.value(context.scope) if written else {}
    if not isinstance(arguments, dict):
        raise NodeError(f"`{key}` has to give names with their values, not {abbreviate(arguments)}")
    return arguments
