"""Events in the words of OpenTelemetry's GenAI semantic conventions. What those lack is named `runner.*`."""

from collections.abc import Iterable
from contextlib import suppress

from runner.journal.events import EventJson as Event
from runner.json_data import Json, from_json, to_json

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


def own(event: Event, *keys: str) -> Attributes:
    return {f"runner.{key}": event.get(key) for key in keys}


def of_run(start: Event, *, resumed: bool) -> Attributes:
    names = {"gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": start["workflow"]}
    return names | {"runner.mock": start["mock"], "runner.resumed": resumed}


def of_request(event: Event) -> Attributes:
    provider, _, model = event["model"].partition("/")
    return own(event, "attempt") | {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.request.model": model or provider,
        "gen_ai.request.max_tokens": event.get("max_tokens"),
    }


def of_reply(event: Event) -> Attributes:
    """Also of a failure, which may have been billed."""
    return own(event, "usd") | {
        "gen_ai.usage.input_tokens": event.get("input_tokens"),
        "gen_ai.usage.output_tokens": event.get("output_tokens"),
        "gen_ai.usage.cache_read.input_tokens": event.get("cached_tokens") or None,
        "gen_ai.response.finish_reasons": [_finish_reason(event)] if "reply" in event else None,
    }


def of_tool(event: Event, call_id: str | None) -> Attributes:
    names = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": event["tool"], "gen_ai.tool.call.id": call_id}
    return names | own(event, "risk", "attempt", "allowed_by")


def input_messages(messages: Iterable[Json]) -> Attributes:
    return {"gen_ai.input.messages": to_json([_message(message) for message in messages])}


def output_messages(event: Event) -> Attributes:
    message = _message({"role": "assistant", "content": event["reply"], "calls": event.get("calls", ())})
    return {"gen_ai.output.messages": to_json([message | {"finish_reason": _finish_reason(event)}])}


def of_inputs(inputs: Json) -> Attributes:
    return input_messages([{"role": "user", "content": to_json(inputs)}])


def _finish_reason(event: Event) -> str:
    return "length" if event.get("cut_off") else "tool_call" if event.get("calls") else "stop"


def _message(message: Json) -> dict[str, Json]:
    parts: list[Json] = []
    if message["role"] == "tool":
        parts.append({"type": "tool_call_response", "id": message.get("call_id"), "response": message["content"]})
    elif message["content"]:
        parts.append({"type": "text", "content": message["content"]})
    for file in message.get("files", ()):
        modality = "image" if file["media_type"].startswith("image/") else "document"
        parts.append({"type": "file", "modality": modality, "mime_type": file["media_type"], "file_id": file["path"]})
    for call in message.get("calls", ()):
        parts.append({"type": "tool_call", "id": call["id"], "name": call["name"], "arguments": _arguments(call)})
    return {"role": message["role"], "parts": parts}


def _arguments(call: Json) -> Json:
    with suppress(ValueError):
        return from_json(call["arguments"])
    return call["arguments"]
