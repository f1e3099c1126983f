"""The measurements that an evaluation takes of each run."""

from dataclasses import dataclass, field

from runner.json_data import Json


@dataclass(frozen=True)
class RoundScore:
    """What a run would have scored and cost if its loop's `max` had been this round."""

    scores: dict[str, float]
    usd: float | None
    model_calls: int


@dataclass(frozen=True)
class Trial:
    """One run of one variant on one row."""

    variant: str
    row: int
    repeat: int
    run: str | None
    status: str
    inputs: Json
    output: Json
    error: str | None
    scores: dict[str, float]
    """By scorer, from 0 to 1. All are 0 if the run has no output."""
    usd: float | None
    """None if a price is unknown."""
    model_calls: int
    seconds: float
    rounds: list[RoundScore] = field(default_factory=list)
    """One for each round that finished. Empty if there is no loop, or none of its rounds finished."""
    scorer_errors: dict[str, str] = field(default_factory=dict)
    """By scorer. A scorer that fails gives 0."""

    @property
    def has_output(self) -> bool:
        return self.status == "done" or self.output is not None

    def is_scored(self, scorer: str) -> bool:
        """Return whether the score is a real one, and not a 0 that stands for a failure."""
        if not self.has_output:
            return False
        # The error may be from an earlier round, so a positive score is still real.
        return scorer not in self.scorer_errors or self.scores[scorer] > 0
