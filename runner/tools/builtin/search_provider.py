"""Finds the configured web search provider, and checks its settings."""

import re
from dataclasses import dataclass, field

from runner.blocking import run_in_thread
from runner.errors import InvalidError, suggest
from runner.language.builtins import WebSearch
from runner.litellm_setup import load_litellm
from runner.secrets import SECRETS
from runner.tools.builtin.settings import render_setting
from runner.tools.output_limits import quote_start
from runner.tools.protocol import Scope

_REQUIRED_SETTING = {"tavily": "api_key", "brave": "api_key", "searxng": "base_url"}
"""The common providers are checked and queried without LiteLLM, which takes seconds to import."""
_TOKEN_AUTH_PROVIDERS = ("agentcore", "bing_grounding", "xai")
"""Providers that are not checked in advance, because LiteLLM may send a request to get a token."""
_HTTP_URL = re.compile(r"https?://[^\s/?#]+\S*", re.IGNORECASE)


@dataclass(frozen=True)
class SearchProvider:
    name: str
    api_key: str = field(repr=False)
    base_url: str = field(repr=False)
    key_source: str
    """How error messages refer to the key: by the setting or the variable that it came from."""

    @property
    def label(self) -> str:
        """What error messages call it."""
        return f"the search provider `{self.name}`"

    @property
    def is_direct(self) -> bool:
        """Whether it is queried without LiteLLM."""
        return self.name in _REQUIRED_SETTING


@dataclass(frozen=True)
class SearchHit:
    title: str
    url: str
    text: str


async def resolve_provider(spec: WebSearch, scope: Scope) -> SearchProvider | None:
    """Return the provider that the tool's settings or the environment select, or None if there is none."""
    settings = spec.with_
    env = scope["env"]
    name = render_setting(settings.provider, scope) or env.get("RUNNER_SEARCH", "")
    name = name.strip().lower()
    if not name:
        return None

    api_key = render_setting(settings.api_key, scope)
    base_url = render_setting(settings.base_url, scope)
    # This label tells the secrets of two tools apart, and stays the same when a run is resumed.
    label = spec.definition[:6]
    SECRETS.declare(f"search key {label}", api_key)
    SECRETS.declare_password_in(f"search password {label}", base_url)

    key_variable = f"{name.upper()}_API_KEY"
    url_variable = f"{name.upper()}_API_BASE"
    if api_key:
        key_source = "`api_key`"
    elif key_variable in env:
        key_source = key_variable
    else:
        key_source = "its key"
    provider = SearchProvider(
        name=name,
        api_key=api_key or env.get(key_variable, "").strip(),
        base_url=base_url or env.get(url_variable, "").strip(),
        key_source=key_source,
    )

    problem = _check_settings(provider, key_variable, url_variable)
    if not problem and not provider.is_direct:
        problem = await run_in_thread(lambda: _check_with_litellm(provider))
    if problem:
        location = spec.locate("with", "provider") if settings.provider else spec.locate("builtin")
        raise InvalidError(f"{location}: {problem}")
    return provider


def _check_settings(provider: SearchProvider, key_variable: str, url_variable: str) -> str | None:
    """Return an error message if the key or the URL is missing or malformed."""
    required = _REQUIRED_SETTING.get(provider.name)
    if required == "api_key" and not provider.api_key:
        return f"the search provider `{provider.name}` needs a key; set {key_variable}, or `api_key` under `with`"
    if required == "base_url" and not provider.base_url:
        return f"the search provider `{provider.name}` needs an address; set {url_variable}, or `base_url` under `with`"
    if provider.base_url and not _HTTP_URL.fullmatch(provider.base_url):
        return f"`base_url` or {url_variable} is not an http(s) URL; write it like `http://localhost:8080`"
    if not (provider.api_key.isascii() and provider.api_key.isprintable()):
        return f"{provider.key_source} contains a line break or another invalid character; copy the key again"
    return None


def _check_with_litellm(provider: SearchProvider) -> str | None:
    """Return an error message if LiteLLM does not support the provider or rejects its settings."""
    litellm = load_litellm()
    supported = {member.value: member for member in litellm.types.utils.SearchProviders}
    if provider.name not in supported:
        return f"LiteLLM has no search provider `{provider.name}`; {suggest(provider.name, supported)}"
    if provider.name in _TOKEN_AUTH_PROVIDERS:
        return None
    config = litellm.utils.ProviderConfigManager.get_provider_search_config(supported[provider.name])
    try:
        config.validate_environment(headers={}, api_key=provider.api_key or None, api_base=provider.base_url or None)
    except Exception as error:  # Each provider raises a different type.
        return f"the search provider `{provider.name}` is not set up; LiteLLM says: {quote_start(str(error))}"
    return None
