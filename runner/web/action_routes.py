"""The routes that start, stop and resume runs, and record decisions. Each returns the run's state afterwards."""

from functools import partial

from fastapi import APIRouter

from runner.blocking import run_in_thread
from runner.errors import InvalidError
from runner.journal.events import ABSENT
from runner.runtime.decisions import pending, record_decision
from runner.runtime.lifecycle import start_run
from runner.web.error_responses import ConflictError
from runner.web.read_routes import Manager, RunId, get_run
from runner.web.run_manager import RunManager
from runner.web.schemas import Decision, Resume, RunInFull, Start

router = APIRouter()


@router.post("/runs", status_code=201)
async def start(body: Start, manager: Manager) -> RunInFull:
    """Start a run, and respond as soon as it has started."""
    loaded = await run_in_thread(lambda: manager.folder.load(body.file))
    inputs = await run_in_thread(lambda: manager.folder.resolve_inputs(loaded.workflow, body.inputs))
    execute = partial(start_run, loaded, inputs, budget=body.budget, thread=body.thread, mock=body.mock)
    run = await manager.start(execute)
    return await _read_run(run, manager)


@router.post("/runs/{run}/stop")
async def stop(run: RunId, manager: Manager) -> RunInFull:
    """Interrupt a run that this server is executing, as Ctrl-C would."""
    await manager.stop(run)
    return await _read_run(run, manager)


@router.post("/runs/{run}/resume")
async def resume(run: RunId, manager: Manager, body: Resume | None = None) -> RunInFull:
    """Resume a run whose workflow file is in the served folder."""
    await manager.resume(run, body.budget if body else None)
    return await _read_run(run, manager)


@router.post("/pending/{id}")
async def decide(id: str, body: Decision, manager: Manager) -> RunInFull:
    """Record a decision and continue the run. If the run cannot continue, `notice` says why."""
    run = await run_in_thread(lambda: _record_or_conflict(id, body))
    await manager.continue_after_decision(run)
    return await _read_run(run, manager)


async def _read_run(run: str, manager: RunManager) -> RunInFull:
    return await run_in_thread(lambda: get_run(run, manager))


def _record_or_conflict(id: str, body: Decision) -> str:
    """Record a decision and return its run's id. Of simultaneous decisions, the journal accepts only the first."""
    value = body.value if "value" in body.model_fields_set else ABSENT
    try:
        if body.decision == "denied" and (body.args is not None or value is not ABSENT):
            raise InvalidError("a denial takes no `args` and no `value`; give the reason in `note`")
        return record_decision(id, body.decision, args=body.args, value=value, note=body.note, by=body.by)
    except InvalidError as error:
        is_still_pending = any(item.id == id for item in pending())
        if is_still_pending:
            raise
        raise ConflictError(str(error)) from error
