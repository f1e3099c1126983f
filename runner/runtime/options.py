"""The options of a run, validated and in the form that the journal stores."""

import math
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

from runner.errors import InvalidError, suggest
from runner.json_data import Json
from runner.language.fields import parse_duration
from runner.language.risk import RISKS, Risk
from runner.language.settings import Budget
from runner.models.endpoints import EVERY_ALIAS, default_model, model_from_env, resolve_local_model

Models = str | Mapping[str, str] | None
Limits = Mapping[str, float | str] | None


@dataclass(frozen=True)
class Options:
    """The names of these fields are part of the journal's format."""

    models: dict[str, str] = field(default_factory=dict)
    """The models of `--model`, by alias."""
    default_model: str | None = None
    """Fixed when the run starts, so that it resumes on the same model."""
    budget: dict[str, float] = field(default_factory=dict)
    approve: Risk | None = None
    mock: bool = False
    reuse: str | None = None
    queue: str | None = None
    """The cluster's queue, if workers execute the run."""
    pool: str | None = None
    """The name of its batch's shared budget."""
    own_lessons: bool = False
    """Whether the run is isolated, as in an evaluation: its `per_run` built-ins start empty and leave nothing."""

    def with_cluster(self, use_cluster: bool | None) -> Self:
        """Move the run to the cluster or off it. None leaves it where it is."""
        if use_cluster is None:
            return self
        return replace(self, queue=default_queue() if use_cluster else None)

    def with_overrides(self, model: Models, budget: Limits, approve: str | None) -> Self:
        """Apply `--model`, `--budget` and `--approve`."""
        models = _parse_models(model)
        if EVERY_ALIAS not in models:
            models = self.models | models
        return replace(
            self,
            models=models,
            default_model=self.default_model or self._default_model_here(),
            budget=self.budget | parse_limits(budget),
            approve=self.approve if approve is None else _parse_approve(approve),
        )

    def to_json(self) -> dict[str, Json]:
        return asdict(self)

    def _default_model_here(self) -> str | None:
        # On a cluster, the worker decides whether it has the embedded model.
        return model_from_env() if self.queue else default_model()


def default_queue() -> str:
    return os.environ.get("RUNNER_QUEUE", "").strip() or "runner"


def parse_limits(budget: Limits) -> dict[str, float]:
    return {key: _parse_limit(key, value) for key, value in (budget or {}).items()}


def _parse_limit(key: str, value: float | str) -> float:
    if key not in Budget.model_fields:
        raise InvalidError(f"`{key}` is not a kind of budget; {suggest(key, Budget.model_fields)}")
    try:
        amount = parse_duration(value) if key == "time" else float(value)
    except (ValueError, TypeError, OverflowError) as error:
        cause = str(error) if key == "time" else f"`{value}` is not a number"
        raise InvalidError(f"the budget `{key}`: {cause}") from error
    is_count = key not in ("usd", "time")
    if not 0 <= amount < math.inf or (is_count and not amount.is_integer()):
        expected = "a whole number" if is_count else "a number"
        raise InvalidError(f"the budget `{key}` must be {expected}, 0 or more")
    return amount


def _parse_models(model: Models) -> dict[str, str]:
    names = {EVERY_ALIAS: model} if isinstance(model, str) else dict(model or {})
    if not all(isinstance(name, str) and name.strip() for name in names.values()):
        raise InvalidError("a model needs a name, such as `openai/gpt-6-luna`")
    return {alias: resolve_local_model(name.strip(), Path.cwd()) for alias, name in names.items()}


def _parse_approve(level: str) -> Risk:
    if level == "critical":
        raise InvalidError("`critical` tools always ask a person; the highest level to approve is `destructive`")
    for risk in RISKS:
        if risk == level:
            return risk
    levels = [risk for risk in RISKS if risk != "critical"]
    raise InvalidError(f"`{level}` is not a risk level; {suggest(str(level), levels)}")
