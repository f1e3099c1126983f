"""The variables that say whether and how to trace. The SDK reads the others itself."""

import os
from dataclasses import dataclass

from runner.errors import InvalidError, format_names

_EXPORTERS = ("otlp", "console", "none")
_PROTOCOLS = ("http/protobuf", "grpc")
_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


@dataclass(frozen=True)
class Settings:
    exporters: frozenset[str]
    """`console`, and a protocol of OTLP."""
    with_content: bool
    variables: frozenset[tuple[str, str]]
    """All of them, so that settings are equal only where the SDK would read the same."""


def read_settings() -> Settings | None:
    """None where no traces are wanted. Raises `InvalidError`."""
    variables = {name: os.environ[name].strip() for name in os.environ if name.startswith("OTEL_")}

    def word(name: str) -> str:
        return variables.get(name, "").lower()

    def otlp(part: str) -> str:
        specific = f"OTEL_EXPORTER_OTLP_TRACES_{part}"
        return specific if word(specific) else f"OTEL_EXPORTER_OTLP_{part}"

    endpoint, protocol = word(otlp("ENDPOINT")), word(otlp("PROTOCOL")) or _PROTOCOLS[0]
    names = {name.strip() for name in (word("OTEL_TRACES_EXPORTER") or "otlp" * bool(endpoint)).split(",")} - {""}
    if word("OTEL_SDK_DISABLED") == "true" or not names or "none" in names:
        return None
    for name in sorted(names):
        _check("OTEL_TRACES_EXPORTER", name, _EXPORTERS)
    if "otlp" in names:
        _check(otlp("PROTOCOL"), protocol, _PROTOCOLS)
        if endpoint and protocol != "grpc" and not endpoint.startswith(("http://", "https://")):
            raise InvalidError(f"{otlp('ENDPOINT')} has to start with `http://` or `https://`")
    return Settings(
        frozenset(protocol if name == "otlp" else name for name in names),
        word(_CAPTURE) in ("true", "span_only", "span_and_event"),
        frozenset(variables.items()),
    )


def _check(variable: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InvalidError(f"{variable} cannot be `{value}`; use one of {format_names(choices)}")
