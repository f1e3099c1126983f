"""The `loop` node."""

from dataclasses import dataclass, replace

from runner.control.interrupts import BudgetExceeded, PartialResult
from runner.engine.context import Context, Frame, Meta
from runner.engine.modes import ExecutionMode
from runner.errors import NodeError
from runner.journal.events import RoundFinished
from runner.json_data import Json, abbreviate
from runner.language.nodes import Loop, LoopNode


@dataclass(frozen=True)
class _RoundOutcome:
    number: int
    passed: bool
    score: float | None
    result: Json

    def is_better_than(self, other: "_RoundOutcome") -> bool:
        """Compare with an earlier round. Without scores, the later round is the better one."""
        if self.passed or other.score is None:
            return True
        return self.score is not None and self.score > other.score


async def run_loop(node: LoopNode, context: Context, meta: Meta) -> Json:
    loop = node.loop
    mode = context.execution.mode
    earlier_rounds: list[Json] = []
    best: _RoundOutcome | None = None
    meta["stopped"] = "max"
    meta["rounds"] = 0
    for number in range(1, loop.max.evaluate(context.workflow_run.inputs) + 1):
        round_context = _round_context(context, number, earlier_rounds)
        try:
            frame = await context.execution.run_block(loop, round_context)
        except BudgetExceeded as exceeded:
            meta["stopped"] = "budget"
            exceeded.partial_result = PartialResult(best.result) if best else None
            if best and exceeded.path == context.path:  # The loop's own budget ends it normally.
                break
            raise
        outcome = _RoundOutcome(number, _has_passed(loop, frame), _score(loop, frame, mode), frame.output())
        if best is None or outcome.is_better_than(best):
            best = outcome
        meta["rounds"] = number
        meta["kept"] = best.number
        await _record_round(outcome, best, round_context)
        earlier_rounds.append({**frame.results, "meta": frame.metas})
        if frame.ended_with_break or outcome.passed:
            meta["stopped"] = "break" if frame.ended_with_break else "until"
            break

    assert best is not None  # `max` is at least 1.
    succeeded = best.passed if loop.until else meta["stopped"] == "break"
    if not succeeded and mode.must_succeed(loop):
        raise NodeError(_failure_message(loop, len(earlier_rounds)))
    return best.result


def _round_context(context: Context, number: int, earlier_rounds: list[Json]) -> Context:
    previous = earlier_rounds[-1] if earlier_rounds else None
    scope = context.scope.new_child({"round": number, "previous": previous, "rounds": earlier_rounds})
    return context.at(context.call_context.at(f"{context.path}[{number}]"), scope)


def _has_passed(loop: Loop, frame: Frame) -> bool:
    try:
        return loop.until is not None and loop.until.is_true(frame.scope)
    except NodeError:
        if frame.ended_with_break:  # `break` may have skipped the nodes that `until` reads.
            return False
        raise


def _score(loop: Loop, frame: Frame, mode: ExecutionMode) -> float | None:
    if not loop.best:
        return None
    try:
        score = mode.as_score(loop.best.value(frame.scope))
        if not isinstance(score, int | float):
            raise NodeError(f"{loop.best.location}: `best` must be a number, not {abbreviate(score)}")
    except NodeError:
        if frame.ended_with_break:  # `break` may have skipped the nodes that `best` reads.
            return None
        raise
    return score


async def _record_round(outcome: _RoundOutcome, best: _RoundOutcome, context: Context) -> None:
    event = RoundFinished(
        **context.call_context.event_fields(),
        round=outcome.number,
        score=outcome.score,
        passed=outcome.passed,
        result=outcome.result,
        kept=best.number,
    )
    recorded = context.journal.state.rounds.get(context.path)
    if recorded is None or replace(recorded, time=event.time) != event:
        await context.journal.write(event)


def _failure_message(loop: Loop, rounds: int) -> str:
    goal = f"`{loop.until.text}` was not met" if loop.until else "no round ended with `break`"
    unit = "round" if rounds == 1 else "rounds"
    return f"{goal} in {rounds} {unit}"
