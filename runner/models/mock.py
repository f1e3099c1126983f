"""The backend for `--mock`, which generates replies without calling a model."""

from runner.json_data import to_json
from runner.language.mock_values import mock_value
from runner.messages import Message
from runner.models.protocol import Model, OnText, Reply, Request, Tokens

_MAX_QUOTED_WORDS = 8


class MockBackend:
    async def prepare(self, model: Model) -> None:
        pass

    async def send(self, model: Model, request: Request, on_text: OnText | None) -> Reply:
        if request.schema is not None:
            text = to_json(mock_value(request.schema))
        else:
            first_words = request.messages[-1].content.split()[:_MAX_QUOTED_WORDS]
            text = f"(made-up reply to: {' '.join(first_words)})"
        return Reply(Message("assistant", text), Tokens(0, 0))

    async def close(self) -> None:
        pass
