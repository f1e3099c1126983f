"""Mask the secrets in events for storage, and restore them for a resume.

An event with a masked secret also gets a checksum of it. If the secret has changed since, its marker stays in the text:
the new value was never there, and must not reach a model in its place. The first release stored no checksums.
"""

from collections.abc import Iterable, Iterator

from runner.errors import InvalidError, format_names
from runner.journal.events import Event, EventJson, ModelCalled, ModelFailed, NodeFinished, RunFinished, parse_event
from runner.json_data import Json
from runner.secrets import SECRETS

_STRUCTURAL_FIELDS = frozenset(
    {"time", "run", "event", "node", "path", "call", "status", "id", "kind", "risk", "decision", "pending"}
    | {"fingerprint", "masked_fingerprint", "definition", "settings", "key", "continues", "merges", "reused", "usage"}
    | {"input_tokens", "output_tokens", "cached_tokens", "how", "of", "surroundings", "files", "items"}
)
"""Fields that the runner generates. They are never masked, even if a weak password occurs in one."""

_NEVER_RESENT = (ModelCalled.name, ModelFailed.name, NodeFinished.name, RunFinished.name)
"""A resume sends nothing from these events, so it does not need their secrets."""

_CHECKS = "secret_checks"


def mask_event(event: Event) -> EventJson:
    data = event.to_json()
    masked = data | {key: SECRETS.mask(data[key]) for key in data.keys() - _STRUCTURAL_FIELDS if data[key]}
    if masked != data and (checks := SECRETS.compute_checks(masked)):
        masked[_CHECKS] = checks
    return masked


def unmask_events(stored: Iterable[EventJson], *, strict: bool = True) -> Iterator[Event]:
    """Parse events and restore their secrets.

    With `strict`, raise `InvalidError` after the last event if a secret that the run must send again is not set.
    """
    missing: set[str] = set()
    for data in stored:
        yield parse_event(_unmask_fields(data, missing))
    if strict:
        _require_secrets(missing)


def unmask_field(data: EventJson, key: str) -> Json:
    """Return a field of a stored event with its secrets restored, or raise `InvalidError` if one is not set."""
    missing: set[str] = set()
    restored = SECRETS.unmask(data.get(key), missing, _find_changed(data))
    _require_secrets(missing)
    return restored


def _unmask_fields(data: EventJson, missing: set[str]) -> EventJson:
    is_resent = data.get("event") not in _NEVER_RESENT
    changed = _find_changed(data)
    restored = {}
    for key, value in data.items():
        if key in _STRUCTURAL_FIELDS:
            restored[key] = value
        elif is_resent and key != "texts":
            restored[key] = SECRETS.unmask(value, missing, changed)
        else:
            restored[key] = SECRETS.unmask(value, set(), changed)
    return restored


def _find_changed(data: EventJson) -> set[str]:
    return SECRETS.find_changed(data[_CHECKS]) if _CHECKS in data else set()


def _require_secrets(missing: set[str]) -> None:
    if missing:
        names = format_names(sorted(missing))
        raise InvalidError(f"this run used the value of {names}, which is not stored; set it again")
