"""The names that a file gives and uses outside its templates: nodes, routes, models, tools and arguments."""

from collections.abc import Iterator, Mapping

from runner.errors import format_names, suggest
from runner.language.checks.route_warnings import check_paths
from runner.language.diagnostics import Diagnostic, SourceLocation
from runner.language.nodes import Block, ForEach, Handler, Loop, Node, PromptNode, ToolNode, WorkflowNode
from runner.language.templates import Tree, templates_in
from runner.language.tools import McpTool, Tool
from runner.language.validation import Schema
from runner.language.workflow import Workflow

RESERVED = frozenset(
    {"inputs", "run", "meta", "prompts", "env", "end", "break", "self"}
    | {"true", "false", "null", "none", "True", "False", "None", "and", "or", "not", "in", "is", "if", "else"}
)


def check_names(workflow: Workflow) -> Iterator[Diagnostic]:
    seen: dict[str, Node] = {}
    for node in workflow.walk():
        if (first := seen.setdefault(node.name, node)) is not node:
            yield Diagnostic(
                node.location, f"duplicate node `{node.name}`, first on line {first.location.line + 1}; rename one"
            )
        yield from _uses(node, workflow)
    yield from _block(workflow, RESERVED, {})
    for model in workflow.models.values():
        for index, other in enumerate(model.fallback):
            yield from _model(other, model.at("fallback", index), workflow)
    for name, tool in workflow.tools.items():
        yield from _definition(name, tool, workflow)


def _name(name: str, place: SourceLocation, taken: frozenset[str]) -> Iterator[Diagnostic]:
    if not name.isidentifier():
        mend = f"did you mean `{fixed}`?" if (fixed := "_".join(name.replace("-", " ").split())).isidentifier() else ""
        yield Diagnostic(
            place, f"a template could not read `{name}`; {mend or 'start with a letter, and use no signs'}"
        )
    elif name in taken:
        yield Diagnostic(place, f"`{name}` already has a meaning here; choose another name")


def _block(block: Block, taken: frozenset[str], around: Mapping[str, Node]) -> Iterator[Diagnostic]:
    own = {"round", "rounds", "previous"} if isinstance(block, Loop) else set()
    if isinstance(block, ForEach):
        yield from _name(block.as_, block.at("as"), RESERVED | {"index", *around})
        taken, own = taken | {block.as_}, {"index"}
    for name in own & around.keys():
        if any(name in part.names for part in block.templates()) or any(name in node.reads for node in block.order):
            hidden = f"inside the block on line {block.at().line + 1}, `{name}` is that block's own and not this node"
            yield Diagnostic(around[name].location, f"{hidden}; choose another name", warning=True)
    taken |= own
    above = dict(around)
    for node in block.order:
        yield from _name(node.name, node.location, taken)
        for index, name in enumerate(node.after):
            if name not in above:
                mend = "move that node above this one" if name in block.nodes else suggest(name, above)
                yield Diagnostic(node.at("after", index), f"no node `{name}` comes before this one; {mend}")
        yield from _routes(node, block)
        if node.block:
            yield from _block(node.block, taken, above)
        above[node.name] = node
    yield from check_paths(block)


def _routes(node: Node, block: Block) -> Iterator[Diagnostic]:
    here = block.position[node.name]
    exits = ["end", "break"] if isinstance(block, Loop) else ["end"]
    handlers = [node.on_error] if isinstance(node.on_error, Handler) else []
    for route in node.next + handlers:
        place = route.at("to")
        if route.to == "break" and route.to not in exits:
            yield Diagnostic(place, "`break` ends a loop, and this node is not directly inside one; use `end`")
        elif route.to not in (*block.nodes, *exits):
            yield Diagnostic(
                place, f"no node `{route.to}` is in this block; {suggest(route.to, [*block.nodes, *exits])}"
            )
        elif block.position.get(route.to, here + 1) > here:
            continue
        elif isinstance(route, Handler):
            yield Diagnostic(place, "`on_error` leads to a later node; to try again, route back from there with `max`")
        elif not route.has("max"):
            yield Diagnostic(
                place, f"a route that points backwards needs `max`, as in `next: [{{to: {route.to}, max: 3}}]`"
            )


