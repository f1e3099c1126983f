"""What the tool gateway and a kind of tool say to each other."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from runner.errors import NodeError
from runner.json_data import Json
from runner.language.risk import Risk
from runner.language.tools import Tool

Scope = Mapping[str, Json]
"""What a tool's templates see: `args`, `inputs` and `env`."""


class ToolError(NodeError):
    """A call that gave no result. The message is read by people and by models."""

    def __init__(
        self,
        message: str,
        *,
        started: bool = True,
        in_doubt: bool = False,
        transient: bool = True,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.started = started
        """False where it is certain that nothing was sent or run, as when a connection is refused."""
        self.in_doubt = in_doubt
        """True where the call may have taken effect although it gave no result: a 5xx, a dropped connection."""
        self.transient = transient
        """False where another attempt is pointless, as after a 404."""
        self.retry_after = retry_after


@dataclass(frozen=True)
class Action:
    """One thing that can be called. Checks, gates, time-outs and retries are the gateway's business."""

    name: str
    call: Callable[[Scope], Awaitable[Json]]
    """Makes one attempt with valid `args`. Raises `ToolError`. When cancelled, it ends the work that it started."""
    description: str = ""
    """Used where the file gives none."""
    params: Mapping[str, Json] | None = None
    """The JSON Schema of the arguments, used where the file gives no `params`."""
    returns: Mapping[str, Json] | None = None
    """The JSON Schema of the result, where it is known. A mock run makes up results that fit it."""
    least_risk: Risk = "safe"
    """What the tool says of itself. It can raise the risk that the file names, never lower it."""


class ToolStub(Protocol):
    """Answers in place of tools, in an offline test."""

    def plays(self, name: str, spec: Tool) -> bool: ...

    def parts_of(self, name: str) -> list[str]:
        """The tools of an MCP server that it has results for."""

    async def call(self, name: str, scope: Scope) -> Json: ...


@dataclass(frozen=True)
class ToolContext:
    """What a run lends to its tools."""

    folder: Path
    """The workflow file's folder, which its paths are relative to."""
    home: Path
    """The journal's folder."""
    exits: AsyncExitStack
    """Closed when the run ends, in any way, from any task: the place for sessions, pools and child processes."""
    notify: Callable[[str], None]
    """Tells the user something, once a run."""
    workflow: str = ""
    """The `name` of the file that has the tool, or else its path."""
    lessons_of: str | None = None
    """The run whose own lessons take the place of those that runs share."""
