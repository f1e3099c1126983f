"""The generation settings that the embedded model supports, and their validation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

from runner.errors import suggest
from runner.json_data import Json, abbreviate
from runner.models.protocol import Model, ModelError


class _ParamRule(NamedTuple):
    expected: str
    is_valid: Callable[[float], bool]


_PARAM_RULES = {
    "temperature": _ParamRule("a number of 0 or more", lambda value: value >= 0),
    "top_p": _ParamRule("a number above 0 and at most 1", lambda value: 0 < value <= 1),
    "seed": _ParamRule("a whole number of 0 or more", lambda value: isinstance(value, int) and 0 <= value < 2**64),
    "repetition_penalty": _ParamRule("a number from 0.1 to 10 (1 means no penalty)", lambda value: 0.1 <= value <= 10),
    "target_tokens": _ParamRule("a whole number above 0", lambda value: isinstance(value, int) and value > 0),
}


@dataclass(frozen=True)
class GenerationSettings:
    temperature: float | None = None
    """If None, it depends on the request: free text is sampled, and typed replies and tool use are greedy."""
    top_p: float = 0.9
    seed: int | None = None
    repetition_penalty: float = 1.15
    target_tokens: int | None = None
    """The length past which a reply ends at its next natural break. If None, it depends on the model's size."""

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """Read the model's `temperature` and `params`. Raise `ModelError` for an unknown or invalid one."""
        merged: dict[str, Json] = {"temperature": model.temperature, **model.params}
        params = {key: value for key, value in merged.items() if value is not None}
        for key, value in params.items():
            if key not in _PARAM_RULES:
                raise ModelError(f"`{model.name}` has no param `{key}`: {suggest(key, _PARAM_RULES)}")
            rule = _PARAM_RULES[key]
            if type(value) not in (int, float) or not rule.is_valid(value):
                raise ModelError(f"`{key}` of `{model.name}` must be {rule.expected}, not {abbreviate(value)}")
        return cls(**params)
