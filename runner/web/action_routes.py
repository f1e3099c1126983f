"""The routes that start, stop, resume and decide. Each answers with the run as it then is."""

from fastapi import APIRouter

from runner.blocking import run_in_thread
from runner.errors import InvalidError
from runner.journal.events import ABSENT
from runner.runtime.decisions import pending, record_decision
from runner.runtime.lifecycle import start_run
from runner.web.error_responses import ConflictError
from runner.web.read_routes import OwnDriver, RunId, get_run
from runner.web.schemas import Decision, Resume, RunInFull, Start

router = APIRouter()


@router.post("/runs", status_code=201)
async def start(body: Start, driver: OwnDriver) -> RunInFull:
    """Answers as soon as the run has begun."""
    loaded = await run_in_thread(lambda: driver.folder.load(body.file))
    inputs = await run_in_thread(lambda: driver.folder.inputs(loaded.workflow, body.inputs))
    run = await driver.start(
        lambda observers: start_run(loaded, inputs, observers, budget=body.budget, thread=body.thread, mock=body.mock)
    )
    return await run_in_thread(lambda: get_run(run, driver))


@router.post("/runs/{run}/stop")
async def stop(run: RunId, driver: OwnDriver) -> RunInFull:
    """Interrupts a run that this server drives, as Ctrl-C would."""
    await driver.stop(run)
    return await run_in_thread(lambda: get_run(run, driver))


@router.post("/runs/{run}/resume")
async def resume(run: RunId, driver: OwnDriver, body: Resume | None = None) -> RunInFull:
    """Goes on with a run whose file lies in the served folder."""
    await driver.resume(run, body.budget if body else None)
    return await run_in_thread(lambda: get_run(run, driver))


@router.post("/pending/{id}")
async def decide(id: str, body: Decision, driver: OwnDriver) -> RunInFull:
    """Records the decision, and goes on with the run. Where it cannot go on, `notice` says why."""
    try:
        run = _record(id, body)  # in the runs' own thread, since it reads the secrets anew
    except InvalidError as error:
        if any(item.id == id for item in await run_in_thread(pending)):
            raise
        raise ConflictError(str(error)) from None
    await driver.follow_decision(run)
    return await run_in_thread(lambda: get_run(run, driver))


def _record(id: str, body: Decision) -> str:
    value = body.value if "value" in body.model_fields_set else ABSENT
    if body.decision == "denied" and (body.args is not None or value is not ABSENT):
        raise InvalidError("a denial takes no `args` and no `value`; say why in `note`")
    return record_decision(id, body.decision, args=body.args, value=value, note=body.note, by=body.by)
