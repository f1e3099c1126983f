"""Why only a person can allow a call, whatever the policy says: it may repeat a write, or act somewhere else."""

from runner.data import brief
from runner.errors import listed
from runner.journal.events import Event
from runner.language.risk import changes_world
from runner.tools.calls import Call
from runner.tools.writes import RecordedWrites


def caution_about(call: Call, writes: RecordedWrites) -> str | None:
    return _repeat(call, writes) or _moved(call)


def changed_since(event: Event, call: Call) -> list[str]:
    return [name for name, then in event.get("variables", {}).items() if call.variables.get(name, then) != then]


def _repeat(call: Call, writes: RecordedWrites) -> str | None:
    is_write, here = changes_world(call.tool.risk), call.site.fired[-1:]
    if here and (is_write or here[0]["tool"] == call.order.name):
        outcome = call.site.outcomes.get(here[0]["fingerprint"], {})
        gave = f", and gave {brief(outcome['result'], 200)}" if "result" in outcome else ""
        since = "".join(f"; `env.{name}` has changed since" for name in changed_since(here[0], call))
        return f"`{here[0]['tool']}` already ran here with {brief(here[0]['args'], 200)}{gave}{since}"
    if is_write and (write := writes.left_behind(call.order.spot, call.order.call, call.fingerprint)):
        return (
            f"`{write['tool']}` already ran at `{write['path']}` with {brief(write['args'], 200)}, "
            "and the run no longer passes there before this call"
        )
    return None


def _moved(call: Call) -> str | None:
    """A question that was put in another environment, such as a staging one, is put again."""
    here, requests = (call.order.spot.path, call.order.call), call.journal.record.requests.values()
    earlier = [one for one in requests if (one["path"], one.get("call")) == here] if call.variables else []
    changes = [changed_since(request, call) for request in earlier if request["kind"] == "tool"]
    if changes and all(changes):
        names = listed(f"env.{name}" for name in changes[-1])
        return f"{names} had another value when this was asked before, so the call may act somewhere else"
    return None
