"""The four kinds of scorer. Each turns an output into a score from 0 to 1."""

import asyncio
import inspect
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from pathlib import Path

from runner.batch.scheduler import Batch, BatchTask
from runner.blocking import run_in_thread
from runner.errors import InvalidError, NodeError
from runner.evals.suite import SCORER_VARIABLES, Scorer, Tests
from runner.json_data import Json, abbreviate, digest, from_json, to_json
from runner.language.builtins import RunTests
from runner.language.loader import load
from runner.language.mock_values import mock_value
from runner.language.template_output import MOCK_TEXT
from runner.language.validation import Schema
from runner.language.workflow import Workflow
from runner.models.endpoints import EVERY_ALIAS
from runner.runtime.inputs import validate_inputs
from runner.runtime.options import Options
from runner.runtime.request import RunRequest
from runner.tools.python_loader import load_function

ScoreFunction = Callable[[Mapping[str, Json]], Awaitable[Json]]
"""Takes the variables `output`, `inputs` and `row`. Raises `NodeError` if it cannot give a score."""

_JUDGE_RUN_ID_LENGTH = 16


class JudgeUnfinishedError(Exception):
    """A judge's run is waiting for a person or for a higher budget."""


async def load_scorer(scorer: Scorer, folder: Path, batch: Batch, options: Options, seed: str) -> ScoreFunction:
    """Return the scorer's function. Raise `InvalidError` if it cannot work, before anything is spent."""
    if scorer.tests:
        return await _load_tests_scorer(scorer.tests, batch)
    if scorer.python:
        return _load_python_scorer(scorer, scorer.python, folder)
    if scorer.judge:
        return await _load_judge_scorer(scorer, folder / scorer.judge, batch, options, seed)

    async def evaluate_expression(variables: Mapping[str, Json]) -> Json:
        return scorer.expression.value(variables) if scorer.expression else None

    return evaluate_expression


def convert_to_score(value: Json) -> float:
    if value == MOCK_TEXT:
        return 0
    if not isinstance(value, int | float) or not 0 <= value <= 1:
        raise NodeError(f"a score is a boolean or a number from 0 to 1, not {abbreviate(value)}")
    return float(value)


def _load_python_scorer(scorer: Scorer, target: str, folder: Path) -> ScoreFunction:
    try:
        function = load_function(target, folder)
        signature = inspect.signature(function)
        parameters = [name for name in signature.parameters if name in SCORER_VARIABLES]
        signature.bind(**dict.fromkeys(parameters))  # Raises if it requires any other argument.
    except (Exception, SystemExit) as error:
        raise InvalidError(
            f"{scorer.locate('python')}: cannot use `{target}` ({type(error).__name__}: {error}); "
            "it may take `output`, `inputs` and `row`"
        ) from error

    async def score(variables: Mapping[str, Json]) -> Json:
        arguments = _copy_as_json({name: variables[name] for name in parameters})
        try:
            async with asyncio.timeout(scorer.timeout):
                value = await run_in_thread(lambda: function(**arguments))
                if inspect.isawaitable(value):
                    value = await value
            if hasattr(value, "item"):  # A NumPy or PyTorch scalar.
                value = value.item()
            return _copy_as_json(value)
        except TimeoutError as error:
            raise NodeError(f"no score came within {scorer.timeout:g}s, the scorer's `timeout`") from error
        except (Exception, SystemExit) as error:
            raise NodeError(f"{type(error).__name__}: {error}") from error

    return score


def _copy_as_json(value: object) -> Json:
    return from_json(to_json(value))


async def _load_tests_scorer(spec: Tests, batch: Batch) -> ScoreFunction:
    from runner.tools.builtin.run_tests import open_call

    run_tests = await open_call(RunTests.model_construct(with_=spec), batch.runtime.tool_loader.context, {})

    async def score(variables: Mapping[str, Json]) -> Json:
        value = spec.tests.value(variables)
        tests = value if isinstance(value, list) else [value]
        if not tests or not all(isinstance(test, str) for test in tests):
            raise NodeError(f"`tests` must be Python source or a list of it, not {abbreviate(value)}")
        report = await run_tests({"args": {"code": spec.code.render(variables), "tests": tests}})
        return report["passed"]

    return score


async def _load_judge_scorer(scorer: Scorer, file: Path, batch: Batch, options: Options, seed: str) -> ScoreFunction:
    loaded = load(file)
    judge = loaded.workflow
    judge_options = _build_judge_options(scorer, options)
    _check_judge_input_names(scorer, judge)
    sample_inputs = {name: field.get("default", mock_value(field)) for name, field in judge.inputs.fields.items()}
    await batch.check(RunRequest(loaded, sample_inputs, judge_options))
    locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def score(variables: Mapping[str, Json]) -> Json:
        try:
            given = scorer.with_.value(variables) if scorer.with_ else {}
            inputs = validate_inputs(loaded, given)
        except InvalidError as error:
            raise NodeError(str(error)) from error
        # Equal inputs share one run, so that the judge's own noise cannot separate equal outputs.
        fingerprint = digest("judge", seed, [judge.definition, judge.modules()], judge_options.to_json(), inputs)
        task = BatchTask(fingerprint[:_JUDGE_RUN_ID_LENGTH], RunRequest(loaded, inputs, judge_options))
        async with locks[task.run]:
            await batch.run_extra(task)
        return _read_judge_score(batch, task)

    return score


def _build_judge_options(scorer: Scorer, options: Options) -> Options:
    """Make `--model` only a default, so that it does not replace a judge's own model."""
    default_model = options.models.get(EVERY_ALIAS) or options.default_model
    options = replace(options, models={}, default_model=default_model)
    return options.with_overrides(scorer.model, None, None)


def _check_judge_input_names(scorer: Scorer, judge: Workflow) -> None:
    """Check the keys of `with`. Their values are not known until there is an output."""
    given = scorer.with_.root if scorer.with_ else {}
    if not isinstance(given, dict):
        return
    any_values = dict.fromkeys(judge.inputs.fields, True)
    names_only = Schema({**judge.inputs.json, "properties": any_values, "required": judge.inputs.json["required"]})
    _, errors = names_only.conform(dict.fromkeys(given))
    if errors:
        raise InvalidError(f"{scorer.locate('with')}: the judge's inputs are invalid: {'; '.join(errors)}")


def _read_judge_score(batch: Batch, task: BatchTask) -> Json:
    result = batch.result_of(task)
    exceeded_own_budget = result.status == "limit" and not batch.stopped_by_budget
    if result.status in ("failed", "invalid") or exceeded_own_budget:
        raise NodeError(f"the judge failed: {result.error}")
    if result.status != "done":
        raise JudgeUnfinishedError(result.status)
    if isinstance(result.output, dict):
        return result.output.get("score")
    return result.output
