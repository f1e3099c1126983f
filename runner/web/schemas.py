"""The bodies of requests and answers, from which the OpenAPI description is made."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from runner.json_data import Json
from runner.runtime.results import Pending, Usage

Status = Literal["queued", "running", "paused", "done", "failed", "limit", "interrupted"]


class _Shape(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Refusal(_Shape):
    error: str
    """The cause, and the mend."""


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
    """Whether this server drives it now."""
    notice: str | None
    """Why this server does not go on with it, and what to do."""
    unsettled: list[dict[str, Json]]
    """The `tool.called` of each write that may have happened, and that nobody is being asked about yet."""


class File(_Shape):
    file: str
    """From the served folder."""
    name: str | None = None
    description: str | None = None
    inputs: dict[str, Json] | None = None
    """A JSON Schema."""
    error: str | None = None
    """Why it cannot be started."""


class Resume(_Shape):
    budget: dict[str, float | str] = Field(default_factory=dict)
    """Ceilings, as `--budget` sets them."""


class Start(Resume):
    file: str
    """From the served folder, as are inputs of the type `file`."""
    inputs: dict[str, Json] = Field(default_factory=dict)
    thread: str | None = None
    mock: bool = False


class Decision(_Shape):
    decision: Literal["approved", "denied"]
    args: dict[str, Json] | None = None
    """Replaces the arguments of the call."""
    value: Json = None
    """Answers an `ask`, or says that a write in doubt did happen with this result. Null counts as a value."""
    note: str | None = None
    by: str | None = None
    """The name to record. Without one, the user who started the server."""
