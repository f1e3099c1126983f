"""The test double for one case. It supplies the model's replies, the tools' results and a person's decisions."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from runner.errors import InvalidError
from runner.journal.events import ABSENT
from runner.json_data import Json, abbreviate, to_json, to_text
from runner.language.builtins import FetchUrl, WebSearch
from runner.language.comparison import is_equal
from runner.language.risk import has_side_effects
from runner.language.tools import HttpTool, McpTool, Tool
from runner.messages import Message, ToolCall
from runner.models.protocol import Model, ModelError, OnText, Reply, Request, Tokens
from runner.runtime.decisions import record_decision
from runner.runtime.results import Pending
from runner.testing.cases import Case, ToolResult
from runner.tools.protocol import Scope, ToolError

T = TypeVar("T")

_MAX_QUOTE_LENGTH = 200


def has_args(args: Json, expected: Mapping[str, Json]) -> bool:
    """Return whether `args` includes every expected argument."""
    return all(name in args and is_equal(args[name], value) for name, value in expected.items())


class ScriptedBackend:
    """Implements `TestDouble`. Each scripted entry is used once, and then removed."""

    def __init__(self, case: Case) -> None:
        self._replies = _copy_entries(case.replies)
        self._results = _copy_entries(case.tools)
        self._decisions = _copy_entries(case.decisions)
        self.prompts: defaultdict[str, list[str]] = defaultdict(list)
        """By node: the text of each request."""
        self.problems: list[str] = []
        """Where the run did not match the script."""

    # Models

    async def prepare(self, model: Model) -> None:
        pass

    async def close(self) -> None:
        pass

    async def send(self, model: Model, request: Request, on_text: OnText | None) -> Reply:
        node = _get_node_name(request.path)
        self.prompts[node].append("\n".join(message.content for message in request.messages))
        remaining = self._replies.get(request.path) or self._replies.get(node)
        if not remaining:
            prompt = abbreviate(request.messages[-1].content, _MAX_QUOTE_LENGTH)
            self.problems.append(f"`{request.path}` has no reply left for: {prompt}")
            raise ModelError("the case has no reply left")
        return Reply(_build_message(remaining.pop(0)), Tokens(0, 0))

    # Tools

    def replaces(self, name: str, spec: Tool) -> bool:
        """Return whether a tool must not really run: it is scripted, needs the network, or has side effects."""
        has_risky_effects = any(has_side_effects(risk) for risk in spec.get_risks(name))
        writes_externally = has_risky_effects and not spec.writes_internally
        return name in self._results or _needs_network(spec) or writes_externally

    def mcp_tool_names(self, name: str) -> list[str]:
        return [tool for tool in self._results if tool.startswith(f"{name}.")]

    async def call(self, name: str, scope: Scope) -> Json:
        scripted = self._take_result(name, scope["args"])
        if scripted is None:
            self.problems.append(self._describe_missing_result(name, scope["args"]))
            raise ToolError("the case has no result for this call", started=False, transient=False)
        if scripted.error is not None:
            raise ToolError(scripted.error, transient=False)
        return scripted.result

    def _take_result(self, tool: str, args: Json) -> ToolResult | None:
        remaining = self._results.get(tool, [])
        for index, scripted in enumerate(remaining):
            if has_args(args, scripted.args):
                return remaining.pop(index)
        return None

    def _describe_missing_result(self, tool: str, args: Json) -> str:
        quoted_args = abbreviate(args, _MAX_QUOTE_LENGTH)
        if tool in self._results:
            return f"the tool `{tool}` has no result left for {quoted_args}"
        return f"the tool `{tool}` would really write or call out; script its result for {quoted_args}"

    # Decisions

    async def decide(self, items: list[Pending]) -> None:
        for item in items:
            name = item.tool or item.node
            remaining = self._decisions.get(item.path) or self._decisions.get(name)
            if not remaining:
                continue
            scripted = remaining.pop(0)
            try:
                record_decision(
                    item.id,
                    "denied" if scripted.decision == "deny" else "approved",
                    args=scripted.args,
                    value=scripted.value if scripted.has("value") else ABSENT,
                    note=scripted.note,
                    by="the test",
                )
            except InvalidError as error:
                self.problems.append(f"the decision on `{name}`: {error}")

    def describe_unused(self) -> Iterator[str]:
        scripts: dict[str, Mapping[str, Sequence[object]]] = {
            "replies": self._replies,
            "results": self._results,
            "decisions": self._decisions,
        }
        for kind, script in scripts.items():
            for name, remaining in script.items():
                if remaining:
                    yield f"{len(remaining)} of the {kind} of `{name}` went unused"


def _copy_entries(script: Mapping[str, Sequence[T]]) -> dict[str, list[T]]:
    return {name: list(entries) for name, entries in script.items()}


def _get_node_name(path: str) -> str:
    """Return `draft` for a path such as `improve[2]/draft@3`."""
    last_part = path.rpartition("/")[2]
    return last_part.partition("@")[0]


def _build_message(reply: Json) -> Message:
    """Convert a scripted reply to the model's message. Raise `ModelError` if it is a scripted failure."""
    match reply:
        case {"fails": error} if len(reply) == 1:
            raise ModelError(to_text(error))
        case {"calls": list(calls)} if reply.keys() <= {"calls", "reason"}:
            tool_calls = tuple(ToolCall("", name, to_json(args)) for call in calls for name, args in call.items())
            return Message("assistant", to_text(reply.get("reason") or ""), tool_calls)
        case _:
            return Message("assistant", to_text(reply))


def _needs_network(spec: Tool) -> bool:
    if isinstance(spec, WebSearch):
        return bool(spec.with_.provider) or not spec.with_.offline
    return isinstance(spec, HttpTool | McpTool | FetchUrl)
