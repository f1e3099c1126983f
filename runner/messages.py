"""The messages of a conversation, independent of any provider."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

from runner.json_data import Json, digest
from runner.secrets import SECRETS


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """Exactly as the model wrote them, which may not be valid JSON."""


@dataclass(frozen=True)
class Attachment:
    path: str
    media_type: str
    digest: str
    content: bytes = field(repr=False, compare=False)


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None
    """The call that a `tool` message answers."""
    files: tuple[Attachment, ...] = ()
    native: Mapping[str, Json] | None = None
    """Data that must be sent back to the provider named under `provider`, such as signed thinking blocks."""

    @cached_property
    def digest(self) -> str:
        return digest(self.to_json())

    @cached_property
    def encodings(self) -> dict[str, Json]:
        """Where an adapter keeps its form of this message, because an agent sends it again with every step."""
        return {}

    @cached_property
    def content_digest(self) -> str:
        """A digest that ignores the paths of attachments, which differ between machines."""
        if not self.files:
            return self.digest
        files = tuple(replace(file, path="") for file in self.files)
        return replace(self, files=files).digest

    @cached_property
    def masked_digest(self) -> str:
        """The `content_digest` with secrets replaced by their markers."""
        calls = tuple(replace(call, arguments=SECRETS.redact(call.arguments)) for call in self.calls)
        content = SECRETS.redact(self.content)
        native = SECRETS.redact(self.native) if self.native else self.native
        if (content, calls, native) == (self.content, self.calls, self.native):
            return self.content_digest
        return replace(self, content=content, calls=calls, native=native).content_digest

    def to_json(self) -> dict[str, Json]:
        optional = {
            "calls": [asdict(call) for call in self.calls],
            "call_id": self.call_id,
            "files": [{"path": file.path, "media_type": file.media_type, "digest": file.digest} for file in self.files],
            "native": self.native,
        }
        return {"role": self.role, "content": self.content} | {key: value for key, value in optional.items() if value}

    @classmethod
    def from_json(cls, data: Mapping[str, Json], read_file: Callable[[str], bytes]) -> Self:
        return cls(
            data["role"],
            data["content"],
            calls=tuple(ToolCall(**call) for call in data.get("calls", ())),
            call_id=data.get("call_id"),
            files=tuple(Attachment(**file, content=read_file(file["digest"])) for file in data.get("files", ())),
            native=data.get("native"),
        )


Turn = tuple[Message, ...]
"""A user's message, any tool calls with their results, and the answer."""
