"""The options of a run, checked and in the form that the journal keeps."""

import math
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

from runner.errors import InvalidError, suggest
from runner.json_data import Json
from runner.language.fields import seconds_of
from runner.language.risk import RISKS, Risk
from runner.language.settings import Budget
from runner.models.endpoints import EVERY_ALIAS, default_model, model_from_env, resolve_local_model

Models = str | Mapping[str, str] | None
Limits = Mapping[str, float | str] | None


@dataclass(frozen=True)
class Options:
    models: dict[str, str] = field(default_factory=dict)
    default_model: str | None = None
    budget: dict[str, float] = field(default_factory=dict)
    approve: Risk | None = None
    mock: bool = False
    reuse: str | None = None
    queue: str | None = None
    """The cluster's queue, for a run that workers take."""
    pool: str | None = None
    """The name of its batch's budget."""
    own_lessons: bool = False
    """Whether it starts with no lessons and leaves none, as the runs of an evaluation do."""

    def on_cluster(self, wanted: bool | None) -> Self:
        if wanted is None:
            return self
        return replace(self, queue=default_queue() if wanted else None)

    def changed(self, model: Models, budget: Limits, approve: str | None) -> Self:
        given = {EVERY_ALIAS: model} if isinstance(model, str) else dict(model or {})
        if not all(isinstance(name, str) and name.strip() for name in given.values()):
            raise InvalidError("a model needs a name, such as `openai/gpt-4o-mini`")
        models = {alias: resolve_local_model(name.strip(), Path.cwd()) for alias, name in given.items()}
        return replace(
            self,
            models=models if EVERY_ALIAS in models else self.models | models,
            default_model=self.default_model or (model_from_env() if self.queue else default_model()),
            budget=self.budget | parse_limits(budget),
            approve=_level(approve) if approve is not None else self.approve,
        )

    def to_json(self) -> dict[str, Json]:
        return asdict(self)


def default_queue() -> str:
    return os.environ.get("RUNNER_QUEUE", "").strip() or "runner"


def _level(approve: str) -> Risk:
    if approve == "critical":
        raise InvalidError("`critical` tools always ask a person; the highest level to approve is `destructive`")
    for risk in RISKS:
        if risk == approve:
            return risk
    raise InvalidError(f"`{approve}` is no risk level; {suggest(str(approve), RISKS[:-1])}")


def parse_limits(budget: Limits) -> dict[str, float]:
    return {key: _limit(key, value) for key, value in (budget or {}).items()}


def _limit(key: str, value: float | str) -> float:
    if key not in Budget.model_fields:
        raise InvalidError(f"`{key}` is no kind of budget; {suggest(key, Budget.model_fields)}")
    try:
        amount = seconds_of(value) if key == "time" else float(value)
    except (ValueError, TypeError, OverflowError) as error:
        raise InvalidError(f"the budget `{key}`: {error if key == 'time' else f'`{value}` is no number'}") from None
    if not 0 <= amount < math.inf or (key not in ("usd", "time") and not amount.is_integer()):
        raise InvalidError(f"the budget `{key}` has to be a {'' if key == 'usd' else 'whole '}number from 0 up")
    return amount
