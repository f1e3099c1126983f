"""Run a suite: every variant on every row, and then the scorers."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from runner import log
from runner.batch.scheduler import Batch, BatchProgress, assign_run_ids, open_batch
from runner.errors import InvalidError, suggest
from runner.evals.dataset import DataFile, open_data_file, sample_indexes
from runner.evals.rounds import find_final_loop
from runner.evals.scorers import JudgeUnfinishedError, ScoreFunction, load_scorer
from runner.evals.scoring import PlannedTrial, TrialScorer
from runner.evals.suite import Suite, Variant
from runner.evals.summary import Summary, summarize
from runner.evals.trials import Trial
from runner.json_data import Json
from runner.language.checks.expressions import find_required_env_vars
from runner.language.inputs import resolve_input_paths
from runner.language.loader import load, load_spec
from runner.language.settings import get_limits
from runner.language.validation import yaml_to_json
from runner.language.workflow import Workflow
from runner.report.formatting import format_count
from runner.runtime.inputs import validate_inputs
from runner.runtime.options import Limits, Options
from runner.runtime.request import RunRequest
from runner.secrets import SECRETS

_SCORABLE_STATUSES = ("done", "failed", "limit", "invalid")


class Evaluation:
    def __init__(self, file: Path, options: Options, *, rows: int | None, seed: str) -> None:
        """Load the suite. `rows` is the size of a sample. Evaluations with different seeds share no runs."""
        self.file = file
        self.folder = file.parent.absolute()
        self.suite = load_spec(Suite, file)
        self.options = replace(options, own_lessons=True)  # The statistics assume that runs are independent.
        self.variants = self.suite.variants or {"workflow": Variant.model_construct()}
        self.sample_size = rows
        self.seed = seed
        self.batch_key: list[Json] = []
        self.notes: list[str] = []
        if options.mock:
            self.notes.append("The replies are mock values (--mock), so the scores mean nothing.")

    async def run(
        self, progress: BatchProgress, notify: Callable[[str], None], *, budget: Limits, concurrency: int | None
    ) -> Summary | str:
        """Return the summary, or `paused` or `limit` if any run is still waiting: a partial report would mislead."""
        with open_data_file(self.suite, self.folder) as data:
            planned = self._plan_trials(data)
        tasks = [trial.task for trial in planned]
        limits = get_limits(self.suite.budget) | dict(budget or {})

        async with open_batch(
            self.batch_key, self.options, progress, notify, budget=limits, concurrency=concurrency
        ) as batch:
            scorers = {}
            for name, spec in self.suite.scorers.items():
                scorers[name] = await load_scorer(spec, self.folder, batch, self.options, self.seed)
            await batch.prepare(tasks)
            if notice := _describe_existing_runs(batch, planned):
                notify(notice)
            await batch.run(tasks, retry_failed=False)

            trials = []
            if not batch.stopped_by_budget and all(status in _SCORABLE_STATUSES for status in progress.statuses):
                trials = await _score_trials(batch, scorers, planned)
            if len(trials) < len(planned):
                return "limit" if batch.stopped_by_budget else "paused"

        trials.sort(key=lambda trial: (trial.row, trial.repeat))
        return summarize(self.suite.name or self.file.name, trials, list(self.variants), list(scorers), self.notes)

    def _plan_trials(self, data: DataFile) -> list[PlannedTrial]:
        """Check every variant against the data, and return the runs to make. Also fill `batch_key` and `notes`."""
        planned: list[PlannedTrial] = []
        baseline_hidden: list[Json] = []
        for name, variant in self.variants.items():
            requests, hidden = self._build_requests(variant, data)
            if not baseline_hidden:
                baseline_hidden = hidden
            if hidden != baseline_hidden:
                raise InvalidError(f"the variants read different rows of `{data.origin}`; set `sheet` or `header_row`")
            planned += self._plan_variant(name, requests, hidden)

        row_count = len(baseline_hidden)
        if self.sample_size is not None and self.sample_size < row_count:
            self.notes.append(f"A random sample of {self.sample_size} of {row_count} rows.")
        # Interleave the variants, so that all of them run under the same load.
        return sorted(planned, key=lambda trial: (trial.repeat, trial.row))

    def _build_requests(self, variant: Variant, data: DataFile) -> tuple[list[RunRequest], list[Json]]:
        """Return a request for each row, and each row's hidden columns."""
        loaded = load(self.file.parent / (variant.workflow or self.suite.workflow))
        workflow = loaded.workflow
        options = self.options.with_overrides(variant.model, None, None)
        for name in variant.inputs:
            if name not in workflow.inputs.fields:
                location = variant.locate("inputs", name, key=True)
                raise InvalidError(f"{location}: there is no input `{name}`; {suggest(name, workflow.inputs.fields)}")

        fixed_inputs = resolve_input_paths(self.folder, yaml_to_json(variant.inputs, workflow.inputs.json), workflow)
        rows = data.read_rows(workflow, fixed_inputs)
        requests = [RunRequest(loaded, validate_inputs(loaded, row.inputs | fixed_inputs), options) for row in rows]
        return requests, [row.hidden for row in rows]

    def _plan_variant(self, name: str, requests: Sequence[RunRequest], hidden: Sequence[Json]) -> list[PlannedTrial]:
        workflow = requests[0].loaded.workflow
        options = requests[0].options
        # Run ids are derived from this key, so any change to it makes a repeated evaluation pay for its runs again.
        models = [options.models, options.default_model, _read_model_env_vars(workflow), options.mock]
        variant_key = [name, self.seed, workflow.definition, workflow.modules(), models]

        indexes = sample_indexes(len(requests), self.sample_size)
        requests_with_inputs = [(request, request.inputs) for request in requests]
        planned = []
        for repeat in range(1, self.suite.repeats + 1):
            tasks = list(assign_run_ids([variant_key, repeat], requests_with_inputs))
            for index in indexes:
                planned.append(PlannedTrial(name, index + 1, repeat, tasks[index], hidden[index]))
        self.batch_key.append([variant_key, tasks[0].run])

        has_loop = any(node.kind == "loop" for node in workflow.order)
        if has_loop and find_final_loop(workflow) is None:
            self.notes.append(f"`{name}` has no figures by round: calls or routes follow its loop.")
        return planned


