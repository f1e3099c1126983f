"""The `loop` node."""

from contextlib import suppress
from dataclasses import dataclass

from runner.control.interrupts import BudgetExceeded, PartialResult
from runner.engine.context import Context, Frame, Meta
from runner.errors import NodeError
from runner.json_data import Json, abbreviate
from runner.language.nodes import Loop, LoopNode
from runner.language.template_output import MOCK_TEXT


@dataclass(frozen=True)
class _Round:
    number: int
    result: Json
    score: float | None
    passed: bool

    def beats(self, kept: "_Round | None", loop: Loop) -> bool:
        if kept is None or self.passed or loop.best is None or kept.score is None:
            return True
        return self.score is not None and self.score > kept.score


async def run(node: LoopNode, context: Context, meta: Meta) -> Json:
    loop, path = node.loop, context.spot.path
    earlier: list[Json] = []
    kept: _Round | None = None
    meta |= {"stopped": "max", "rounds": 0}
    for number in range(1, loop.max.of(context.file.inputs) + 1):
        names = {"round": number, "previous": earlier[-1] if earlier else None, "rounds": earlier}
        inside = context.at(context.spot.at(f"{path}[{number}]"), context.scope.new_child(names))
        try:
            frame = await context.walk.run_block(loop, inside)
        except BudgetExceeded as limit:
            meta["stopped"], limit.so_far = "budget", PartialResult(kept.result) if kept else None
            if limit.path != path or kept is None:
                raise
            break
        finished = _judged(loop, frame, number)
        kept = finished if finished.beats(kept, loop) else kept
        assert kept is not None
        meta |= {"rounds": number, "kept": kept.number}
        _record(finished, kept, inside)
        earlier.append({**frame.results, "meta": frame.metas})
        if frame.broke or finished.passed:
            meta["stopped"] = "break" if frame.broke else "until"
            break
    assert kept is not None
    succeeded = kept.passed if loop.until else meta["stopped"] == "break"
    if (
        loop.on_limit == "fail" and not succeeded and not context.walk.mock
    ):  # made-up replies cannot be expected to pass
        goal = f"`{loop.until.text}` was not met" if loop.until else "no round ended with `break`"
        raise NodeError(f"{goal} in {meta['rounds']} round{'s' * (meta['rounds'] != 1)}")
    return kept.result


def _judged(loop: Loop, frame: Frame, number: int) -> _Round:
    passed, score = False, None
    excused = (NodeError,) if frame.broke else ()  # `break` may have left the judges out
    with suppress(*excused):
        passed = loop.until is not None and loop.until.holds(frame.scope)
    with suppress(*excused):
        value = loop.best.value(frame.scope) if loop.best else None
        value = 0 if value == MOCK_TEXT else value
        if loop.best and not isinstance(value, int | float):
            raise NodeError(f"{loop.best.location}: `best` has to give a number, not {abbreviate(value)}")
        score = value
    return _Round(number, frame.output(), score, passed)


def _record(finished: _Round, kept: _Round, context: Context) -> None:
    journal = context.walk.journal
    verdict = {"round": finished.number, "score": finished.score, "passed": finished.passed}
    verdict |= {"result": finished.result, "kept": kept.number}
    if not verdict.items() <= journal.record.rounds.get(context.spot.path, {}).items():
        journal.write("round.finished", context.spot.location | verdict)
