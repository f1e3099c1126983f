"""What an evaluation measures."""

from dataclasses import dataclass, field

from runner.json_data import Json


@dataclass(frozen=True)
class AfterRound:
    """What a run would have scored and cost, had its loop's `max` been this round."""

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
    """By scorer, from 0 to 1. All 0 where the run gave no output."""
    usd: float | None
    """None where a price is unknown."""
    model_calls: int
    seconds: float
    rounds: list[AfterRound] = field(default_factory=list)
    """One for each round that finished. Empty where there is no loop, or no round of it ended."""
    scorer_errors: dict[str, str] = field(default_factory=dict)
    """By scorer. Such a score counts as 0."""

    @property
    def has_output(self) -> bool:
        return self.status == "done" or self.output is not None

    def is_scored(self, scorer: str) -> bool:
        """False where its 0 only stands for a failure. The scorer's error may be that of an earlier round."""
        return self.has_output and (scorer not in self.scorer_errors or self.scores[scorer] > 0)
