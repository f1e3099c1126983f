"""The checks of a model that call nothing: its key or its libraries, and its retirement."""

import os
from datetime import date

from runner.doctor.extras import describe_missing_extra
from runner.doctor.findings import Finding
from runner.models.backends import Backends
from runner.models.endpoints import MOCK, Endpoint
from runner.models.protocol import ModelError
from runner.models.providers.routing import create_adapter
from runner.models.retirement import find_retirement
from runner.secrets import url_password


async def check_model_setup(subject: str, endpoint: Endpoint) -> list[Finding]:
    is_local = endpoint.backend == "local"  # Preparing it would download it.
    findings = [_check_libraries(subject) if is_local else await _check_key(subject, endpoint)]
    today = date.today()
    if retirement := find_retirement(endpoint.model.name, today):
        findings.append(Finding(subject, "retirement", "warning", retirement.describe(today)))
    return findings


def _check_libraries(subject: str) -> Finding:
    if problem := describe_missing_extra("local"):
        return Finding(subject, "libraries", "failed", problem)
    return Finding(subject, "libraries", "ok", "installed; the first call loads the model, and downloads it if needed")


async def _check_key(subject: str, endpoint: Endpoint) -> Finding:
    backends = Backends(notify=lambda notice: None)
    try:
        await backends.prepare(endpoint)
    except ModelError as error:
        return Finding(subject, "key", "failed", str(error))
    finally:
        await backends.close()
    source = _describe_key(endpoint)
    host = backends.host_of(endpoint)
    return Finding(subject, "key", "ok", f"{source}; requests go to {host}" if host else source)


def _describe_key(endpoint: Endpoint) -> str:
    """Say where the key of a usable model comes from."""
    model = endpoint.model
    if endpoint.backend == MOCK:
        return "none is needed"
    if model.api_key:
        return "`api_key` is set"
    if url_password(model.base_url or ""):
        return "`base_url` has a login"
    is_direct = endpoint.backend == "direct"
    variable = create_adapter(model).key_source if is_direct else f"{model.provider.upper()}_API_KEY"
    if os.environ.get(variable, "").strip():
        return f"{variable} is set"
    return "none is set, and the server may need none" if is_direct else "LiteLLM reports no missing key"
