"""Which search provider is set, and whether it has what it needs."""

import re
from dataclasses import dataclass, field

from runner.blocking import run_in_thread
from runner.errors import InvalidError, suggest
from runner.language.builtins import WebSearch
from runner.litellm_setup import load_litellm
from runner.secrets import SECRETS
from runner.tools.builtin.settings import setting
from runner.tools.output_limits import start_of
from runner.tools.protocol import Scope

_NEEDS = {"tavily": "api_key", "brave": "api_key", "searxng": "base_url"}
"""The usual providers are checked without LiteLLM, which takes seconds to load."""
_SIGN_IN = ("agentcore", "bing_grounding", "xai")
"""Providers for which LiteLLM may call out to get a token."""
_URL = re.compile(r"https?://[^\s/?#]+\S*", re.I)


@dataclass(frozen=True)
class Provider:
    name: str
    key: str = field(repr=False)
    url: str = field(repr=False)
    key_source: str


async def provider_of(spec: WebSearch, scope: Scope) -> Provider | None:
    settings, env = spec.with_, scope["env"]
    name = (setting(settings.provider, scope) or env.get("RUNNER_SEARCH", "")).strip().lower()
    if not name:
        return None
    key_variable, url_variable = f"{name.upper()}_API_KEY", f"{name.upper()}_API_BASE"
    key, url = setting(settings.api_key, scope), setting(settings.base_url, scope)
    place = spec.at("with", "provider") if settings.provider else spec.at("builtin")
    SECRETS.declare(f"search key {_label(spec)}", key)
    SECRETS.declare_password_in(f"search password {_label(spec)}", url)
    provider = Provider(
        name,
        key or env.get(key_variable, "").strip(),
        url or env.get(url_variable, "").strip(),
        "`api_key`" if key else key_variable if key_variable in env else "its key",
    )
    fault = _fault(provider, key_variable, url_variable)
    if not fault and name not in _NEEDS:
        fault = await run_in_thread(lambda: _fault_by_litellm(provider))
    if fault:
        raise InvalidError(f"{place}: {fault}")
    return provider


def _label(spec: WebSearch) -> str:
    """Tells two tools' secrets apart, and stays the same when a run is resumed."""
    return spec.definition[:6]


def _fault(provider: Provider, key_variable: str, url_variable: str) -> str | None:
    needs = _NEEDS.get(provider.name)
    if needs == "api_key" and not provider.key:
        return f"the search provider `{provider.name}` needs a key; set {key_variable}, or `api_key` under `with`"
    if needs == "base_url" and not provider.url:
        return f"the search provider `{provider.name}` needs an address; set {url_variable}, or `base_url` under `with`"
    if provider.url and not _URL.fullmatch(provider.url):
        return f"`base_url` or {url_variable} is no http(s) URL; write it like `http://localhost:8080`"
    if not (provider.key.isascii() and provider.key.isprintable()):
        return f"{provider.key_source} holds a line break or another character that no key has; copy the key again"
    return None


def _fault_by_litellm(provider: Provider) -> str | None:
    litellm = load_litellm()
    known = {member.value: member for member in litellm.types.utils.SearchProviders}
    if provider.name not in known:
        return f"LiteLLM knows no search provider `{provider.name}`; {suggest(provider.name, known)}"
    if provider.name in _SIGN_IN:
        return None
    config = litellm.utils.ProviderConfigManager.get_provider_search_config(known[provider.name])
    try:
        config.validate_environment(headers={}, api_key=provider.key or None, api_base=provider.url or None)
    except Exception as error:  # each provider raises its own kind
        return f"the search provider `{provider.name}` is not set up; LiteLLM says: {start_of(str(error))}"
    return None
