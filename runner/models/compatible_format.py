"""Where the direct path to one of the `compatible` providers departs from that to `openai/...`."""

import os
from urllib.parse import SplitResult

from runner.json_data import Json
from runner.models import credentials
from runner.models.chat_format import for_any_provider, request_body
from runner.models.openai_compatible import providers
from runner.models.prices import takes_schema
from runner.models.prompt_caching import MARKER, marked_messages
from runner.models.protocol import Model, ModelError, Request


class Dialect:
    """One model's address, key and requests, as LiteLLM would make them. Raises `ModelError`."""

    def __init__(self, model: Model) -> None:
        self._provider = provider = providers()[model.name.partition("/")[0]]
        self.url = self._url(model)
        variable = next(filter(os.environ.get, provider.key_variables), provider.key_variables[0])
        self.key_source = credentials.key_source(model, variable)
        self.key = credentials.checked_key(model.api_key or os.environ.get(variable, ""), self.key_source)
        if not self.key and provider.needs_key and f"//{credentials.host_of(self.url)}/" in f"{provider.url}/":
            raise ModelError(f"`{model.name}` needs a key; set {variable}, or the model's `api_key`")
        named = {header: name for header, name in provider.header_variables.items() if os.environ.get(name)}
        self.headers = {header: " ".join(os.environ[name].split()) for header, name in named.items()}
        self.origin = credentials.provider_at(self.url) + (f"/{model.name}" if provider.many_makers else "")

    def _url(self, model: Model) -> SplitResult:
        variable = self._provider.url_variable or ""
        if not (text := model.base_url or os.environ.get(variable) or self._provider.url):
            raise ModelError(f"`{model.name}` needs its server's address; set {variable}, or the model's `base_url`")
        url = credentials.checked_url(text, f"the `base_url` of `{model.name}`" if model.base_url else variable)
        return url._replace(path=url.path.rstrip("/").removesuffix("/chat/completions"))

    def body(self, model: Model, request: Request, *, stream: bool) -> dict[str, Json]:
        fitted = for_any_provider(request, takes_schema=takes_schema(model.name))
        stream = stream and (fitted.schema is None or self._provider.streams_schemas)
        body = request_body(model, fitted, provider=self.origin, stream=stream)
        if not self._provider.takes_stream_options:
            body.pop("stream_options", None)
        for index in marked_messages(model, request):
            message = body["messages"][index]
            content = message["content"]
            *earlier, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
            message["content"] = [*earlier, last | MARKER]
        return {"model": model.name.partition("/")[2], **body}
