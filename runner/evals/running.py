"""Runs a suite: every variant on every row, and then the scorers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from runner.api.options import Limits, Options
from runner.api.running import checked_values
from runner.api.session import Job
from runner.batch.running import Batch, Tally, Task, identified, opened_batch
from runner.data import Json, digest
from runner.errors import InvalidError, NodeError, suggest
from runner.evals import scorers
from runner.evals.data import DataFile, data_file, sample
from runner.evals.rounds import after_each_round, last_loop
from runner.evals.suite import Suite, Variant
from runner.evals.summary import Summary, summarise
from runner.evals.trials import AfterRound, Trial
from runner.journal.writer import unsealed
from runner.language.inputs import with_paths_from
from runner.language.loader import load, load_spec
from runner.language.values import as_written
from runner.secrets import SECRETS

_ENDED = ("done", "failed", "limit", "invalid")


@dataclass(frozen=True)
class _Planned:
    variant: str
    row: int
    repeat: int
    task: Task
    hidden: Mapping[str, Json]


class Evaluation:
    def __init__(self, file: Path, options: Options, *, rows: int | None, seed: str) -> None:
        """Reads and checks the suite, its workflows and its data. Runs with another `seed` share nothing."""
        self.file, self.folder, self.suite = file, file.parent.absolute(), load_spec(Suite, file)
        self.options = options
        self.variants = self.suite.variants or {"workflow": Variant.model_construct()}
        self.notes = ["The replies were made up (--mock), so the scores mean nothing."] * options.mock
        self.size, self.seed = rows, seed
        self.key: list[Json] = []

    def _plan(self, data: DataFile) -> list[_Planned]:
        hidden, planned = data.hidden_columns(), []
        for name, variant in self.variants.items():
            loaded = load(self.file.parent / (variant.workflow or self.suite.workflow))
            workflow, options = loaded.workflow, self.options.changed(variant.model, None, None)
            for unknown in variant.inputs.keys() - workflow.inputs.fields.keys():
                place = variant.at("inputs", unknown, key=True)
                raise InvalidError(
                    f"{place}: there is no input `{unknown}`; {suggest(unknown, workflow.inputs.fields)}"
                )
            fixed = with_paths_from(self.folder, as_written(variant.inputs, workflow.inputs.json), workflow)
            jobs = [
                Job(loaded, checked_values(loaded, row | fixed), options) for row in data.inputs_for(workflow, fixed)
            ]
            if hidden is not None and len(hidden) != len(jobs):
                raise InvalidError(f"`{data.path}` has rows whose hidden columns or inputs are all empty; fill them in")
            chosen = sample(len(jobs), self.size)
            what = [name, self.seed, workflow.definition, options.models, options.default_model, options.mock]
            self.key.append([what, digest([job.inputs for job in jobs])])
            for repeat in range(1, self.suite.repeats + 1):
                tasks = list(identified([what, repeat], jobs))
                planned += [_Planned(name, at + 1, repeat, tasks[at], hidden[at] if hidden else {}) for at in chosen]
            if (
                len(chosen) < len(jobs)
                and (note := f"A random sample of {len(chosen)} of {len(jobs)} rows.") not in self.notes
            ):
                self.notes.append(note)
            if last_loop(workflow) is None and any(node.kind == "loop" for node in workflow.order):
                self.notes.append(f"`{name}` has no figures by round: calls or routes follow its loop.")
        return sorted(planned, key=lambda plan: (plan.repeat, plan.row))  # so that all variants meet the same load

    async def run(
        self, tally: Tally, notify: Callable[[str], None], *, budget: Limits, concurrency: int | None
    ) -> Summary | None:
        """None where runs are left that wait for a person or for a higher budget: a part of them would mislead."""
        with data_file(self.suite, self.folder) as data:
            planned = self._plan(data)
        limits = (self.suite.budget.limits if self.suite.budget else {}) | dict(budget or {})
        async with opened_batch(self.key, self.options, tally, notify, budget=limits, concurrency=concurrency) as batch:
            specs = self.suite.scorers.items()
            scoring = {name: await scorers.opened(spec, self.folder, batch, self.options) for name, spec in specs}
            await batch.admit(plan.task for plan in planned)
            if tally.earlier:
                notify(f"{tally.earlier:,} of {tally.total:,} runs come from the journal. For new ones, give a --seed.")
            await batch.run((plan.task for plan in planned), retry_failed=False)
            if batch.stopped_by_budget or any(status not in _ENDED for status in tally.statuses):
                return None
            trials: list[Trial] = []
            try:
                await batch.each(planned, lambda plan: _Scoring(batch, scoring, plan).add_to(trials))
            except scorers.UnfinishedError as unfinished:
                tally.statuses[str(unfinished)] += 1
                return None
        trials.sort(key=lambda trial: (trial.row, trial.repeat))
        return summarise(self.suite.name or self.file.name, trials, list(self.variants), list(scoring), self.notes)


class _Scoring:
    """Of one run, and of its loop's earlier rounds."""

    def __init__(self, batch: Batch, scoring: Mapping[str, scorers.Score], plan: _Planned) -> None:
        self.batch, self.scoring, self.plan = batch, scoring, plan
        self.errors: dict[str, str] = {}
        self.known: dict[str, dict[str, float]] = {}

    async def scores(self, output: Json, *, failed: bool) -> dict[str, float]:
        scores = dict.fromkeys(self.scoring, 0.0)
        if failed or (key := digest(output)) in self.known:
            return scores if failed else self.known[key]
        seen = {"output": output, "inputs": self.plan.task.job.inputs, "row": self.plan.hidden}
        for name, score in self.scoring.items():
            try:
                scores[name] = scorers.as_score(await score(seen))
            except NodeError as error:
                self.errors[name] = SECRETS.hide(str(error))
        return self.known.setdefault(key, scores)

    async def add_to(self, trials: list[Trial]) -> None:
        plan, result = self.plan, self.batch.result_of(self.plan.task)
        events: Sequence[Json] = list(unsealed(self.batch.store.events(plan.task.run), strict=False))
        failed = result.status != "done" and result.output is None
        scores = await self.scores(None if failed else events[-1]["output"], failed=failed)
        job, usage = plan.task.job, result.usage
        trial = Trial(
            *(plan.variant, plan.row, plan.repeat, result.run, result.status, SECRETS.hide(job.inputs)),
            *(result.output, result.error, scores, usage.usd, usage.model_calls, usage.seconds),
        )
        loop = last_loop(job.loaded.workflow)
        rounds = [
            AfterRound(await self.scores(then.output, failed=then.failed), then.usd, then.model_calls)
            for then in (after_each_round(job.loaded.workflow, loop, events) if loop else ())
        ]
        if rounds and result.status != "done":  # a higher `max` would have met the same end
            rounds.append(AfterRound(scores, usage.usd, usage.model_calls))
        trials.append(replace(trial, rounds=rounds, scorer_errors=self.errors))
