"""A conversation, in a form that belongs to no provider."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

from runner.json_data import Json, digest


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """As the model wrote them, which need not be valid JSON."""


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
    """What only the provider named under `provider` understands and wants back, such as signed thinking blocks."""

    @cached_property
    def digest(self) -> str:
        return digest(self.to_json())

    @property
    def essence(self) -> str:
        """A fingerprint that does not change when an attached file lies elsewhere, as on another machine."""
        return replace(self, files=tuple(replace(f, path="") for f in self.files)).digest if self.files else self.digest

    def to_json(self) -> dict[str, Json]:
        extras = {
            "calls": [asdict(call) for call in self.calls],
            "call_id": self.call_id,
            "files": [{"path": file.path, "media_type": file.media_type, "digest": file.digest} for file in self.files],
            "native": self.native,
        }
        return {"role": self.role, "content": self.content} | {key: value for key, value in extras.items() if value}

    @classmethod
    def from_json(cls, data: Mapping[str, Json], content_of: Callable[[str], bytes]) -> Self:
        return cls(
            data["role"],
            data["content"],
            calls=tuple(ToolCall(**call) for call in data.get("calls", ())),
            call_id=data.get("call_id"),
            files=tuple(Attachment(**file, content=content_of(file["digest"])) for file in data.get("files", ())),
            native=data.get("native"),
        )


Turn = tuple[Message, ...]
"""A user's message, any tool calls with their results, and the answer."""
