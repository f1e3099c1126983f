"""Checks before a run's first call, for problems that validating its files cannot find."""

import os
from collections.abc import Iterator

from runner.errors import InvalidError, NodeError, format_names
from runner.json_data import Json
from runner.language.checks.expressions import find_required_env_vars
from runner.language.nodes import Block, Node, PromptNode
from runner.language.spec import Spec
from runner.language.templates import Count
from runner.language.workflow import Workflow
from runner.models.backends import Backends
from runner.models.costs import missing_price_message
from runner.models.endpoints import Endpoint, Endpoints
from runner.models.protocol import ModelError
from runner.tools.loader import ToolLoader


async def check_before_run(
    endpoints: Endpoints, inputs: Json, limits: dict[str, float], loader: ToolLoader, backends: Backends | None
) -> None:
    """Raise `InvalidError` if the run cannot work. With `backends`, each prompt must also have a usable model."""
    workflow = endpoints.workflow
    endpoints.selection.validate_aliases(workflow)
    if not endpoints.selection.mock:
        _check_environment(workflow)
    try:
        for count in _counts(workflow):
            count.evaluate(inputs)
        chains = list(_model_chains(workflow, endpoints, needs_price="usd" in limits))
    except NodeError as error:
        raise InvalidError(str(error)) from error
    await _load_local_tools(workflow, inputs, loader)
    if backends:
        for chain in chains:
            await _check_any_ready(chain, backends)


def _check_environment(workflow: Workflow) -> None:
    variables = set()
    for file in workflow.all_workflows():
        for spec in _used_tools_and_models(file):
            for template in spec.templates():
                variables.update(find_required_env_vars(template))
    unset = sorted(variables - os.environ.keys())
    if unset:
        pronoun = "it" if len(unset) == 1 else "them"
        raise InvalidError(f"the workflow reads {format_names(unset)} from the environment; set {pronoun}")


def _used_tools_and_models(workflow: Workflow) -> list[Spec]:
    nodes = list(workflow.walk())
    aliases = {alias for node in nodes if isinstance(node, PromptNode) for alias in workflow.model_chain(node.model)}
    models = [model for alias, model in workflow.models.items() if alias in aliases]
    return [*workflow.find_callable_tools(nodes).values(), *models]


def _counts(workflow: Workflow) -> Iterator[Count]:
    """Yield the limits, such as `max`, that can depend on the inputs."""
    for node in workflow.walk():
        specs: list[Spec] = [node, *node.next]
        if node.block:
            specs.append(node.block)
        for spec in specs:
            yield from (value for value in vars(spec).values() if isinstance(value, Count))


async def _load_local_tools(workflow: Workflow, inputs: Json, loader: ToolLoader) -> None:
    """Load the Python tools and the built-ins. A called workflow's built-ins wait, because its inputs are not known."""
    scope = {"inputs": inputs, "env": dict(os.environ)}
    for file in workflow.all_workflows():
        for name, spec in file.find_callable_tools(file.walk()).items():
            if spec.kind == "python" or (spec.kind == "builtin" and file is workflow):
                await loader.load(name, spec, file, scope)


async def _check_any_ready(chain: list[Endpoint], backends: Backends) -> None:
    errors = []
    for endpoint in chain:
        try:
            await backends.prepare(endpoint)
            return
        except ModelError as error:
            errors.append(error)
    raise InvalidError(str(errors[0])) from errors[0]


def _model_chains(block: Block, endpoints: Endpoints, *, needs_price: bool) -> Iterator[list[Endpoint]]:
    """Yield each prompt's model with its fallbacks. Raise `NodeError` if a `usd` budget needs an unknown price."""
    for node in block.order:
        node_needs_price = needs_price or _has_usd_budget(node)
        if isinstance(node, PromptNode) and not _depends_on_caller(endpoints, node.model):
            chain = endpoints.chain(node.model)
            for endpoint in chain:
                if node_needs_price and endpoint.price is None:
                    raise NodeError(missing_price_message(endpoint))
            yield chain
        if node.block:
            yield from _model_chains(node.block, endpoints, needs_price=node_needs_price)
        for called in endpoints.workflow.find_called_workflows([node]):
            called_needs_price = node_needs_price or _has_usd_budget(called)
            yield from _model_chains(called, endpoints.for_subworkflow(called, {}), needs_price=called_needs_price)


def _has_usd_budget(owner: Node | Workflow) -> bool:
    return owner.budget is not None and owner.budget.usd is not None


def _depends_on_caller(endpoints: Endpoints, alias: str) -> bool:
    """Return whether a model's settings read the inputs of a called workflow, which are not known yet."""
    if endpoints.caller is None:
        return False
    workflow = endpoints.workflow
    specs = [workflow.models[name] for name in workflow.model_chain(alias) if name in workflow.models]
    reads_inputs = any("inputs" in template.names for spec in specs for template in spec.templates())
    return reads_inputs or _depends_on_caller(endpoints.caller, "default")
