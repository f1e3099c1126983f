"""Lists the distinct models that a workflow can call, with the settings that a run would give them."""

from collections.abc import Iterator

from runner.doctor.findings import Finding
from runner.doctor.variables import describe_unset_variables
from runner.errors import NodeError
from runner.json_data import Json
from runner.language.nodes import PromptNode
from runner.language.workflow import Workflow
from runner.models.endpoints import Endpoint, Endpoints, ModelSelection


class _UnknownInputsError(Exception):
    """A model's settings read inputs that have no value yet."""


class _SeparateEndpoints(Endpoints):
    """Builds each model without its fallbacks, so that an error in one does not hide the others."""

    def chain(self, alias: str) -> list[Endpoint]:
        return [self.find_owner(alias).build(alias)]

    def find_owner(self, alias: str) -> "_SeparateEndpoints":
        """Return the endpoints of the workflow that defines `alias`: this one, or one that calls it."""
        if alias not in self.workflow.models and isinstance(self.caller, _SeparateEndpoints):
            return self.caller.find_owner(alias)
        return self

    def build(self, alias: str) -> Endpoint:
        spec = self.workflow.models.get(alias)
        if spec and (problem := describe_unset_variables(spec)):
            raise NodeError(problem)
        reads_inputs = spec is not None and any("inputs" in template.names for template in spec.templates())
        if reads_inputs and self.caller:
            raise _UnknownInputsError(f"its settings read inputs; check {self.workflow.path} on its own, with `-i`")
        try:
            return self._build_endpoint(alias)
        except NodeError as error:
            if reads_inputs:
                raise _UnknownInputsError(f"its settings read inputs ({error}); give them with `-i`") from error
            raise


def find_endpoints(workflow: Workflow, inputs: Json, selection: ModelSelection) -> Iterator[Endpoint | Finding]:
    """Yield each distinct model once, or a finding in place of one whose settings cannot be evaluated."""
    root = _SeparateEndpoints(workflow, inputs, selection)
    items: list[Endpoint | Finding] = []
    for owner, alias in _find_aliases(root):
        subject = f"model `{alias}`" if owner is root else f"model `{alias}` of {owner.workflow.path.name}"
        item: Endpoint | Finding
        try:
            item = owner.build(alias)
        except _UnknownInputsError as error:
            item = Finding(subject, "settings", "skipped", str(error))
        except NodeError as error:
            item = Finding(subject, "settings", "failed", str(error))
        if not any(_is_same(item, other) for other in items):
            items.append(item)
            yield item


def _find_aliases(endpoints: _SeparateEndpoints) -> Iterator[tuple[_SeparateEndpoints, str]]:
    """Yield the alias of each prompt and of its fallbacks, here and in the workflows that this one calls."""
    nodes = list(endpoints.workflow.walk())
    for alias in dict.fromkeys(node.model for node in nodes if isinstance(node, PromptNode)):
        owner = endpoints.find_owner(alias)
        for member in owner.workflow.model_chain(alias):
            yield owner, member
    for called in endpoints.workflow.find_called_workflows(nodes):
        yield from _find_aliases(_SeparateEndpoints(called, {}, endpoints.selection, endpoints))


def _is_same(first: Endpoint | Finding, second: Endpoint | Finding) -> bool:
    if isinstance(first, Endpoint) and isinstance(second, Endpoint):
        return first.model == second.model and first.backend == second.backend
    return first == second
