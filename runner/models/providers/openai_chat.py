"""OpenAI's chat completions API, at OpenAI or at any server that copies it."""

from dataclasses import replace

from runner.json_data import Json
from runner.models import credentials
from runner.models.protocol import Model, OnText, Request
from runner.models.providers.adapter import bearer_header
from runner.models.providers.chat_format import apply_params, build_request_body
from runner.models.providers.chat_replies import ChatReplyBuilder
from runner.models.server_errors import ModelServer


class ChatApi:
    """What the adapters for this API share."""

    provider_id: str

    def request_path(self, *, stream: bool) -> str:
        return "/chat/completions"

    def create_reply_builder(self, server: ModelServer, on_text: OnText | None) -> ChatReplyBuilder:
        return ChatReplyBuilder(server, self.provider_id, on_text)


class ChatAdapter(ChatApi):
    """The `ProviderAdapter` for an `openai/...` model."""

    def __init__(self, model: Model) -> None:
        self.url = credentials.resolve_openai_url(model)
        self.headers = bearer_header(credentials.resolve_openai_key(model, self.url))
        self.key_source = credentials.describe_key_source(model, "OPENAI_API_KEY")
        self.provider_id = credentials.identify_server(self.url)
        self._is_openai_host = credentials.is_openai(self.url)

    def build_body(self, model: Model, request: Request, *, stream: bool) -> dict[str, Json]:
        if self._is_openai_host and request.tools and request.step > 1:
            # OpenAI puts the schema before the messages, which would invalidate its prompt cache.
            request = replace(request, schema=None)
        limit_key = "max_completion_tokens" if self._is_openai_host else "max_tokens"
        body = build_request_body(model, request, provider_id=self.provider_id, stream=stream, limit_key=limit_key)
        return apply_params({"model": model.bare_name, **body}, model)
