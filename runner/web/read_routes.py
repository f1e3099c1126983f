"""The routes that only read. They are plain functions, which FastAPI keeps off the event loop."""

from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from runner.diagram.svg import svg
from runner.errors import InvalidError
from runner.json_data import Json, replace_surrogates
from runner.runtime import decisions, queries
from runner.runtime.queries import prompt_at as prompt_of
from runner.runtime.results import ACTIVE_STATUSES, Pending
from runner.secrets import SECRETS
from runner.web.error_responses import MissingError, OutsideError
from runner.web.folder import Folder
from runner.web.run_manager import Driver
from runner.web.schemas import File, Run, RunInFull, Status

router = APIRouter()

_FAR = 2**31


def _run_id(run: str) -> str:
    try:
        return str(next(queries.events(run))["run"])
    except InvalidError as error:
        raise MissingError(str(error)) from None


async def _driver(request: Request) -> Driver:
    driver: Driver = request.app.state.driver
    return driver


RunId = Annotated[str, Depends(_run_id)]
OwnDriver = Annotated[Driver, Depends(_driver)]


@router.get("/runs")
def list_runs(
    status: Status | None = None,
    workflow: str | None = None,
    before: Annotated[str | None, Query(description="The id of the last run of the page before.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
) -> list[Run]:
    """Newest first."""
    return [Run(**run.to_json()) for run in queries.list_runs(limit, status=status, workflow=workflow, before=before)]


@router.get("/runs/{run}")
def get_run(run: RunId, driver: OwnDriver) -> RunInFull:
    """`run` is an id, a unique start of one, or `last`."""
    past = queries.get_run(run)
    status, notice = past.result.status, driver.faults.get(run)
    if status in (*ACTIVE_STATUSES, "done"):
        notice = None
    else:
        try:
            driver.folder.check_file_of(run)
        except OutsideError as error:
            notice = str(error)
    return RunInFull(
        **past.to_json(),
        stoppable=status in ACTIVE_STATUSES and driver.task_of(run) is not None,
        notice=notice and replace_surrogates(SECRETS.redact(notice)),
        unsettled=[w.to_json() for w in queries.unresolved_writes(run)]
        if status not in ACTIVE_STATUSES and past.result.usage.tool_calls
        else [],
    )


@router.get("/runs/{run}/events")
def list_events(
    run: RunId, skip: Annotated[int, Query(ge=0, le=_FAR)] = 0, limit: Annotated[int, Query(ge=1, le=10_000)] = 1000
) -> list[dict[str, Json]]:
    """As in `runner logs --json`. To follow a run, ask again with `skip` set to the number of events that you have."""
    return list(islice(queries.events(run, skip=skip), limit))


@router.get("/runs/{run}/prompt")
def get_prompt(run: RunId, event: Annotated[int, Query(ge=0, le=_FAR)]) -> list[dict[str, Json]]:
    """All the messages of a `model.called`. `event` is its position among the run's events, from 0."""
    return prompt_of(run, event)


@router.get("/runs/{run}/graph", response_class=Response, responses={200: {"content": {"image/svg+xml": {}}}})
def get_graph(run: RunId) -> Response:
    """The workflow as it was when the run last started."""
    return Response(svg(queries.recorded_workflow(run)), media_type="image/svg+xml")


@router.get("/workflows")
def list_workflows() -> list[str]:
    """The names that runs can be filtered by."""
    return queries.list_workflows()


@router.get("/pending")
def list_pending() -> list[Pending]:
    """All that waits for a person, oldest run first."""
    return decisions.pending()


@router.get("/files")
def list_files(driver: OwnDriver) -> list[File]:
    """The workflow files in the served folder."""
    return [_described(driver.folder, file) for file in driver.folder.files()]


def _described(folder: Folder, file: str) -> File:
    try:
        workflow = folder.load(file).workflow
        facts = {"name": workflow.name, "description": workflow.description, "inputs": dict(workflow.inputs.json)}
    except InvalidError as error:
        facts = {"error": replace_surrogates(str(error))}
    return File(file=replace_surrogates(file), **{key: SECRETS.redact(value) for key, value in facts.items()})
