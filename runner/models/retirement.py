"""Finds the models that LiteLLM's table marks as retiring or retired, and what replaces them."""

from dataclasses import dataclass
from datetime import date

from runner.language.diagnostics import Diagnostic
from runner.language.workflow import Workflow
from runner.models.model_table import find_model_entry


@dataclass(frozen=True)
class Retirement:
    model: str
    day: date
    successor: str | None

    def describe(self, today: date) -> str:
        verb = "was retired" if self.day <= today else "retires"
        fix = f"its successor is `{self.successor}`" if self.successor else "choose another model"
        return f"`{self.model}` {verb} on {self.day}; {fix}"


def find_retirement(name: str, today: date) -> Retirement | None:
    """Return the model's retirement, or None if the table has no date for it."""
    day = _look_up_day(name)
    if day is None:
        return None
    return Retirement(name, day, _find_successor(name, available_after=max(day, today)))


def warn_of_retirements(workflow: Workflow, today: date) -> list[Diagnostic]:
    """Return a warning for each retiring model that this file, or one that it calls, names in plain text."""
    warnings = []
    for file in workflow.all_workflows():
        for spec in file.models.values():
            if spec.name and (retirement := find_retirement(spec.name.text.strip(), today)):
                warnings.append(Diagnostic(spec.locate("name"), retirement.describe(today), warning=True))
    return warnings


def _look_up_day(name: str) -> date | None:
    try:
        return date.fromisoformat(str(find_model_entry(name).get("deprecation_date")))
    except ValueError:
        return None


def _find_successor(name: str, available_after: date) -> str | None:
    """Follow the successors to the first that outlives `available_after`. Many in the table are retiring too."""
    seen = {name}
    while (successor := _look_up_successor(name)) and successor not in seen:
        day = _look_up_day(successor)
        if day is None or day > available_after:
            return successor
        seen.add(successor)
        name = successor
    return None


def _look_up_successor(name: str) -> str | None:
    """Return the successor as a workflow must write it. The table lists some providers' models without a prefix."""
    successor = find_model_entry(name).get("successor_model")
    if not isinstance(successor, str):
        return None
    provider, slash, _ = name.partition("/")
    if not slash or successor.startswith(f"{provider}/"):
        return successor
    with_prefix = f"{provider}/{successor}"
    if find_model_entry(with_prefix):
        return with_prefix
    return successor if "/" in successor and find_model_entry(successor) else None
