"""Apply the scorers to a run that has ended."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from runner import log
from runner.batch.scheduler import Batch, BatchTask
from runner.errors import NodeError
from runner.evals.rounds import find_final_loop, replay_rounds
from runner.evals.scorers import ScoreFunction, convert_to_score
from runner.evals.trials import RoundScore, Trial
from runner.journal.events import Event, NodeEvent, RunFinished
from runner.journal.reader import read_unmasked
from runner.json_data import Json, digest
from runner.secrets import SECRETS


@dataclass(frozen=True)
class PlannedTrial:
    variant: str
    row: int
    repeat: int
    task: BatchTask
    hidden: Mapping[str, Json]
    """The row's columns for scorers."""


class TrialScorer:
    """Scores one run, and the earlier rounds of its loop."""

    def __init__(self, batch: Batch, scorers: Mapping[str, ScoreFunction], planned: PlannedTrial) -> None:
        self._batch = batch
        self._scorers = scorers
        self._planned = planned
        self._errors: dict[str, str] = {}
        self._scores_by_digest: dict[str, dict[str, float]] = {}

    async def score(self) -> Trial:
        planned = self._planned
        result = self._batch.result_of(planned.task)
        # The result has its secrets masked, and scorers need the real output.
        events = list(read_unmasked(self._batch.store, planned.task.run, strict=False))
        if result.status != "done" and result.output is None:
            scores = self._zero_scores()
        else:
            finish_events = [event for event in events if isinstance(event, RunFinished)]
            scores = await self._score_output(finish_events[-1].output)

        usage = result.usage
        rounds = await self._score_rounds(events, final=RoundScore(scores, usage.usd, usage.model_calls))
        return Trial(
            variant=planned.variant,
            row=planned.row,
            repeat=planned.repeat,
            run=result.run,
            status=result.status,
            inputs=SECRETS.redact(planned.task.request.inputs),
            output=result.output,
            error=result.error,
            scores=scores,
            usd=usage.usd,
            model_calls=usage.model_calls,
            seconds=usage.seconds,
            rounds=rounds,
            scorer_errors=self._errors,
        )

    async def _score_rounds(self, events: Sequence[Event], final: RoundScore) -> list[RoundScore]:
        workflow = self._planned.task.request.loaded.workflow
        loop = find_final_loop(workflow)
        if loop is None:
            return []

        rounds = []
        for outcome in replay_rounds(workflow, loop, events):
            if outcome.failed:
                scores = self._zero_scores()
            else:
                scores = await self._score_output(outcome.output)
            rounds.append(RoundScore(scores, outcome.usd, outcome.model_calls))

        next_round = f"{loop.name}[{len(rounds) + 1}]/"
        began_next_round = any(isinstance(event, NodeEvent) and event.path.startswith(next_round) for event in events)
        if rounds and began_next_round:
            rounds.append(final)  # The run ended inside that round, as it would with any higher `max`.
        return rounds

    async def _score_output(self, output: Json) -> dict[str, float]:
        """Apply every scorer, once for each distinct output. A scorer that fails gives 0."""
        key = digest(output)
        if key in self._scores_by_digest:
            return self._scores_by_digest[key]

        variables = {"output": output, "inputs": self._planned.task.request.inputs, "row": self._planned.hidden}
        scores = self._zero_scores()
        for name, scorer in self._scorers.items():
            try:
                scores[name] = convert_to_score(await scorer(variables))
            except NodeError as error:
                log.debug("scorer failed", scorer=name, run=self._planned.task.run, exception=error)
                self._errors[name] = SECRETS.redact(str(error))
        self._scores_by_digest[key] = scores
        return scores

    def _zero_scores(self) -> dict[str, float]:
        return dict.fromkeys(self._scorers, 0.0)
