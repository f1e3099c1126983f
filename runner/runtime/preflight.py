"""What can be found wrong with a run before its first call, besides its files."""

import os
from collections.abc import Iterator

from runner.errors import InvalidError, NodeError, format_names
from runner.json_data import Json
from runner.language.checks.expressions import variables_of
from runner.language.nodes import Block, Node, PromptNode
from runner.language.spec import Spec
from runner.language.templates import Count
from runner.language.workflow import Workflow
from runner.models.backends import Backends
from runner.models.endpoints import Endpoint, Endpoints
from runner.models.gateway import missing_price_message
from runner.models.protocol import ModelError
from runner.tools.toolbox import ToolLoader


async def check_before_run(
    endpoints: Endpoints, inputs: Json, limits: dict[str, float], opener: ToolLoader, backends: Backends | None
) -> None:
    """Raises `InvalidError`. With `backends`, the first model of each node has to be ready too."""
    workflow, choice = endpoints.workflow, endpoints.choice
    choice.check_against(workflow)
    if not choice.mock and (unset := sorted(_variables(workflow) - os.environ.keys())):
        raise InvalidError(
            f"the workflow reads {format_names(unset)} from the environment; set {'them' if unset[1:] else 'it'}"
        )
    try:
        for count in _counts(workflow):
            count.of(inputs)
        chains = list(_chains(workflow, endpoints, "usd" in limits))
    except NodeError as error:
        raise InvalidError(str(error)) from None
    for file in workflow.all_workflows():
        for name, spec in file.tools_of(file.walk()).items():
            if spec.kind == "python" or (spec.kind == "builtin" and file is workflow):
                await opener.open(name, spec, file, {"inputs": inputs, "env": dict(os.environ)})
    if backends:
        for chain in chains:
            await _check_ready(chain, backends)


async def _check_ready(chain: list[Endpoint], backends: Backends) -> None:
    faults = []
    for endpoint in chain:
        try:
            await backends.ready(endpoint)
            return
        except ModelError as error:
            faults.append(str(error))
    raise InvalidError(faults[0])


def _variables(workflow: Workflow) -> set[str]:
    specs: list[Spec] = []
    for file in workflow.all_workflows():
        nodes = list(file.walk())
        specs += file.tools_of(nodes).values()
        used = {node.model for node in nodes if isinstance(node, PromptNode)}
        aliases = {other for alias in used for other in file.model_chain(alias)}
        specs += (model for alias, model in file.models.items() if alias in aliases)
    return {name for spec in specs for template in spec.templates() for name in variables_of(template)}


def _counts(workflow: Workflow) -> Iterator[Count]:
    for node in workflow.walk():
        for spec in (node, *node.next, *([node.block] if node.block else [])):
            yield from (value for value in vars(spec).values() if isinstance(value, Count))


def _chains(block: Block, endpoints: Endpoints, counts_usd: bool) -> Iterator[list[Endpoint]]:
    """The models that each prompt can reach. Raises where one of them lacks a price that a budget needs."""
    for node in block.order:
        priced = counts_usd or _has_usd_budget(node)
        if isinstance(node, PromptNode) and not _depends_on_caller(endpoints, node.model):
            yield (chain := endpoints.chain(node.model))
            for endpoint in chain:
                if priced and endpoint.price is None:
                    raise NodeError(missing_price_message(endpoint))
        if node.block:
            yield from _chains(node.block, endpoints, priced)
        for file in endpoints.workflow.files_of([node]):
            yield from _chains(file, endpoints.inside(file, {}), priced or _has_usd_budget(file))


def _has_usd_budget(owner: Node | Workflow) -> bool:
    return owner.budget is not None and owner.budget.usd is not None


def _depends_on_caller(endpoints: Endpoints, alias: str) -> bool:
    """The inputs of a called file are not known yet."""
    if endpoints.caller is None:
        return False
    specs = (endpoints.workflow.models.get(other) for other in endpoints.workflow.model_chain(alias))
    reads_inputs = any("inputs" in template.names for spec in specs if spec for template in spec.templates())
    return reads_inputs or _depends_on_caller(endpoints.caller, "default")
