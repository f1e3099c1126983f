"""The choice of the next token."""

import torch

from runner.models.local.settings import Settings

_COLDEST = 1e-4
_LOOP = 24
"""Tokens for which a short run must have repeated to count as a loop."""
_LOOP_PENALTY = 100


class Sampler:
    def __init__(self, settings: Settings, default_temperature: float) -> None:
        self._settings = settings
        self._temperature = default_temperature if settings.temperature is None else settings.temperature
        self._random = torch.Generator()
        self._random.manual_seed(self._random.seed() if settings.seed is None else settings.seed)
        self._used: set[int] = set()
        self._recent: list[int] = []

    def note(self, token: int, piece: bytes) -> None:
        """Subjects `token` to the repetition penalty, unless it is digits: that would change numbers."""
        self._recent = [*self._recent, token][-_LOOP:]
        if not piece.strip().isdigit():
            self._used.add(token)

    def pick(self, scores: torch.Tensor, allowed: bytes, *, penalised: bool) -> int:
        """`allowed` has a byte for each token, which is zero where the grammar forbids it."""
        mask = torch.frombuffer(bytearray(allowed), dtype=torch.uint8)[: len(scores)]
        scores = scores.masked_fill(mask == 0, -torch.inf)
        if penalised and self._settings.repetition_penalty != 1:
            self._penalise(scores)
        if self._temperature < _COLDEST:
            return int(scores.argmax())
        chances, tokens = (scores / self._temperature).softmax(0).sort(descending=True)
        likely = chances[chances.cumsum(0) - chances < self._settings.top_p]
        return int(tokens[torch.multinomial(likely, 1, generator=self._random)])

    def _penalise(self, scores: torch.Tensor) -> None:
        used, penalty = torch.tensor(list(self._used), dtype=torch.long), self._settings.repetition_penalty
        scores[used] = torch.where(scores[used] > 0, scores[used] / penalty, scores[used] * penalty)
        if len(self._recent) == _LOOP:
            for period in range(1, _LOOP // 2 + 1):
                if self._recent[period:] == self._recent[:-period]:
                    scores[self._recent[-period]] -= _LOOP_PENALTY