def _uses(node: Node, workflow: Workflow) -> Iterator[Diagnostic]:
    if isinstance(node, PromptNode):
        yield from _model(node.model, node.at("model"), workflow)
        for key in ("explain", "max_steps") if not node.has("tools") and not node.faulty else ():
            if node.has(key):
                yield Diagnostic(node.at(key, key=True), f"`{key}` has no effect without `tools`", warning=True)
        for index, name in enumerate(node.tools):
            yield from _tool(name, node.at("tools", index), workflow, single=False)
    elif isinstance(node, ToolNode):
        yield from _tool(node.tool, node.at("tool"), workflow, single=True)
        if (tool := workflow.tool(node.tool)) and tool.known_params and not node.faulty:
            yield from _arguments(node, "args", node.args, tool.known_params, tool.bound)
    elif isinstance(node, WorkflowNode) and not node.faulty and not node.workflow.workflow.faulty:
        yield from _arguments(node, "with", node.with_, node.workflow.workflow.inputs, {})


def _model(alias: str, place: SourceLocation, workflow: Workflow) -> Iterator[Diagnostic]:
    readable = "models" in workflow.model_fields_set or not workflow.has("models")
    if readable and alias not in (aliases := {"default": None, **workflow.models}):
        mend = f"give it an alias under `models`, as in `fast: {alias}`" if "/" in alias else suggest(alias, aliases)
        yield Diagnostic(place, f"unknown model alias `{alias}`; {mend}")


def _tool(name: str, place: SourceLocation, workflow: Workflow, *, single: bool) -> Iterator[Diagnostic]:
    tool, part = workflow.tool(name), name.partition(".")[2]
    if tool is None or (part and tool.kind not in ("mcp", "")):
        mend = suggest(name, workflow.tools) if workflow.tools else "declare it under `tools`"
        yield Diagnostic(place, f"unknown tool `{name}`; {mend}")
    elif isinstance(tool, McpTool) and single and not part:
        yield Diagnostic(place, f"`{name}` is an MCP server; name one of its tools, as in `{name}.TOOL`")
    elif isinstance(tool, McpTool) and part and tool.only and part not in tool.only:
        yield Diagnostic(place, f"`{part}` is not in the `only` of `{name}`; {suggest(part, tool.only)}")


def _definition(name: str, tool: Tool, workflow: Workflow) -> Iterator[Diagnostic]:
    params = tool.known_params
    if tool.kind in ("python", "workflow") and params and not params.json.get("additionalProperties"):
        for key in tool.bound.keys() - params.fields.keys() if not tool.params else ():
            yield Diagnostic(
                tool.at("bind", key, key=True), f"`{name}` takes no `{key}`; {suggest(key, params.fields)}"
            )
    if not tool.fallback:
        return
    place, chain = tool.at("fallback"), [name]
    yield from _tool(tool.fallback, place, workflow, single=True)
    while (link := workflow.tool(chain[-1])) and link.fallback and link.fallback not in chain[1:]:
        chain.append(link.fallback)
    if name in chain[1:]:
        yield Diagnostic(place, f"these fallbacks go round in a circle: {format_names(chain)}; delete one")
    elif params and (other := workflow.tool(tool.fallback)) and other.known_params:
        own, theirs = params.without(tool.bound), other.known_params.without(other.bound)
        unfit = set(theirs.json["required"]) - set(own.fields) - set(tool.bound)
        unfit |= set() if theirs.json.get("additionalProperties") else set(own.fields) - set(theirs.fields)
        if unfit:
            yield Diagnostic(
                place,
                f"a fallback takes the same params, but `{tool.fallback}` differs in {format_names(sorted(unfit))}",
            )


def _arguments(
    node: Node, key: str, given: Tree | None, params: Schema, bound: Mapping[str, object]
) -> Iterator[Diagnostic]:
    arguments = given.root if given else {}
    if not isinstance(arguments, dict):
        return
    params, misspelt = params.without(bound), False
    for name, value in arguments.items():
        if name in bound:
            yield Diagnostic(node.at(key, name, key=True), f"`{name}` is fixed by the tool's `bind`; delete it here")
        elif name not in params.fields and not params.json.get("additionalProperties"):
            misspelt = True
            yield Diagnostic(node.at(key, name, key=True), f"unknown argument `{name}`; {suggest(name, params.fields)}")
        elif name in params.fields and all(template.tree is None for template in templates_in(value)):
            for fault in Schema(params.fields[name]).conform(Tree(value).value({}))[1]:
                mend = "; quote it" if params.fields[name] == {"type": "string"} and value is not None else ""
                yield Diagnostic(node.at(key, name), f"`{name}` does not fit: {fault}{mend}")
    if not misspelt and (missing := [name for name in params.json["required"] if name not in arguments]):
        yield Diagnostic(
            node.at(key if given else node.kind, key=True), f"{format_names(missing)} has to be given under `{key}`"
        )
