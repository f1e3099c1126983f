"""From a run that has ended to a trial with its scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from runner.batch.scheduler import Batch, BatchTask
from runner.errors import NodeError
from runner.evals import scorers
from runner.evals.rounds import after_each_round, last_loop
from runner.evals.trials import AfterRound, Trial
from runner.journal.reader import read_unmasked
from runner.json_data import Json, digest
from runner.secrets import SECRETS


@dataclass(frozen=True)
class Planned:
    variant: str
    row: int
    repeat: int
    task: BatchTask
    hidden: Mapping[str, Json]


class Scoring:
    """Of one run, and of its loop's earlier rounds."""

    def __init__(self, batch: Batch, scoring: Mapping[str, scorers.Score], plan: Planned) -> None:
        self.batch, self.scoring, self.plan = batch, scoring, plan
        self.errors: dict[str, str] = {}
        self.known: dict[str, dict[str, float]] = {}

    async def scores(self, output: Json, *, failed: bool) -> dict[str, float]:
        scores = dict.fromkeys(self.scoring, 0.0)
        if failed or (key := digest(output)) in self.known:
            return scores if failed else self.known[key]
        seen = {"output": output, "inputs": self.plan.task.request.inputs, "row": self.plan.hidden}
        for name, score in self.scoring.items():
            try:
                scores[name] = scorers.as_score(await score(seen))
            except NodeError as error:
                self.errors[name] = SECRETS.redact(str(error))
        return self.known.setdefault(key, scores)

    async def trial(self) -> Trial:
        plan, result = self.plan, self.batch.result_of(self.plan.task)
        events: Sequence[Json] = [e.to_json() for e in read_unmasked(self.batch.store, plan.task.run, strict=False)]
        failed = result.status != "done" and result.output is None
        scores = await self.scores(None if failed else events[-1]["output"], failed=failed)
        job, usage = plan.task.request, result.usage
        trial = Trial(
            *(plan.variant, plan.row, plan.repeat, result.run, result.status, SECRETS.redact(job.inputs)),
            *(result.output, result.error, scores, usage.usd, usage.model_calls, usage.seconds),
        )
        loop = last_loop(job.loaded.workflow)
        rounds = [
            AfterRound(await self.scores(then.output, failed=then.failed), then.usd, then.model_calls)
            for then in (after_each_round(job.loaded.workflow, loop, events) if loop else ())
        ]
        unfinished = f"{loop.name}[{len(rounds) + 1}]/" if loop else "/"
        if rounds and any(event.get("path", "").startswith(unfinished) for event in events):  # as with any higher `max`
            rounds.append(AfterRound(scores, usage.usd, usage.model_calls))
        return replace(trial, rounds=rounds, scorer_errors=self.errors)
