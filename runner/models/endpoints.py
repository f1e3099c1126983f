"""Resolves a node's model alias to the endpoints to try: a model and its fallbacks, each with all its settings."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from runner.control.budget import DEFAULT_MAX_TOKENS
from runner.control.retry import RetryPolicy
from runner.errors import InvalidError, NodeError, suggest
from runner.json_data import Json, digest
from runner.language.settings import ModelSpec
from runner.language.templates import Template
from runner.language.workflow import Workflow
from runner.models.model_table import look_up_context_window, look_up_output_limit
from runner.models.prices import build_price, look_up_price
from runner.models.protocol import Model, Price
from runner.models.providers.routing import can_call_directly
from runner.models.reasoning import thinking_allowance
from runner.secrets import SECRETS

DEFAULT_EMBEDDED_MODEL = "local/HuggingFaceTB/SmolLM2-360M-Instruct"
EVERY_ALIAS = "*"
MOCK = "mock"

_NO_MODEL_MESSAGE = (
    "no model is set: pass `--model openai/gpt-6-luna`, name one under `models` in the file, set RUNNER_MODEL, "
    'or install the embedded model with `pip install ".[local]"`; `--mock` needs no model'
)
_EMPTY_SPEC = ModelSpec.model_construct()


@dataclass(frozen=True)
class ModelSelection:
    """The model options of a run, as opposed to the settings in its workflow files."""

    overrides: Mapping[str, str]
    """Model names by alias, from `--model`."""
    default: str | None
    mock: bool = False

    def validate_aliases(self, workflow: Workflow) -> None:
        """Raise `InvalidError` if an override is for an alias that neither the workflow nor those it calls define."""
        aliases = {"default"}
        for member in workflow.all_workflows():
            aliases.update(member.models)
        for alias in self.overrides:
            if alias != EVERY_ALIAS and alias not in aliases:
                raise InvalidError(f"the workflow has no model alias `{alias}`; {suggest(alias, sorted(aliases))}")

    def get_override(self, alias: str) -> str | None:
        return self.overrides.get(alias) or self.overrides.get(EVERY_ALIAS)


@dataclass(frozen=True)
class Endpoint:
    """One model that a request can be sent to."""

    alias: str
    model: Model
    spec: ModelSpec
    declared_price: Price | None
    """The price from the workflow file, which takes precedence over the price list."""

    @cached_property
    def backend(self) -> str:
        """The kind of backend that serves this model: `local`, `mock`, `direct` or `litellm`."""
        provider = _parse_provider(self.model.name)
        if provider in ("local", MOCK):
            return provider
        if self.spec.via:
            return self.spec.via
        return "direct" if can_call_directly(self.model) else "litellm"

    @cached_property
    def price(self) -> Price | None:
        if declared := self.declared_price:
            return build_price(self.model.name, declared.input, declared.output, declared.cached)
        if self.backend in ("local", MOCK):
            return Price(0, 0)
        return look_up_price(self.model.name)

    @cached_property
    def default_max_tokens(self) -> int:
        """The `max_tokens` to use under a `usd` or `tokens` budget, if the workflow sets none."""
        limits = [DEFAULT_MAX_TOKENS + thinking_allowance(self.model)]
        if model_limit := look_up_output_limit(self.model.name):
            limits.append(model_limit)
        if window := self.context_window:  # Some servers reject a request whose prompt and limit together exceed it.
            limits.append(max(window // 2, 1))
        return min(limits)

    @cached_property
    def context_window(self) -> int | None:
        return self.model.context_window or look_up_context_window(self.model.name)

    @cached_property
    def retry(self) -> RetryPolicy:
        return RetryPolicy.from_spec(self.spec.retry)

    @cached_property
    def settings(self) -> str:
        """A fingerprint of everything except the request that affects a reply."""
        params = dict(self.model.params)
        if self.model.reasoning_effort:
            params.setdefault("reasoning_effort", self.model.reasoning_effort)
        return digest(self.model.name, self.model.temperature, params)


class Endpoints:
    """The endpoints of one workflow. A called workflow that sets no `default` model uses its caller's."""

    def __init__(
        self, workflow: Workflow, inputs: Json, selection: ModelSelection, caller: "Endpoints | None" = None
    ) -> None:
        self.workflow = workflow
        self.selection = selection
        self.caller = caller
        self._scope = {"inputs": inputs, "env": os.environ}
        self._chains: dict[str, list[Endpoint]] = {}

    def for_subworkflow(self, workflow: Workflow, inputs: Json) -> "Endpoints":
        """Return the endpoints of a workflow that this one calls."""
        return Endpoints(workflow, inputs, self.selection, self)

    def chain(self, alias: str) -> list[Endpoint]:
        """Return the endpoint for `alias`, followed by its fallbacks."""
        if alias not in self.workflow.models and self.caller:
            return self.caller.chain(alias)
        if self.selection.mock:
            return [Endpoint(alias, Model(MOCK), _EMPTY_SPEC, None)]
        if alias not in self._chains:
            self._chains[alias] = [self._build_endpoint(member) for member in self.workflow.model_chain(alias)]
        return self._chains[alias]

    def definition_of(self, alias: str) -> Json:
        """Return how the workflow files and `--model` define an alias and its fallbacks, for use in fingerprints.

        Templates are not rendered, so the result does not depend on the environment.
        """
        models = self.workflow.models
        definition: list[Json] = []
        for member in self.workflow.model_chain(alias):
            source = models[member].to_raw() if member in models else None
            definition.append([source, self.selection.get_override(member)])
        if self.caller:
            definition += self.caller.definition_of("default")
        return definition

    def _build_endpoint(self, alias: str) -> Endpoint:
        spec = self.workflow.models.get(alias) or _EMPTY_SPEC
        declared_name = self._render(spec.name)
        base_url = self._render(spec.base_url)
        api_key = self._render(spec.api_key)
        price = Price(spec.price.input, spec.price.output, spec.price.cached) if spec.price else None
        SECRETS.declare(f"models.{alias}.api_key", api_key or "")
        SECRETS.declare_password_in(f"models.{alias}.base_url", base_url or "")

        if self.caller and not declared_name:
            inherited = self.caller.chain("default")[0]
            declared_name = inherited.model.name
            price = price or inherited.declared_price
            if not base_url:  # The caller's API key is only ever sent to the caller's URL.
                base_url = inherited.model.base_url
                api_key = api_key or inherited.model.api_key

        override = self.selection.get_override(alias)
        name = override or self._resolve_name(declared_name)
        if override and declared_name and override != declared_name:
            # The declared price belongs to the declared model, and the URL and API key belong to its provider.
            price = None
            if _parse_provider(override) != _parse_provider(declared_name):
                base_url = None
                api_key = None

        params = spec.params.value(self._scope) if spec.params else {}
        model = Model(
            name,
            base_url,
            api_key,
            spec.temperature,
            params,
            api=spec.api,
            reasoning_effort=spec.reasoning_effort,
            context_window=spec.context_window,
        )
        return Endpoint(alias, model, spec, price)

    def _resolve_name(self, declared_name: str | None) -> str:
        if declared_name:
            return resolve_local_model(declared_name, self.workflow.folder)
        if self.selection.default:
            return self.selection.default
        raise NodeError(_NO_MODEL_MESSAGE)

    def _render(self, template: Template | None) -> str | None:
        """Render an optional setting. A blank result counts as not set."""
        if template is None:
            return None
        return template.render(self._scope).strip() or None


def _parse_provider(model_name: str) -> str:
    return model_name.partition("/")[0]


def resolve_local_model(name: str, base: Path) -> str:
    """Make the folder in `local/FOLDER` absolute, starting from `base`. Return any other name unchanged."""
    provider, _, source = name.partition("/")
    if provider != "local" or not source:
        return name
    folder = base / os.path.expanduser(source)
    if folder.is_dir():
        return f"local/{folder.resolve()}"
    return name


def model_from_env() -> str | None:
    name = os.environ.get("RUNNER_MODEL", "").strip()
    return resolve_local_model(name, Path.cwd()) or None


def default_model() -> str | None:
    """Return the model in RUNNER_MODEL, or else the embedded model if its libraries are installed."""
    from importlib.util import find_spec

    if name := model_from_env():
        return name
    if all(find_spec(library) for library in ("llguidance", "torch", "transformers")):
        return DEFAULT_EMBEDDED_MODEL
    return None