async def _score_trials(
    batch: Batch, scorers: Mapping[str, ScoreFunction], planned: Sequence[PlannedTrial]
) -> list[Trial]:
    """Score the runs in parallel. A run whose judge is waiting is left out, and does not hold up the other judges."""
    trials: list[Trial] = []

    async def score(trial: PlannedTrial) -> None:
        try:
            trials.append(await TrialScorer(batch, scorers, trial).score())
        except JudgeUnfinishedError as error:
            log.debug("judge is waiting", run=trial.task.run, status=str(error))

    await batch.for_each(planned, score)
    return trials


def _describe_existing_runs(batch: Batch, planned: Sequence[PlannedTrial]) -> str | None:
    """Return a notice that says what happens to the runs that the journal already has."""
    reused = 0
    retried = 0
    resumed = 0
    for trial in planned:
        status = batch.store.status_of(trial.task.run)
        if status == "failed" and batch.has_unanswered_request(trial.task):
            retried += 1
        elif status in ("done", "failed"):
            reused += 1
        elif status:
            resumed += 1

    counts = {
        "Reused from the journal": reused,
        "Retried, because a provider did not reply": retried,
        "Resumed where they stopped": resumed,
    }
    total = format_count(len(planned), "run")
    lines = [f"{label}: {count:,} of {total}." for label, count in counts.items() if count]
    if not lines:
        return None
    lines.append("To run everything again, give a new --seed. Changes to data that a tool reads are not detected.")
    return "\n".join(lines)


def _read_model_env_vars(workflow: Workflow) -> dict[str, Json]:
    """Return the environment variables that the workflow's models use, with secrets redacted."""
    models = [model for other in workflow.all_workflows() for model in other.models.values()]
    values = {}
    for model in models:
        for template in model.templates():
            for name in find_required_env_vars(template):
                values[name] = SECRETS.redact(os.environ.get(name))
    return values
