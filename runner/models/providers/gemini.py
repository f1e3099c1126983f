"""Google's Gemini API, `generateContent`."""

import os
import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from urllib.parse import quote

from runner.json_data import Json, to_json
from runner.messages import Attachment, Message, ToolCall
from runner.models import credentials
from runner.models.model_table import supports
from runner.models.portability import make_portable
from runner.models.protocol import LENGTH_KEYS, Model, OnText, Request, Tokens
from runner.models.providers.adapter import (
    BLANK_MESSAGE,
    TOOL_IMAGES_CAPTION,
    ReplyBuilder,
    as_list,
    join_surrogates,
    native_fields,
    parse_arguments,
    reply_limit,
    to_base64,
    without_nulls,
)
from runner.models.reasoning import THINKING_BUDGETS, supported_effort
from runner.models.schemas import make_types_explicit, to_parameters_schema
from runner.models.server_errors import ModelServer, format_detail, unparsed_call_error

_GENERATION_PARAMS = {
    "temperature": "temperature",
    "top_p": "topP",
    "top_k": "topK",
    "seed": "seed",
    "presence_penalty": "presencePenalty",
    "frequency_penalty": "frequencyPenalty",
}
KNOWN_PARAMS = {*_GENERATION_PARAMS, *LENGTH_KEYS, "stop", "reasoning_effort", "tool_choice", "safety_settings"}

_PROVIDER_ID = "gemini"
_DEFAULT_HOST = "generativelanguage.googleapis.com"
_DEFAULT_PATH = "/v1beta"
_BEFORE_GEMINI_3 = re.compile(r"gemini-[12]\b")
_SKIP_SIGNATURE = b64encode(b"skip_thought_signature_validator").decode()
"""Gemini 3 rejects an unsigned call, such as another model's, unless it has this documented value."""
_TOOL_MODES = {"none": "NONE", "auto": "AUTO", "required": "ANY"}

# Values of `finishReason`. Any other is an error that a retry may fix.
_DECLINED_REASONS = (
    "SAFETY",
    "RECITATION",
    "LANGUAGE",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
    "IMAGE_SAFETY",
    "IMAGE_PROHIBITED_CONTENT",
    "IMAGE_RECITATION",
    "ESCALATION",
    "PUP_LIMITED_DISABLED",
    "MODEL_ARMOR",
)
_BAD_CALL_REASONS = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL")


class GeminiAdapter:
    """The `ProviderAdapter` for a `gemini/...` model."""

    def __init__(self, model: Model) -> None:
        self.url = credentials.resolve_url(model, ("GEMINI_API_BASE",), f"https://{_DEFAULT_HOST}")
        is_google = self.url.hostname == _DEFAULT_HOST
        if is_google and not self.url.path.strip("/"):
            self.url = self.url._replace(path=_DEFAULT_PATH)
        only_google_key = os.environ.get("GOOGLE_API_KEY") and not os.environ.get("GEMINI_API_KEY")
        variable = "GOOGLE_API_KEY" if only_google_key else "GEMINI_API_KEY"
        self.key_source = credentials.describe_key_source(model, variable)
        key = credentials.validate_key(model.api_key or os.environ.get(variable, ""), self.key_source)
        if is_google and not key:
            raise credentials.missing_key_error(model, variable)
        self.headers = {"x-goog-api-key": key} if key else {}
        self._model_path = f"/models/{quote(model.bare_name.removeprefix('models/'), safe='', errors='replace')}"

    def request_path(self, *, stream: bool) -> str:
        return self._model_path + (":streamGenerateContent?alt=sse" if stream else ":generateContent")

    def create_reply_builder(self, server: ModelServer, on_text: OnText | None) -> "GeminiReplyBuilder":
        return GeminiReplyBuilder(server, _PROVIDER_ID, on_text)

    def build_body(self, model: Model, request: Request, *, stream: bool) -> dict[str, Json]:
        request = make_portable(request, supports_schema=_may_send_schema(model))
        messages = request.messages
        body = {
            "generationConfig": _build_generation_config(model, request) or None,
            "safetySettings": model.params.get("safety_settings"),
        }
        # Without that support, as in Gemma, the system message starts the first user message.
        if messages[0].role == "system" and supports(model.name, "system_messages") is not False:
            body["systemInstruction"] = {"parts": [{"text": messages[0].content}]} if messages[0].content else None
            messages = messages[1:]
        body["contents"] = _encode_messages(messages, needs_signatures=not _BEFORE_GEMINI_3.search(model.name))
        if request.tools:
            declarations = [
                {
                    "name": tool.name,
                    "description": tool.description,
                    "parametersJsonSchema": to_parameters_schema(tool.parameters),
                }
                for tool in request.tools
            ]
            body["tools"] = [{"functionDeclarations": declarations}]
            body["toolConfig"] = encode_tool_choice(model.params.get("tool_choice") if request.may_call else "none")
        return without_nulls(body)


