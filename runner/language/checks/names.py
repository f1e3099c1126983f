"""Checks the names that a file defines and uses outside templates: nodes, routes, models, tools and arguments."""

from collections.abc import Iterator, Mapping

from runner.errors import format_names, suggest
from runner.json_data import Json
from runner.language.checks.route_warnings import check_route_warnings
from runner.language.diagnostics import Diagnostic, SourceLocation
from runner.language.nodes import Block, ForEach, Handler, Loop, Node, PromptNode, Route, ToolNode, WorkflowNode
from runner.language.templates import DataTemplate, find_templates
from runner.language.tools import McpTool, Tool
from runner.language.validation import Schema
from runner.language.workflow import Workflow

RESERVED_NAMES = frozenset(
    {"inputs", "run", "meta", "prompts", "env", "end", "break", "self"}
    | {"true", "false", "null", "none", "True", "False", "None", "and", "or", "not", "in", "is", "if", "else"}
)


def check_names(workflow: Workflow) -> Iterator[Diagnostic]:
    first_by_name: dict[str, Node] = {}
    for node in workflow.walk():
        first = first_by_name.setdefault(node.name, node)
        if first is not node:
            message = f"duplicate node `{node.name}`, first on line {first.location.line + 1}; rename one"
            yield Diagnostic(node.location, message)
        yield from _check_node_references(node, workflow)
    yield from _check_block(workflow, RESERVED_NAMES, outer_nodes={})
    for model in workflow.models.values():
        for index, alias in enumerate(model.fallback):
            yield from _check_model_alias(alias, model.locate("fallback", index), workflow)
    for name, tool in workflow.tools.items():
        yield from _check_bound_arguments(name, tool)
        yield from _check_tool_fallback(name, tool, workflow)


def _check_block(block: Block, reserved: frozenset[str], outer_nodes: Mapping[str, Node]) -> Iterator[Diagnostic]:
    """Check a block's node names and routes. `outer_nodes` are the earlier nodes of the enclosing blocks."""
    block_variables: set[str] = set()
    if isinstance(block, Loop):
        block_variables = {"round", "rounds", "previous"}
    elif isinstance(block, ForEach):
        block_variables = {"index"}
        yield from _check_new_name(block.as_, block.locate("as"), RESERVED_NAMES | {"index", *outer_nodes})
        reserved |= {block.as_}
    reserved |= block_variables
    for name in block_variables & outer_nodes.keys():
        yield from _check_shadowed_node(outer_nodes[name], block)

    earlier_nodes = dict(outer_nodes)
    for node in block.order:
        yield from _check_new_name(node.name, node.location, reserved)
        yield from _check_after(node, block, earlier_nodes)
        for route in node.next:
            yield from _check_route(route, node, block)
        if isinstance(node.on_error, Handler):
            yield from _check_route(node.on_error, node, block)
        if node.block:
            yield from _check_block(node.block, reserved, earlier_nodes)
        earlier_nodes[node.name] = node
    yield from check_route_warnings(block)


def _check_new_name(name: str, location: SourceLocation, reserved: frozenset[str]) -> Iterator[Diagnostic]:
    if not name.isidentifier():
        fixed = "_".join(name.replace("-", " ").split())
        hint = "start with a letter, and use only letters, digits and `_`"
        if fixed.isidentifier():
            hint = f"did you mean `{fixed}`?"
        yield Diagnostic(location, f"`{name}` is not a valid name, so a template could not read it; {hint}")
    elif name in reserved:
        yield Diagnostic(location, f"`{name}` already has a meaning here; choose another name")


def _check_shadowed_node(outer_node: Node, block: Block) -> Iterator[Diagnostic]:
    """Warn if a block reads one of its variables, such as `round`, that has the same name as an outer node."""
    name = outer_node.name
    is_read_by_block = any(name in template.names for template in block.templates())
    if is_read_by_block or any(name in node.reads for node in block.order):
        message = f"inside the block on line {block.locate().line + 1}, the block's own `{name}` hides this node"
        yield Diagnostic(outer_node.location, f"{message}; choose another name", warning=True)


