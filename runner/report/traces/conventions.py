"""Build span attributes by OpenTelemetry's GenAI semantic conventions. What those lack is named `runner.*`."""

from collections.abc import Iterable
from urllib.parse import urlsplit

from runner.journal.events import (
    ApprovalRequested,
    ModelCalled,
    ModelEvent,
    ModelFailed,
    ModelReplied,
    RoundFinished,
    RunStarted,
    ToolEvent,
    or_none,
)
from runner.journal.stored_messages import reply_message
from runner.json_data import Json, from_json, replace_surrogates, to_json, to_text

Attributes = dict[str, Json]

_PROVIDERS = {
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "bedrock": "aws.bedrock",
    "cohere_chat": "cohere",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "ollama_chat": "ollama",
    "vertex_ai": "gcp.vertex_ai",
    "watsonx": "ibm.watsonx.ai",
    "xai": "x_ai",
}
"""The conventions' names for providers, where they differ from the prefix of a model's name."""


def sanitize(attributes: Attributes) -> Attributes:
    """Remove what OTLP cannot encode: null values and lone surrogates."""
    sanitized = {}
    for key, value in attributes.items():
        if isinstance(value, str):
            sanitized[key] = replace_surrogates(value)
        elif value is not None:
            sanitized[key] = value
    return sanitized


def describe_run(start: RunStarted, *, resumed: bool) -> Attributes:
    return {
        "gen_ai.operation.name": "invoke_workflow",
        "gen_ai.workflow.name": start.workflow,
        "runner.mock": start.mock,
        "runner.resumed": resumed,
    }


def describe_agent(name: str) -> Attributes:
    return {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}


def describe_round(event: RoundFinished) -> Attributes:
    return {"runner.round": event.round, "runner.score": event.score, "runner.passed": event.passed}


def describe_approval(event: ApprovalRequested) -> Attributes:
    return {"runner.id": event.id, "runner.kind": event.kind, "runner.tool": event.tool, "runner.risk": event.risk}


def describe_request(event: ModelEvent) -> Attributes:
    provider, _, model = event.model.partition("/")
    attributes: Attributes = {
        "runner.attempt": event.attempt,
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.request.model": model or provider,
        "runner.path": event.path,
    }
    if isinstance(event, ModelCalled):
        attributes["gen_ai.request.max_tokens"] = event.max_tokens
        if event.server:
            attributes |= _describe_server(event.server)
    return attributes


def _describe_server(server: str) -> Attributes:
    """Split `HOST[:PORT]`."""
    try:
        address = urlsplit(f"//{server}")
        return {"server.address": address.hostname, "server.port": address.port}
    except ValueError:  # Such as a host that is masked as a secret.
        return {"server.address": server}


def describe_response(event: ModelReplied | ModelFailed) -> Attributes:
    """Describe a reply, or a failure, which may have been billed too."""
    attributes: Attributes = {
        "runner.usd": or_none(event.usd),
        "gen_ai.usage.input_tokens": event.input_tokens,
        "gen_ai.usage.output_tokens": event.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": event.cached_tokens or None,
    }
    if isinstance(event, ModelReplied):
        attributes["gen_ai.response.finish_reasons"] = [_get_finish_reason(event)]
        attributes["gen_ai.response.model"] = event.response_model
    return attributes


def describe_tool_call(event: ToolEvent, call_id: str | None) -> Attributes:
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": event.tool,
        "gen_ai.tool.call.id": call_id,
        "runner.risk": event.risk,
        "runner.attempt": event.attempt,
        "runner.allowed_by": event.allowed_by,
        "runner.path": event.path,
    }


# Content, which spans get only on request


def capture_run_inputs(inputs: Json) -> Attributes:
    return capture_prompt([{"role": "user", "content": to_json(inputs)}])


def capture_run_output(output: Json) -> Attributes:
    return _capture_output({"role": "assistant", "content": to_text(output)}, finish_reason="stop")


def capture_prompt(messages: Iterable[Json]) -> Attributes:
    return {"gen_ai.input.messages": to_json([_convert_message(message) for message in messages])}


def capture_reply(event: ModelReplied) -> Attributes:
    return _capture_output(reply_message(event), _get_finish_reason(event))


def _capture_output(message: Json, finish_reason: str) -> Attributes:
    converted = _convert_message(message) | {"finish_reason": finish_reason}
    return {"gen_ai.output.messages": to_json([converted])}


def _get_finish_reason(event: ModelReplied) -> str:
    if event.cut_off:
        return "length"
    if event.calls:
        return "tool_call"
    return "stop"


def _convert_message(message: Json) -> dict[str, Json]:
    """Convert a message from the journal's format to that of the conventions."""
    parts: list[Json] = []
    if message["role"] == "tool":
        parts.append({"type": "tool_call_response", "id": message.get("call_id"), "response": message["content"]})
    elif message["content"]:
        parts.append({"type": "text", "content": message["content"]})
    for file in message.get("files", ()):
        modality = "image" if file["media_type"].startswith("image/") else "document"
        parts.append({"type": "file", "modality": modality, "mime_type": file["media_type"], "file_id": file["path"]})
    for call in message.get("calls", ()):
        arguments = _parse_arguments(call["arguments"])
        parts.append({"type": "tool_call", "id": call["id"], "name": call["name"], "arguments": arguments})
    return {"role": message["role"], "parts": parts}


def _parse_arguments(text: str) -> Json:
    try:
        return from_json(text)
    except ValueError:  # The model wrote invalid JSON.
        return text