def _may_send_schema(model: Model) -> bool:
    is_switched_off = "response_format" in model.params or "json_schema" in model.rejected
    return not is_switched_off and bool(supports(model.name, "response_schema"))


def _build_generation_config(model: Model, request: Request) -> dict[str, Json]:
    stop = model.params.get("stop")
    config = {
        "temperature": model.temperature,
        "maxOutputTokens": reply_limit(model, request),
        "stopSequences": as_list(stop) if stop else None,
        "thinkingConfig": _translate_effort(model),
    }
    config.update({name: model.params[key] for key, name in _GENERATION_PARAMS.items() if key in model.params})
    if request.schema is not None and request.schema.get("type") in ("object", "array"):
        config["responseMimeType"] = "application/json"
        config["responseJsonSchema"] = make_types_explicit(request.schema)
    return without_nulls(config)


def _translate_effort(model: Model) -> Json:
    effort = supported_effort(model)
    if effort is None:
        return None
    if _BEFORE_GEMINI_3.search(model.name):
        return {"thinkingBudget": THINKING_BUDGETS[effort]}
    if effort in ("none", "minimal"):  # Later models cannot switch thinking off.
        return {"thinkingLevel": "minimal" if supports(model.name, "minimal_reasoning_effort") else "low"}
    if effort in ("xhigh", "max"):
        return {"thinkingLevel": "xhigh" if supports(model.name, "xhigh_reasoning_effort") else "high"}
    return {"thinkingLevel": effort}