def _check_after(node: Node, block: Block, earlier_nodes: Mapping[str, Node]) -> Iterator[Diagnostic]:
    for index, name in enumerate(node.after):
        if name not in earlier_nodes:
            hint = "move that node above this one" if name in block.nodes else suggest(name, earlier_nodes)
            yield Diagnostic(node.locate("after", index), f"there is no node `{name}` before this one; {hint}")


def _check_route(route: Route | Handler, node: Node, block: Block) -> Iterator[Diagnostic]:
    location = route.locate("to")
    exits = ["end", "break"] if isinstance(block, Loop) else ["end"]
    points_backwards = route.to in block.position and block.position[route.to] <= block.position[node.name]
    if route.to == "break" and not isinstance(block, Loop):
        yield Diagnostic(location, "`break` ends a loop, but this node is not directly inside one; use `end`")
    elif route.to not in block.nodes and route.to not in exits:
        hint = suggest(route.to, [*block.nodes, *exits])
        yield Diagnostic(location, f"there is no node `{route.to}` in this block; {hint}")
    elif points_backwards and isinstance(route, Handler):
        yield Diagnostic(location, "`on_error` must point to a later node; to retry, route back from there with `max`")
    elif points_backwards and not route.has("max"):
        example = f"next: [{{to: {route.to}, max: 3}}]"
        yield Diagnostic(location, f"a route that points backwards needs `max`, as in `{example}`")


def _check_node_references(node: Node, workflow: Workflow) -> Iterator[Diagnostic]:
    """Check the model and the tools that a node names, and the arguments that it passes."""
    if isinstance(node, PromptNode):
        yield from _check_model_alias(node.model, node.locate("model"), workflow)
        yield from _check_agent_settings(node)
        for index, name in enumerate(node.tools):
            yield from _check_tool_name(name, node.locate("tools", index), workflow, allow_server=True)
    elif isinstance(node, ToolNode):
        yield from _check_tool_name(node.tool, node.locate("tool"), workflow, allow_server=False)
        tool = workflow.tool(node.tool)
        if tool and tool.known_params and not node.has_errors:
            yield from _check_arguments(node, "args", node.args, tool.known_params, tool.bound)
    elif isinstance(node, WorkflowNode) and not node.has_errors and not node.workflow.workflow.has_errors:
        yield from _check_arguments(node, "with", node.with_, node.workflow.workflow.inputs, bound={})


def _check_agent_settings(node: PromptNode) -> Iterator[Diagnostic]:
    if node.has("tools") or node.has_errors:
        return
    for key in ("explain", "max_steps"):
        if node.has(key):
            yield Diagnostic(node.locate(key, key=True), f"`{key}` has no effect without `tools`", warning=True)


def _check_model_alias(alias: str, location: SourceLocation, workflow: Workflow) -> Iterator[Diagnostic]:
    models_failed_to_parse = workflow.has("models") and "models" not in workflow.model_fields_set
    if models_failed_to_parse or alias == "default" or alias in workflow.models:
        return
    if "/" in alias:
        hint = f"give it an alias under `models`, as in `fast: {alias}`"
    else:
        hint = suggest(alias, dict.fromkeys(["default", *workflow.models]))
    yield Diagnostic(location, f"unknown model alias `{alias}`; {hint}")


def _check_tool_name(
    name: str, location: SourceLocation, workflow: Workflow, *, allow_server: bool
) -> Iterator[Diagnostic]:
    """Check a reference to `TOOL` or `SERVER.TOOL`. With `allow_server`, it may name a whole MCP server."""
    tool = workflow.tool(name)
    server, _, member = name.partition(".")
    # A tool that failed to parse has an empty kind. It may have been meant as an MCP server.
    if tool is None or (member and tool.kind not in ("mcp", "")):
        hint = suggest(name, workflow.tools) if workflow.tools else "declare it under `tools`"
        yield Diagnostic(location, f"unknown tool `{name}`; {hint}")
    elif isinstance(tool, McpTool) and not member and not allow_server:
        yield Diagnostic(location, f"`{name}` is an MCP server; name one of its tools, as in `{name}.TOOL`")
    elif isinstance(tool, McpTool) and member and tool.only and member not in tool.only:
        yield Diagnostic(location, f"`{member}` is not in the `only` list of `{server}`; {suggest(member, tool.only)}")


