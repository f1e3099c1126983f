"""Mask the secrets in events for storage, and restore them for a resume."""

from collections.abc import Iterable, Iterator

from runner.errors import InvalidError, format_names
from runner.journal.events import Event, EventJson, ModelCalled, ModelFailed, NodeFinished, RunFinished, parse_event
from runner.json_data import Json
from runner.secrets import SECRETS

_STRUCTURAL_FIELDS = frozenset(
    {"time", "run", "event", "node", "path", "call", "status", "id", "kind", "risk", "decision", "pending"}
    | {"fingerprint", "definition", "settings", "key", "continues", "reused", "usage"}
    | {"input_tokens", "output_tokens", "cached_tokens", "how", "of", "surroundings", "files"}
)
"""Fields that the runner generates. They are never masked, even if a weak password occurs in one."""

_NEVER_RESENT = (ModelCalled.name, ModelFailed.name, NodeFinished.name, RunFinished.name)
"""A resume sends nothing from these events, so it does not need their secrets."""


def mask_event(event: Event) -> EventJson:
    return {key: value if key in _STRUCTURAL_FIELDS else SECRETS.mask(value) for key, value in event.to_json().items()}


def unmask_events(stored: Iterable[EventJson], *, strict: bool = True) -> Iterator[Event]:
    """Parse events and restore their secrets.

    With `strict`, raise `InvalidError` after the last event if a secret that the run must send again is not set.
    """
    missing: set[str] = set()
    for data in stored:
        yield parse_event(_unmask_fields(data, missing))
    if strict:
        _require_secrets(missing)


def unmask_value(value: Json) -> Json:
    """Restore the secrets in a stored value, or raise `InvalidError` if one is not set."""
    missing: set[str] = set()
    restored = SECRETS.unmask(value, missing)
    _require_secrets(missing)
    return restored


def _unmask_fields(data: EventJson, missing: set[str]) -> EventJson:
    is_resent = data.get("event") not in _NEVER_RESENT
    restored = {}
    for key, value in data.items():
        if key in _STRUCTURAL_FIELDS:
            restored[key] = value
        elif is_resent and key != "texts":
            restored[key] = SECRETS.unmask(value, missing)
        else:
            restored[key] = SECRETS.unmask(value, missing=set())
    return restored


def _require_secrets(missing: set[str]) -> None:
    if missing:
        names = format_names(sorted(missing))
        raise InvalidError(f"this run used the value of {names}, which is not stored; set it again")
