"""How much a model thinks: its `reasoning_effort`, and the output tokens that thinking needs."""

from typing import get_args

from runner.language.settings import Effort
from runner.models.model_table import find_model_entry, supports
from runner.models.protocol import Model

EFFORTS: tuple[Effort, ...] = get_args(Effort)

THINKING_BUDGETS: dict[Effort, int] = {
    "none": 0,
    "minimal": 1024,
    "low": 1024,
    "medium": 2048,
    "high": 4096,
    "xhigh": 8192,
    "max": 16384,
}
"""For the models that take a number of tokens instead of a level. They are LiteLLM's, at Claude's minimum or above."""

_DEFAULT_ALLOWANCE = 16_384
_ALLOWANCES: dict[Effort, int] = {"none": 0, "high": 32_768, "xhigh": 65_536, "max": 65_536}


def requested_effort(model: Model) -> Effort | None:
    """Return the model's `reasoning_effort`. One in `params` takes precedence."""
    in_params = model.params.get("reasoning_effort", model.reasoning_effort)
    return in_params if in_params in EFFORTS else None


def supported_effort(model: Model) -> Effort | None:
    """Return the level nearest to the requested one that the model supports. Return None if it does not reason."""
    effort = requested_effort(model)
    if effort is None or "reasoning_effort" in model.rejected:
        return None
    if not find_model_entry(model.name):  # Only the server knows.
        return effort
    if not supports(model.name, "reasoning"):
        return None
    position = EFFORTS.index(effort)
    towards_medium = EFFORTS[position:] if position < EFFORTS.index("medium") else EFFORTS[position::-1]
    for level in towards_medium:
        if _supports_level(model.name, level):
            return level
    return effort


def thinking_allowance(model: Model) -> int:
    """Return the output tokens to allow for thinking, in addition to those for the answer."""
    if model.thinking_budget:
        return model.thinking_budget
    if effort := supported_effort(model):
        return _ALLOWANCES.get(effort, _DEFAULT_ALLOWANCE)
    return _DEFAULT_ALLOWANCE if "thinking" in model.params or thinks_by_default(model.name) else 0


def thinks_by_default(name: str) -> bool:
    entry = find_model_entry(name)
    if "claude" in name:
        return bool(entry.get("thinking_always_on") or entry.get("thinking_on_by_default"))
    return bool(entry.get("supports_reasoning")) and entry.get("default_reasoning_effort") != "none"


def _supports_level(name: str, level: Effort) -> bool:
    flag = supports(name, f"{level}_reasoning_effort")
    if flag is None:  # The table marks the two highest levels where they exist, and the others where they do not.
        return level not in ("xhigh", "max")
    return flag
