"""Runs a suite: every variant on every row, and then the scorers."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from runner.batch.scheduler import Batch, BatchProgress, assign_run_ids, open_batch
from runner.errors import InvalidError, suggest
from runner.evals import scorers
from runner.evals.dataset import DataFile, data_file, sample
from runner.evals.rounds import last_loop
from runner.evals.scoring import Planned, Scoring
from runner.evals.suite import Suite, Variant
from runner.evals.summary import Summary, summarise
from runner.evals.trials import Trial
from runner.json_data import Json
from runner.language.checks.expressions import variables_of
from runner.language.inputs import with_paths_from
from runner.language.loader import load, load_spec
from runner.language.settings import limits_of
from runner.language.validation import as_written
from runner.language.workflow import Workflow
from runner.report.formatting import counted
from runner.runtime.inputs import validate_inputs
from runner.runtime.options import Limits, Options
from runner.runtime.request import RunRequest
from runner.secrets import SECRETS

_ENDED = ("done", "failed", "limit", "invalid")


class Evaluation:
    def __init__(self, file: Path, options: Options, *, rows: int | None, seed: str) -> None:
        """Reads and checks the suite, its workflows and its data. Runs with another `seed` share nothing."""
        self.file, self.folder, self.suite = file, file.parent.absolute(), load_spec(Suite, file)
        self.options = replace(options, own_lessons=True)  # the statistics take runs to be independent
        self.variants = self.suite.variants or {"workflow": Variant.model_construct()}
        self.notes = ["The replies were made up (--mock), so the scores mean nothing."] * options.mock
        self.size, self.seed = rows, seed
        self.key: list[Json] = []

    def _plan(self, data: DataFile) -> list[Planned]:
        planned, answers = list[Planned](), None
        for name, variant in self.variants.items():
            jobs, hidden = self._jobs(variant, data)
            if hidden != (answers := answers or hidden):
                raise InvalidError(f"the variants read different rows of `{data.origin}`; set `sheet` or `header_row`")
            chosen, workflow, options = sample(len(jobs), self.size), jobs[0].loaded.workflow, jobs[0].options
            models = [options.models, options.default_model, _model_variables(workflow), options.mock]
            what = [name, self.seed, workflow.definition, workflow.modules(), models]
            for repeat in range(1, self.suite.repeats + 1):
                tasks = list(assign_run_ids([what, repeat], ((job, job.inputs) for job in jobs)))
                planned += [Planned(name, at + 1, repeat, tasks[at], hidden[at]) for at in chosen]
            self.key.append([what, tasks[0].run])
            if last_loop(workflow) is None and any(node.kind == "loop" for node in workflow.order):
                self.notes.append(f"`{name}` has no figures by round: calls or routes follow its loop.")
        if len(chosen) < len(jobs):
            self.notes.append(f"A random sample of {len(chosen)} of {len(jobs)} rows.")
        return sorted(planned, key=lambda plan: (plan.repeat, plan.row))  # so that all variants meet the same load

    def _jobs(self, variant: Variant, data: DataFile) -> tuple[list[RunRequest], list[Json]]:
        """With the hidden columns of each."""
        loaded = load(self.file.parent / (variant.workflow or self.suite.workflow))
        workflow, options = loaded.workflow, self.options.with_overrides(variant.model, None, None)
        for unknown in variant.inputs.keys() - workflow.inputs.fields.keys():
            place = variant.at("inputs", unknown, key=True)
            raise InvalidError(f"{place}: there is no input `{unknown}`; {suggest(unknown, workflow.inputs.fields)}")
        fixed = with_paths_from(self.folder, as_written(variant.inputs, workflow.inputs.json), workflow)
        rows = data.rows_for(workflow, fixed)
        return [RunRequest(loaded, validate_inputs(loaded, given | fixed), options) for given, _ in rows], [
            h for _, h in rows
        ]

    async def run(
        self, tally: BatchProgress, notify: Callable[[str], None], *, budget: Limits, concurrency: int | None
    ) -> Summary | str:
        """`paused` or `limit` where runs are left that wait: a part of them would mislead."""
        with data_file(self.suite, self.folder) as data:
            planned = self._plan(data)
        limits = limits_of(self.suite.budget) | dict(budget or {})
        async with open_batch(self.key, self.options, tally, notify, budget=limits, concurrency=concurrency) as batch:
            specs = self.suite.scorers.items()
            scoring = {
                name: await scorers.opened(spec, self.folder, batch, self.options, self.seed) for name, spec in specs
            }
            await batch.prepare(plan.task for plan in planned)
            if notice := _from_earlier(batch, planned):
                notify(notice)
            await batch.run((plan.task for plan in planned), retry_failed=False)
            trials: list[Trial] = []

            async def score(plan: Planned) -> None:
                with suppress(scorers.UnfinishedError):  # which holds up no other judge
                    trials.append(await Scoring(batch, scoring, plan).trial())

            if not batch.stopped_by_budget and all(status in _ENDED for status in tally.statuses):
                await batch.for_each(planned, score)
            if len(trials) < len(planned):
                return "limit" if batch.stopped_by_budget else "paused"
        trials.sort(key=lambda trial: (trial.row, trial.repeat))
        return summarise(self.suite.name or self.file.name, trials, list(self.variants), list(scoring), self.notes)


def _from_earlier(batch: Batch, planned: Sequence[Planned]) -> str | None:
    """What becomes of the runs that the journal has."""
    known = [(plan.task, status) for plan in planned if (status := batch.store.status_of(plan.task.run))]
    again = sum(status == "failed" and batch.has_unanswered_request(task) for task, status in known)
    ended = sum(status in ("done", "failed") for _, status in known) - again
    counts = {
        "Taken from the journal": ended,
        "Tried again, since a provider gave no reply": again,
        "Taken up where they stopped": len(known) - ended - again,
    }
    lines = [f"{what}: {count:,} of {counted(len(planned), 'run')}." for what, count in counts.items() if count]
    anew = "To run all anew, give a new --seed: an edit of data that a tool reads is not noticed."
    return "\n".join([*lines, anew]) if known else None


def _model_variables(workflow: Workflow) -> Json:
    """What the environment says about its models, secrets aside."""
    templates = (
        one for file in workflow.all_workflows() for model in file.models.values() for one in model.templates()
    )
    return {name: SECRETS.redact(os.environ.get(name)) for template in templates for name in variables_of(template)}
