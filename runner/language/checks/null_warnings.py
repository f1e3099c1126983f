"""Warns where a tool would receive a null as text."""

from collections.abc import Iterator
from typing import Literal

from jinja2 import nodes

from runner.language.checks.narrowing import Guards
from runner.language.checks.nulls import NullFinder
from runner.language.diagnostics import Diagnostic
from runner.language.jinja_ast import INSERT_FILTER, to_chain
from runner.language.templates import Template
from runner.language.tools import CommandTool, HttpTool, McpTool, SqlTool, Tool

Use = Literal["data", "text", "address"]
"""How a tool uses a template's value. A null stays a null in `data`, and the run rejects one in an `address`."""


def get_use(tool: Tool, template: Template) -> Use:
    texts: list[Template | None] = []
    addresses: list[Template | None] = []
    match tool:
        case HttpTool():
            texts = [tool.http.body]
            addresses = [tool.http.url]
        case CommandTool():
            texts = [tool.stdin, tool.cwd]
            addresses = [*tool.command]
        case SqlTool():
            addresses = [tool.database]
        case McpTool():
            addresses = [tool.mcp.url, *(tool.mcp.command or ())]
    if template in texts:
        return "text"
    return "address" if template in addresses else "data"


def check_nulls(template: Template, use: Use, finder: NullFinder, non_null: Guards) -> Iterator[Diagnostic]:
    tree = template.tree
    if tree is None:
        return
    found = list(finder.find_in_text(tree, non_null))
    if use == "text":
        found.extend(finder.find_in_value(tree, non_null))
    elif use == "address":
        rejected = {id(node.node) for node in tree.find_all(nodes.Filter) if node.name == INSERT_FILTER}
        found = [node for node in found if id(node) not in rejected]
    warnings = [_build_warning(template, node) for node in found]
    yield from {warning.message: warning for warning in warnings}.values()


def _build_warning(template: Template, node: nodes.Node) -> Diagnostic:
    chain = to_chain(node)
    if chain:
        name = ".".join(map(str, chain))
        location = template.locate_word(str(chain[-1]), node.lineno)
        problem = f"`{name}` can be null, and the tool would then get it as text, such as `null`"
        hint = f"write `({name} or '')`, guard it with `if {name}`, or write `{name} | tojson` to send `null`"
    else:
        location = template.location
        problem = "this can give null, and the tool would then get it as text, such as `null`"
        hint = "fall back to text, as in `| default('', true)`, or add `| tojson` to send `null`"
    return Diagnostic(location, f"{problem}; {hint}", warning=True)
