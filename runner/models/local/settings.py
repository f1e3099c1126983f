"""The settings that the embedded model honours."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from runner.errors import suggest
from runner.json_data import Json, abbreviate
from runner.models.protocol import Model, ModelError

_RULES: dict[str, tuple[str, Callable[[float], bool]]] = {
    "temperature": ("a number from 0 up", lambda value: value >= 0),
    "top_p": ("a number above 0 and up to 1", lambda value: 0 < value <= 1),
    "seed": ("a whole number from 0 up", lambda value: isinstance(value, int) and 0 <= value < 2**64),
    "repetition_penalty": ("a number from 0.1 to 10, where 1 is none", lambda value: 0.1 <= value <= 10),
    "target_tokens": ("a whole number above 0", lambda value: isinstance(value, int) and value > 0),
}


@dataclass(frozen=True)
class Settings:
    temperature: float | None = None
    """None leaves it to the request: some variety for free text, none for typed replies and tools."""
    top_p: float = 0.9
    seed: int | None = None
    repetition_penalty: float = 1.15
    target_tokens: int | None = None
    """The length past which a reply ends at its next natural break. None leaves it to the model's size."""

    @classmethod
    def of(cls, model: Model) -> Self:
        merged: dict[str, Json] = {"temperature": model.temperature, **model.params}
        given = {key: value for key, value in merged.items() if value is not None}
        for key, value in given.items():
            if key not in _RULES:
                raise ModelError(f"`{model.name}` has no param `{key}`: {suggest(key, _RULES)}")
            wanted, holds = _RULES[key]
            if type(value) not in (int, float) or not holds(value):
                raise ModelError(f"`{key}` of `{model.name}` must be {wanted}, not {abbreviate(value)}")
        return cls(**given)
