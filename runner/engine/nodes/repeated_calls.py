"""Detect an agent that makes the same calls again and again."""

from collections import Counter

from runner.json_data import Json, digest

REPEATED = "this call was not run, since it is identical to your last; use the result you have, or try another"
REPEATED_AGAIN = "repeated"
"""For the rest of a long run of identical calls in one reply, which would otherwise fill the context."""
CYCLE = "this call was not run, since you are repeating the same calls and get the same results; use those results"


class RepeatDetector:
    def __init__(self) -> None:
        self._last_call: str | None = None
        self._in_a_row = 0
        self._is_explained = False
        self._last_results: dict[str, str] = {}
        self._unchanged: Counter[str] = Counter()
        """How often each call has given its previous result again, since anything new happened."""

    def start_step(self) -> None:
        self._is_explained = False

    def check(self, name: str, args: Json, max_repeats: int) -> str | None:
        """Count a call that the model has made. Return the error for the model if the call must not run."""
        call = digest(name, args)
        if call != self._last_call:
            self._last_call = call
            self._in_a_row = 0
            self._is_explained = False
        self._in_a_row += 1
        if self._in_a_row > max_repeats:
            error = REPEATED_AGAIN if self._is_explained else REPEATED
            self._is_explained = True
            return error
        if call not in self._last_results:
            self._unchanged.clear()
        if self._unchanged[call] >= max(max_repeats - 1, 1):
            return CYCLE
        return None

    def record_result(self, name: str, args: Json, result: str) -> None:
        call = digest(name, args)
        if self._last_results.get(call) == result:
            self._unchanged[call] += 1
        else:
            self._last_results[call] = result
            self._unchanged.clear()
