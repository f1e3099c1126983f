"""From an output to a score between 0 and 1."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from pathlib import Path

from runner.batch.scheduler import Batch, BatchTask
from runner.blocking import run_in_thread
from runner.errors import InvalidError, NodeError
from runner.evals.suite import SCORERS_SEE, Scorer, Tests
from runner.json_data import Json, abbreviate, digest, from_json, to_json
from runner.language.builtins import RunTests
from runner.language.loader import load
from runner.language.mock_values import mock_value
from runner.language.template_output import MOCK_TEXT
from runner.language.validation import Schema
from runner.models.endpoints import EVERY_ALIAS
from runner.runtime.inputs import validate_inputs
from runner.runtime.options import Options
from runner.runtime.request import RunRequest
from runner.tools.python_loader import load_function

Score = Callable[[Mapping[str, Json]], Awaitable[Json]]
"""Gets `output`, `inputs` and `row`. Raises `NodeError` where it can give no score."""


class UnfinishedError(Exception):
    """A judge waits for a person or for a higher budget."""


async def opened(scorer: Scorer, folder: Path, batch: Batch, options: Options, seed: str) -> Score:
    """Raises `InvalidError` where the scorer cannot work, before anything is spent."""
    if scorer.tests:
        return await _tests(scorer.tests, batch)
    if scorer.python:
        return _function(scorer, scorer.python, folder)
    if scorer.judge:
        return await _judge(scorer, folder / scorer.judge, batch, options, seed)

    async def expression(seen: Mapping[str, Json]) -> Json:
        return scorer.expression.value(seen) if scorer.expression else None

    return expression


def as_score(value: Json) -> float:
    if value == MOCK_TEXT:
        return 0
    if not isinstance(value, int | float) or not 0 <= value <= 1:
        raise NodeError(f"a score is a boolean or a number from 0 to 1, not {abbreviate(value)}")
    return float(value)


def _function(scorer: Scorer, target: str, folder: Path) -> Score:
    try:
        function = load_function(target, folder)
        names = [name for name in inspect.signature(function).parameters if name in SCORERS_SEE]
        inspect.signature(function).bind(**dict.fromkeys(names))
    except (Exception, SystemExit) as error:
        message = f"cannot use `{target}` ({type(error).__name__}: {error}); it may take `output`, `inputs` and `row`"
        raise InvalidError(f"{scorer.at('python')}: {message}") from None

    async def score(seen: Mapping[str, Json]) -> Json:
        copies = from_json(to_json({name: seen[name] for name in names}))
        try:
            async with asyncio.timeout(scorer.timeout):
                value = await run_in_thread(lambda: function(**copies))
                value = await value if inspect.isawaitable(value) else value
            return from_json(to_json(value.item() if hasattr(value, "item") else value))
        except TimeoutError:
            raise NodeError(f"no score came within {scorer.timeout:g}s, the scorer's `timeout`") from None
        except (Exception, SystemExit) as error:
            raise NodeError(f"{type(error).__name__}: {error}") from None

    return score


async def _tests(tests: Tests, batch: Batch) -> Score:
    from runner.tools.builtin.run_tests import open_call

    run = await open_call(RunTests.model_construct(with_=tests), batch.runtime.tool_loader.context, {})

    async def score(seen: Mapping[str, Json]) -> Json:
        listed = tests.tests.value(seen)
        cases = listed if isinstance(listed, list) else [listed]
        if not cases or not all(isinstance(case, str) for case in cases):
            raise NodeError(f"`tests` has to give Python source or a list of that, not {abbreviate(listed)}")
        return (await run({"args": {"code": tests.code.render(seen), "tests": cases}}))["passed"]

    return score


async def _judge(scorer: Scorer, file: Path, batch: Batch, options: Options, seed: str) -> Score:
    loaded = load(file)
    default = options.models.get(EVERY_ALIAS) or options.default_model  # `--model` leaves a judge's own model alone
    options = replace(options, models={}, default_model=default).with_overrides(scorer.model, None, None)
    given = scorer.with_.root if scorer.with_ else {}
    if isinstance(given, dict):
        wanted = loaded.workflow.inputs
        names_only = {"properties": dict.fromkeys(wanted.fields, True), "required": wanted.json["required"]}
        if faults := Schema(dict(wanted.json) | names_only).conform(dict.fromkeys(given))[1]:
            raise InvalidError(f"{scorer.at('with')}: the judge's inputs do not fit: {'; '.join(faults)}")
    fields = loaded.workflow.inputs.fields.items()
    await batch.check(
        RunRequest(loaded, {name: field.get("default", mock_value(field)) for name, field in fields}, options)
    )
    locks: dict[str, asyncio.Lock] = {}

    async def score(seen: Mapping[str, Json]) -> Json:
        """Equal outputs share one run, so the judge's own noise makes no difference between them."""
        try:
            job = RunRequest(loaded, validate_inputs(loaded, scorer.with_.value(seen) if scorer.with_ else {}), options)
        except InvalidError as error:
            raise NodeError(str(error)) from None
        what = [loaded.workflow.definition, loaded.workflow.modules()]
        task = BatchTask(digest("judge", seed, what, options.to_json(), job.inputs)[:16], job)
        async with locks.setdefault(task.run, asyncio.Lock()):
            await batch.run_extra(task)
        result = batch.result_of(task)
        if result.status in ("failed", "invalid") or (result.status == "limit" and not batch.stopped_by_budget):
            raise NodeError(f"the judge failed: {result.error}")
        if result.status != "done":
            raise UnfinishedError(result.status)
        return result.output.get("score") if isinstance(result.output, dict) else result.output

    return score
