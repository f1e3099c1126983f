"""The read-only routes. They are not async, so FastAPI runs them in threads, off the event loop."""

from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from runner.diagram.svg import render_svg
from runner.errors import InvalidError
from runner.json_data import Json, replace_surrogates
from runner.runtime import decisions, queries
from runner.runtime.results import ACTIVE_STATUSES, Pending
from runner.secrets import SECRETS
from runner.web.error_responses import NotFoundError
from runner.web.folder import ServedFolder
from runner.web.run_manager import RunManager
from runner.web.schemas import File, Run, RunInFull, Status

router = APIRouter()

_MAX_EVENT_POSITION = 2**31


def _resolve_run_id(run: str) -> str:
    """Return the full id for an id, a prefix of one, or `last`."""
    try:
        first_event = next(queries.run_events(run))
    except InvalidError as error:
        raise NotFoundError(str(error)) from error
    return first_event.run


async def _get_manager(request: Request) -> RunManager:
    manager: RunManager = request.app.state.manager
    return manager


RunId = Annotated[str, Depends(_resolve_run_id)]
Manager = Annotated[RunManager, Depends(_get_manager)]


@router.get("/runs")
def list_runs(
    status: Status | None = None,
    workflow: str | None = None,
    before: Annotated[str | None, Query(description="The id of the last run on the previous page.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
) -> list[Run]:
    """List runs, newest first."""
    summaries = queries.list_runs(limit, status=status, workflow=workflow, before=before)
    return [Run(**summary.to_json()) for summary in summaries]


@router.get("/runs/{run}")
def get_run(run: RunId, manager: Manager) -> RunInFull:
    """Return a run. `run` is an id, a unique prefix of one, or `last`."""
    summary = queries.get_run(run)
    result = summary.result
    is_active = result.status in ACTIVE_STATUSES
    notice = None
    if not is_active and result.status != "done":
        notice = manager.find_resume_error(run)
    writes_in_doubt = []
    if not is_active and result.usage.tool_calls:
        writes_in_doubt = queries.unresolved_writes(run)
    return RunInFull(
        **summary.to_json(),
        stoppable=is_active and manager.find_task(run) is not None,
        notice=notice and replace_surrogates(SECRETS.redact(notice)),
        unsettled=[write.to_json() for write in writes_in_doubt],
    )


@router.get("/runs/{run}/events")
def list_events(
    run: RunId,
    skip: Annotated[int, Query(ge=0, le=_MAX_EVENT_POSITION)] = 0,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
) -> list[dict[str, Json]]:
    """List events as in `runner logs --json`. To follow a run, poll with `skip` set to the number that you have."""
    return list(islice(queries.events(run, skip=skip), limit))


@router.get("/runs/{run}/prompt")
def get_prompt(run: RunId, event: Annotated[int, Query(ge=0, le=_MAX_EVENT_POSITION)]) -> list[dict[str, Json]]:
    """Return all messages of a `model.called`. `event` is its position among the run's events, counted from 0."""
    return queries.prompt_at(run, event)


@router.get("/runs/{run}/graph", response_class=Response, responses={200: {"content": {"image/svg+xml": {}}}})
def get_graph(run: RunId) -> Response:
    """Draw the workflow as it was when the run last started or resumed."""
    return Response(render_svg(queries.recorded_workflow(run)), media_type="image/svg+xml")


@router.get("/workflows")
def list_workflows() -> list[str]:
    """List the workflow names that runs can be filtered by."""
    return queries.list_workflows()


@router.get("/pending")
def list_pending() -> list[Pending]:
    """List everything that waits for a person, oldest run first."""
    return decisions.pending()


@router.get("/files")
def list_files(manager: Manager) -> list[File]:
    """List the workflow files in the served folder."""
    return [_describe_file(manager.folder, file) for file in manager.folder.find_workflows()]


def _describe_file(folder: ServedFolder, file: str) -> File:
    printable_path = replace_surrogates(file)
    try:
        workflow = folder.load(file).workflow
    except InvalidError as error:
        return File(file=printable_path, error=SECRETS.redact(replace_surrogates(str(error))))
    return File(
        file=printable_path,
        name=SECRETS.redact(workflow.name),
        description=SECRETS.redact(workflow.description),
        inputs=SECRETS.redact(dict(workflow.inputs.json)),
    )
