"""The result of one check."""

from dataclasses import dataclass
from typing import Literal

from runner.runtime.results import Usage

Status = Literal["ok", "note", "warning", "skipped", "failed"]


@dataclass(frozen=True)
class Finding:
    subject: str
    """A model, a tool or the installation."""
    check: str
    status: Status
    message: str
    usage: Usage | None = None
    """What a live check used."""
