"""Read the environment variables that say whether and how to trace. The SDK reads the other variables itself."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from runner.errors import InvalidError, format_names

_EXPORTERS = ("otlp", "console", "none")
_DEFAULT_PROTOCOL = "http/protobuf"
_PROTOCOLS = (_DEFAULT_PROTOCOL, "grpc")
_CAPTURE_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


@dataclass(frozen=True)
class TraceSettings:
    exporters: frozenset[str]
    """`console`, an OTLP protocol, or both."""
    capture_content: bool
    variables: frozenset[tuple[str, str]]
    """All `OTEL_*` variables, so that two settings are equal only if the SDK would read the same values."""


def read_settings() -> TraceSettings | None:
    """Return the settings, or None if tracing is off. Raise `InvalidError` if a variable is not valid."""
    variables = {name: os.environ[name].strip() for name in os.environ if name.startswith("OTEL_")}
    lowercased = {name: value.lower() for name, value in variables.items() if value}

    names = _read_exporter_names(lowercased)
    if lowercased.get("OTEL_SDK_DISABLED") == "true" or not names or "none" in names:
        return None
    for name in sorted(names):
        _check_choice("OTEL_TRACES_EXPORTER", name, _EXPORTERS)
    exporters = frozenset(_read_otlp_protocol(lowercased) if name == "otlp" else name for name in names)
    capture_content = lowercased.get(_CAPTURE_VARIABLE) in ("true", "span_only", "span_and_event")
    return TraceSettings(exporters, capture_content, frozenset(variables.items()))


def _read_exporter_names(variables: Mapping[str, str]) -> set[str]:
    if "OTEL_TRACES_EXPORTER" in variables:
        names = {name.strip() for name in variables["OTEL_TRACES_EXPORTER"].split(",")}
        return names - {""}
    has_endpoint = _choose_otlp_variable("ENDPOINT", variables) in variables
    return {"otlp"} if has_endpoint else set()


def _read_otlp_protocol(variables: Mapping[str, str]) -> str:
    """Return the protocol, after checking that it is supported and that the endpoint suits it."""
    protocol_variable = _choose_otlp_variable("PROTOCOL", variables)
    protocol = variables.get(protocol_variable, _DEFAULT_PROTOCOL)
    _check_choice(protocol_variable, protocol, _PROTOCOLS)

    endpoint_variable = _choose_otlp_variable("ENDPOINT", variables)
    endpoint = variables.get(endpoint_variable)
    if endpoint and protocol != "grpc" and not endpoint.startswith(("http://", "https://")):
        raise InvalidError(f"{endpoint_variable} must start with `http://` or `https://`")
    return protocol


def _choose_otlp_variable(suffix: str, variables: Mapping[str, str]) -> str:
    """Return the name of the variable that applies: the one for traces if it is set, or else the general one."""
    for_traces = f"OTEL_EXPORTER_OTLP_TRACES_{suffix}"
    return for_traces if for_traces in variables else f"OTEL_EXPORTER_OTLP_{suffix}"


def _check_choice(variable: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InvalidError(f"{variable} cannot be `{value}`; use one of {format_names(choices)}")