def encode_tool_choice(choice: Json) -> Json:
    """Translate OpenAI's `tool_choice`. Return None for a form that is not known."""
    match choice:
        case str() if choice in _TOOL_MODES:
            return {"functionCallingConfig": {"mode": _TOOL_MODES[choice]}}
        case {"function": {"name": name}}:
            return {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": [name]}}
        case _:
            return None


def _encode_messages(messages: Sequence[Message], *, needs_signatures: bool) -> list[Json]:
    """Return `contents`. The results of one step go into one entry, and their images into the next."""
    contents: list[Json] = []
    responses: dict[str | None, dict[str, Json]] = {}
    tool_files: list[Attachment] = []
    for index, message in enumerate(messages):
        if message.role == "assistant":
            parts = _encode_reply(message, needs_signatures=needs_signatures)
            responses = _prepare_responses(message, parts)
            _append_parts(contents, "model", parts)
        elif message.role == "tool":
            response = responses[message.call_id] | {"response": {"output": message.content}}
            _append_parts(contents, "user", [{"functionResponse": response}])
            tool_files += message.files
            is_last_result = index + 1 == len(messages) or messages[index + 1].role != "tool"
            if is_last_result and tool_files:
                contents.append({"role": "user", "parts": _encode_content(TOOL_IMAGES_CAPTION, tool_files)})
                tool_files = []
        else:
            _append_parts(contents, "user", _encode_content(message.content, message.files))
    return contents


def _append_parts(contents: list[Json], role: str, parts: list[Json]) -> None:
    """Extend the last entry if it has the same role. An entry with results may hold nothing else."""
    last = contents[-1] if contents else None
    if last and last["role"] == role and _is_result(last["parts"][0]) == _is_result(parts[0]):
        last["parts"] += parts
    else:
        contents.append({"role": role, "parts": parts})


def _is_result(part: Mapping[str, Json]) -> bool:
    return "functionResponse" in part


def _encode_content(text: str, files: Sequence[Attachment]) -> list[Json]:
    parts: list[Json] = [{"inlineData": {"mimeType": file.media_type, "data": to_base64(file)}} for file in files]
    return [{"text": text or BLANK_MESSAGE}, *parts] if text or not parts else parts


def _encode_reply(message: Message, *, needs_signatures: bool) -> list[Json]:
    native = native_fields(message, _PROVIDER_ID)
    layout = native.get("parts") or _rebuild_layout(message, native)
    remaining_calls = iter(message.calls)
    parts = []
    for part in layout:
        if "functionCall" in part:
            call = next(remaining_calls)
            part = part | {"functionCall": {**part["functionCall"], "name": call.name, "args": parse_arguments(call)}}
        parts.append(part)
    call_parts = [part for part in parts if "functionCall" in part]
    if call_parts and needs_signatures:  # Gemini signs only the first call of a step.
        call_parts[0].setdefault("thoughtSignature", _SKIP_SIGNATURE)
    return parts


def _rebuild_layout(message: Message, native: Mapping[str, Json]) -> list[Json]:
    """Return the parts of a reply that has no signatures, or whose signatures were recorded through LiteLLM."""
    text: list[Json] = _encode_content(message.content, ()) if message.content or not message.calls else []
    calls: list[Json] = [{"functionCall": {}} for _ in message.calls]
    for part, fields in zip(calls, native.get("calls", ()), strict=False):
        if signature := fields.get("provider_specific_fields", {}).get("thought_signature"):
            part["thoughtSignature"] = signature
    if not calls and (signatures := native.get("message", {}).get("thought_signatures")):
        text[0]["thoughtSignature"] = signatures[0]
    return [*text, *calls]


def _prepare_responses(message: Message, parts: list[Json]) -> dict[str | None, dict[str, Json]]:
    """Return the fields that identify the result of each call: its name, and Gemini's own id if it gave one."""
    sent_calls = [part["functionCall"] for part in parts if "functionCall" in part]
    return {
        call.id: without_nulls({"id": sent.get("id"), "name": call.name})
        for call, sent in zip(message.calls, sent_calls, strict=True)
    }


class GeminiReplyBuilder(ReplyBuilder):
    """A body that is not streamed is read as a single chunk."""

    def __init__(self, server: ModelServer, provider_id: str, on_text: OnText | None) -> None:
        super().__init__(server, provider_id, on_text)
        self._calls: list[ToolCall] = []
        self._parts: list[dict[str, Json]] = []
        """The `text` of each is a list of its streamed pieces."""
        """The parts in their order, without thoughts. Calls are filled in from `Message.calls` when they go back."""

    def _read_body(self, body: Mapping[str, Json]) -> None:
        if body.keys().isdisjoint(("candidates", "promptFeedback", "usageMetadata")):
            raise ValueError("not a reply of Gemini")
        self._read_chunk(body)
        self._outcome = self._outcome or "complete"

    def _read_chunk(self, chunk: Mapping[str, Json]) -> None:
        self._tokens = _parse_usage(chunk.get("usageMetadata") or {}) or self._tokens
        self._model = chunk.get("modelVersion") or self._model
        if block_reason := (chunk.get("promptFeedback") or {}).get("blockReason"):
            self._outcome = "declined"
            self._decline_reason = f"its content filter blocked the prompt: {block_reason}"
        for candidate in (chunk.get("candidates") or [])[:1]:
            for part in (candidate.get("content") or {}).get("parts") or ():
                self._read_part(part)
            if reason := candidate.get("finishReason"):
                self._read_finish_reason(reason, candidate.get("finishMessage") or reason)

    def _read_part(self, part: Mapping[str, Json]) -> None:
        signature = without_nulls({"thoughtSignature": part.get("thoughtSignature")})
        if call := part.get("functionCall"):
            self._calls.append(ToolCall(call.get("id") or "", str(call["name"]), to_json(call.get("args") or {})))
            self._parts.append({"functionCall": without_nulls({"id": call.get("id")}), **signature})
        elif "text" in part and not part.get("thought"):
            self._add_text(part["text"])
            last = self._parts[-1] if self._parts else {}
            if last.keys() == {"text"}:  # A stream splits one part into chunks, and signs the last.
                last["text"].append(part["text"])
                last.update(signature)
            elif part["text"] or signature:
                self._parts.append({"text": [part["text"]], **signature})

    def _read_finish_reason(self, reason: str, explanation: str) -> None:
        if reason == "STOP":
            self._outcome = "complete"
        elif reason in ("MAX_TOKENS", "CONTINUATION"):
            self._outcome = "cut_off"
        elif reason in _DECLINED_REASONS:
            self._outcome = "declined"
            self._decline_reason = f"its content filter stopped the reply: {reason}"
        elif reason in _BAD_CALL_REASONS:
            cause = f"{self._server.name} could not use the model's tool call{format_detail(explanation)}"
            self._fail(unparsed_call_error(cause, explanation))
        elif reason != "FINISH_REASON_UNSPECIFIED":
            self._fail(explanation)

    def _collect_calls(self) -> tuple[ToolCall, ...]:
        return tuple(self._calls)

    def _collect_native_fields(self) -> dict[str, Json]:
        is_needed = any("thoughtSignature" in part or part.get("functionCall") for part in self._parts)
        return {"parts": [_join_text(part) for part in self._parts]} if is_needed else {}


def _join_text(part: dict[str, Json]) -> dict[str, Json]:
    if "text" not in part:
        return part
    return part | {"text": join_surrogates("".join(part["text"]))}


def _parse_usage(usage: Mapping[str, Json]) -> Tokens | None:
    input_tokens = int(usage.get("promptTokenCount") or 0) + int(usage.get("toolUsePromptTokenCount") or 0)
    output_tokens = int(usage.get("candidatesTokenCount") or 0) + int(usage.get("thoughtsTokenCount") or 0)
    if not input_tokens and not output_tokens:
        return None
    return Tokens(input_tokens, output_tokens, min(int(usage.get("cachedContentTokenCount") or 0), input_tokens))
