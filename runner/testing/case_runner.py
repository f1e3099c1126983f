"""Runs the cases of one file, each on a journal of its own that is thrown away."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from runner.errors import InvalidError
from runner.journal.events import EventJson as Event
from runner.language.inputs import with_paths_from
from runner.language.loader import LoadedWorkflow, load
from runner.language.validation import as_written
from runner.runtime.lifecycle import start_run
from runner.runtime.results import Result
from runner.runtime.runtime import Callbacks
from runner.testing.cases import Case, load_cases
from runner.testing.scripted_backend import Script
from runner.testing.verdicts import misses


@dataclass(frozen=True)
class Verdict:
    file: str
    line: int
    case: str
    problems: list[str]


def run_cases(file: Path) -> Iterator[Verdict]:
    """Raises `InvalidError` where the cases or their workflow have a fault."""
    workflow, cases = load_cases(file)
    loaded, home = load(workflow), ""
    with ExitStack() as homes:
        for name, case in cases.cases.items():
            home = home if home and case.continues else homes.enter_context(TemporaryDirectory())
            with patch.dict(os.environ, {"RUNNER_SEARCH": "", **case.env, "RUNNER_HOME": home}):
                problems = asyncio.run(_problems(loaded, case, file.parent.absolute()))
            yield Verdict(str(file), cases.at("cases", name, key=True).line + 1, name, problems)


async def _problems(loaded: LoadedWorkflow, case: Case, folder: Path) -> list[str]:
    script, events, workflow = Script(case), list[Event](), loaded.workflow
    inputs = with_paths_from(folder, as_written(case.inputs, workflow.inputs.json), workflow)
    observers = Callbacks([events.append], on_pause=script.decide)
    budget = case.budget.limits if case.budget else None
    try:
        result = await start_run(
            loaded, inputs, observers, budget=budget, approve=case.approve, thread="test", test_double=script
        )
    except InvalidError as error:
        result = Result(None, "invalid", error=str(error))
    nodes = [node.name for file in workflow.all_workflows() for node in file.walk()]
    return script.problems or [*misses(case.expect, result, events, script.prompts, nodes), *script.unused()]
