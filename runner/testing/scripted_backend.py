"""Plays the model, the tools and the person for one case, and notes where the run and the script part ways."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from runner.errors import InvalidError
from runner.journal.events import ABSENT
from runner.json_data import Json, abbreviate, to_json, to_text
from runner.language.builtins import FetchUrl, WebSearch
from runner.language.risk import has_side_effects
from runner.language.tools import HttpTool, McpTool, Tool
from runner.messages import Message, ToolCall
from runner.models.protocol import Model, ModelError, OnText, Reply, Request, Tokens
from runner.runtime.decisions import record_decision
from runner.runtime.results import Pending
from runner.testing.cases import Case
from runner.tools.protocol import Scope, ToolError

T = TypeVar("T")


def node_of(path: str) -> str:
    return path.rpartition("/")[2].partition("@")[0]


def has_args(call: Json, wanted: Mapping[str, Json]) -> bool:
    return all(key in call and call[key] == value for key, value in wanted.items())


class Script:
    def __init__(self, case: Case) -> None:
        self.replies, self.results = _copied(case.replies), _copied(case.tools)
        self.decisions = _copied(case.decisions)
        self.prompts: defaultdict[str, list[str]] = defaultdict(list)
        self.problems: list[str] = []

    async def prepare(self, model: Model) -> None:
        pass

    async def close(self) -> None:
        pass

    async def send(self, model: Model, request: Request, on_text: OnText | None) -> Reply:
        node = node_of(request.path)
        self.prompts[node].append("\n".join(message.content for message in request.messages))
        if not (left := self.replies.get(request.path) or self.replies.get(node)):
            self.problems.append(
                f"`{request.path}` has no reply left for: {abbreviate(request.messages[-1].content, 200)}"
            )
            raise ModelError("the case has no reply left")
        match reply := left.pop(0):
            case {"fails": message} if len(reply) == 1:
                raise ModelError(to_text(message))
            case {"calls": list(calls)} if reply.keys() <= {"calls", "reason"}:
                made = (ToolCall("", name, to_json(args)) for call in calls for name, args in call.items())
                return Reply(Message("assistant", to_text(reply.get("reason") or ""), tuple(made)), Tokens(0, 0))
        return Reply(Message("assistant", to_text(reply)), Tokens(0, 0))

    def plays(self, name: str, spec: Tool) -> bool:
        """Whether a tool is kept from running for real."""
        needs_network = isinstance(spec, HttpTool | McpTool | FetchUrl)
        needs_network |= isinstance(spec, WebSearch) and bool(spec.with_.provider or not spec.with_.offline)
        writes = any(map(has_side_effects, spec.risks_of(name))) and not spec.writes_internally
        return name in self.results or needs_network or writes

    def parts_of(self, name: str) -> list[str]:
        return [tool for tool in self.results if tool.startswith(f"{name}.")]

    async def call(self, name: str, scope: Scope) -> Json:
        left = self.results.get(name, [])
        index = next((index for index, result in enumerate(left) if has_args(scope["args"], result.args)), None)
        if index is None:
            why = (
                "has no result left for"
                if name in self.results
                else "would really write or call out; script its result for"
            )
            self.problems.append(f"the tool `{name}` {why} {abbreviate(scope['args'], 200)}")
            raise ToolError("the case has no result for this call", started=False, transient=False)
        result = left.pop(index)
        if result.error is not None:
            raise ToolError(result.error, transient=False)
        return result.result

    async def decide(self, items: list[Pending]) -> None:
        for item in items:
            if left := self.decisions.get(item.path) or self.decisions.get(item.tool or item.node):
                answer = left.pop(0)
                decision, value = "denied" if answer.decision == "deny" else "approved", answer.value
                try:
                    given = value if answer.has("value") else ABSENT
                    record_decision(item.id, decision, args=answer.args, value=given, note=answer.note, by="the test")
                except InvalidError as error:
                    self.problems.append(f"the decision on `{item.tool or item.node}`: {error}")

    def unused(self) -> Iterator[str]:
        for what, script in (("replies", self.replies), ("results", self.results), ("decisions", self.decisions)):
            for name, left in script.items():
                if left:
                    yield f"{len(left)} of the {what} of `{name}` went unused"


def _copied(script: Mapping[str, Sequence[T]]) -> dict[str, list[T]]:
    return {name: list(entries) for name, entries in script.items()}
