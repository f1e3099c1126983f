"""Made-up replies, for `--mock`."""

from runner.json_data import to_json
from runner.language.mock_values import mock_value
from runner.messages import Message
from runner.models.protocol import Model, OnText, Reply, Request, Tokens


class MockBackend:
    async def prepare(self, model: Model) -> None:
        pass

    async def send(self, model: Model, request: Request, on_text: OnText | None) -> Reply:
        asked = " ".join(request.messages[-1].content.split()[:8])
        text = to_json(mock_value(request.schema)) if request.schema is not None else f"(made-up reply to: {asked})"
        return Reply(Message("assistant", text), Tokens(0, 0))

    async def close(self) -> None:
        pass
