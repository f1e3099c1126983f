"""Turn `time` budgets into a limit that templates can watch."""

from collections.abc import Sequence

from runner.control.budget import BudgetTracker
from runner.language.template_timer import DEFAULT_LIMIT, DEFAULT_SECONDS, TimeLimit


def find_time_limit(budgets: Sequence[BudgetTracker], *, is_replay: bool = False) -> TimeLimit:
    """Return the limit that stops a template when a `time` budget runs out."""
    timed = [budget for budget in reversed(budgets) if "time" in budget.limits]
    if not timed:
        return DEFAULT_LIMIT
    earliest = min(timed, key=lambda budget: budget.deadline)
    if is_replay:  # What once finished in time must finish again, even if no time is left.
        return TimeLimit(seconds=max(DEFAULT_SECONDS, earliest.limits["time"]))
    return TimeLimit(earliest.deadline, make_error=lambda: earliest.exceeded("time"))
