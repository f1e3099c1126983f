"""What a run, a node or a batch has used."""

from dataclasses import dataclass

from runner.journal.events import UsageTotals


@dataclass(slots=True)
class Spend:
    model_calls: int = 0
    tool_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0.0
    unpriced: bool = False
    """Whether `usd` leaves out a call whose price is unknown."""
    seconds: float = 0.0

    def add(self, other: "Spend") -> None:
        """Add everything except the time, because runs overlap."""
        self.model_calls += other.model_calls
        self.tool_calls += other.tool_calls
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        self.usd += other.usd
        self.unpriced |= other.unpriced

    def usage(self) -> UsageTotals:
        return UsageTotals(
            model_calls=self.model_calls,
            tool_calls=self.tool_calls,
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            usd=None if self.unpriced else round(self.usd, 10),
            seconds=round(self.seconds, 3),
        )