def _check_bound_arguments(name: str, tool: Tool) -> Iterator[Diagnostic]:
    """Check `bind` against the parameters that a tool takes from its Python function or its workflow."""
    params = tool.known_params
    if tool.kind not in ("python", "workflow") or tool.params or not params or params.json.get("additionalProperties"):
        return
    for key in tool.bound.keys() - params.fields.keys():
        message = f"`{name}` has no parameter `{key}`; {suggest(key, params.fields)}"
        yield Diagnostic(tool.locate("bind", key, key=True), message)


def _check_tool_fallback(name: str, tool: Tool, workflow: Workflow) -> Iterator[Diagnostic]:
    if not tool.fallback:
        return
    location = tool.locate("fallback")
    yield from _check_tool_name(tool.fallback, location, workflow, allow_server=False)

    fallbacks = _follow_fallbacks(name, workflow)
    if name in fallbacks:
        yield Diagnostic(location, f"these fallbacks form a cycle: {format_names([name, *fallbacks])}; delete one")
    elif mismatched := _find_mismatched_params(tool, workflow.tool(tool.fallback)):
        message = f"a fallback must take the same params, but `{tool.fallback}` differs in {format_names(mismatched)}"
        yield Diagnostic(location, message)


def _follow_fallbacks(name: str, workflow: Workflow) -> list[str]:
    """Return a tool's fallback, then that tool's fallback, and so on until the chain ends or repeats."""
    fallbacks: list[str] = []
    tool = workflow.tool(name)
    while tool and tool.fallback and tool.fallback not in fallbacks:
        fallbacks.append(tool.fallback)
        tool = workflow.tool(tool.fallback)
    return fallbacks


def _find_mismatched_params(tool: Tool, fallback: Tool | None) -> list[str]:
    """Return the parameters that the fallback requires but would not get, or would get but does not accept."""
    if not tool.known_params or not fallback or not fallback.known_params:
        return []
    params = tool.known_params.without(tool.bound)
    fallback_params = fallback.known_params.without(fallback.bound)
    mismatched = set(fallback_params.json["required"]) - set(params.fields) - set(tool.bound)
    if not fallback_params.json.get("additionalProperties"):
        mismatched |= set(params.fields) - set(fallback_params.fields)
    return sorted(mismatched)


def _check_arguments(
    node: Node, key: str, passed: DataTemplate | None, params: Schema, bound: Mapping[str, object]
) -> Iterator[Diagnostic]:
    """Check the arguments that a node passes under `key`, which is `args` or `with`."""
    arguments = passed.root if passed else {}
    if not isinstance(arguments, dict):
        return
    params = params.without(bound)
    has_unknown_argument = False
    for name, value in arguments.items():
        if name in bound:
            yield Diagnostic(node.locate(key, name, key=True), f"`{name}` is set by the tool's `bind`; delete it here")
        elif name in params.fields:
            yield from _check_literal_argument(name, value, params.fields[name], node.locate(key, name))
        elif not params.json.get("additionalProperties"):
            has_unknown_argument = True
            yield Diagnostic(
                node.locate(key, name, key=True), f"unknown argument `{name}`; {suggest(name, params.fields)}"
            )
    if has_unknown_argument:
        return  # It is probably a misspelling of the missing argument, which needs no second error.
    if missing := [name for name in params.json["required"] if name not in arguments]:
        location = node.locate(key if passed else node.kind, key=True)
        yield Diagnostic(location, f"missing required {format_names(missing)} under `{key}`")


def _check_literal_argument(name: str, value: Json, schema: Json, location: SourceLocation) -> Iterator[Diagnostic]:
    """Validate an argument against its parameter's schema, unless its value is known only at run time."""
    if any(template.tree is not None for template in find_templates(value)):
        return
    _, errors = Schema(schema).conform(DataTemplate(value).value({}))
    hint = "; quote it" if schema == {"type": "string"} and value is not None else ""
    for error in errors:
        yield Diagnostic(location, f"invalid value for `{name}`: {error}{hint}")
