"""The interface between the tool gateway and a kind of tool."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from runner.errors import NodeError
from runner.json_data import Json
from runner.language.risk import Risk
from runner.language.tools import Tool
from runner.messages import Attachment

Scope = Mapping[str, Json]
"""The variables of a tool's templates: `args`, `inputs` and `env`."""


class ToolError(NodeError):
    """A call gave no result. Both people and models read the message."""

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
        """False if it is certain that nothing was sent or run, as when a connection is refused."""
        self.in_doubt = in_doubt
        """True if the call may have taken effect, as after a 5xx status or a dropped connection."""
        self.transient = transient
        """False if a retry cannot help, as after a 404."""
        self.retry_after = retry_after


@dataclass(frozen=True)
class ToolResult:
    """What a call can return in place of a plain value, if a model should see more than that value."""

    value: Json
    text: str | None = None
    """What a model reads. None if it reads the value."""
    files: tuple[Attachment, ...] = ()


@dataclass(frozen=True)
class Action:
    """One callable tool. The gateway handles validation, gates, timeouts and retries."""

    name: str
    call: Callable[[Scope], Awaitable[Json | ToolResult]]
    """Makes one attempt with valid `args`, or raises `ToolError`. If it is cancelled, it ends the work it started."""
    description: str = ""
    """Used if the workflow gives no `description`."""
    params: Mapping[str, Json] | None = None
    """The JSON Schema of the arguments. Used if the workflow gives no `params`."""
    returns: Mapping[str, Json] | None = None
    """The JSON Schema of the result, if it is known. A mock run returns values that fit it."""
    least_risk: Risk = "safe"
    """The risk that the tool declares. It can raise the risk that the workflow gives, but not lower it."""
    instructions: str | None = None
    """What its server tells models about using its tools."""


class ToolStub(Protocol):
    """Replaces tools in an offline test."""

    def replaces(self, name: str, spec: Tool) -> bool:
        """Return whether it replaces this tool."""

    def mcp_tool_names(self, name: str) -> list[str]:
        """Return the tools of an MCP server that it has results for."""

    async def call(self, name: str, scope: Scope) -> Json: ...


@dataclass(frozen=True)
class ToolContext:
    """What the runtime provides to a tool."""

    folder: Path
    """The workflow file's folder, which its paths are relative to."""
    home: Path
    """The journal's folder."""
    exits: AsyncExitStack
    """For sessions, pools and child processes. It is closed however the run ends, possibly from another task."""
    notify: Callable[[str], None]
    """Shows a notice to the user, at most once."""
    workflow: str = ""
    """The `name` of the workflow that has the tool, or else its path."""
    isolation_id: str | None = None
    """If set, a `per_run` built-in keeps its data under this id, apart from the data that runs share."""
