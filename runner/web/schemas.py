"""Request and response bodies. Their class names and docstrings appear in `/api/openapi.json`."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from runner.json_data import Json
from runner.runtime.results import Pending, Usage

Status = Literal["queued", "running", "paused", "done", "failed", "limit", "interrupted"]


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Refusal(_StrictModel):
    error: str
    """The cause, and how to fix it."""


class Run(BaseModel):
    """As in `runner runs --json`."""

    run: str
    status: str
    output: Json
    error: str | None
    pending: list[Pending]
    usage: Usage
    mock: bool
    workflow: str
    thread: str | None
    started: str


class RunInFull(Run):
    model_config = ConfigDict(use_attribute_docstrings=True)

    stoppable: bool
    """Whether this server is executing the run."""
    notice: str | None
    """Why this server cannot continue the run, and what to do."""
    unsettled: list[dict[str, Json]]
    """The `tool.called` event of each write in doubt that no pending request asks about yet."""


class File(_StrictModel):
    file: str
    """Relative to the served folder."""
    name: str | None = None
    description: str | None = None
    inputs: dict[str, Json] | None = None
    """A JSON Schema."""
    error: str | None = None
    """Why the workflow cannot be started."""


class Resume(_StrictModel):
    budget: dict[str, float | str] = Field(default_factory=dict)
    """Limits, as `--budget` sets them."""


class Start(Resume):
    file: str
    """Relative to the served folder, as are inputs of type `file`."""
    inputs: dict[str, Json] = Field(default_factory=dict)
    thread: str | None = None
    mock: bool = False


class Decision(_StrictModel):
    decision: Literal["approved", "denied"]
    args: dict[str, Json] | None = None
    """Replaces the arguments of the call."""
    value: Json = None
    """Answers an `ask`, or says that a write in doubt did happen with this result. Null counts as a value."""
    note: str | None = None
    by: str | None = None
    """The name to record. The default is the user who started the server."""
