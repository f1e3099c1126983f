"""What LiteLLM's table says about a model, read without the seconds that importing LiteLLM takes."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from itertools import chain, pairwise
from pathlib import Path

from runner.json_data import DECODER, Json
from runner.models.protocol import Price

_TABLE = "model_prices_and_context_window_backup.json"
_PIECE = 1 << 16
_SELF_HOSTED = ("ollama", "lemonade")
_COSTS = (
    "input_cost_per_token",
    "output_cost_per_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
)
_CLAUDE_WRITES = 1.25
"""What it costs to put a token into Claude's cache, in input tokens."""


def listed_price(name: str) -> Price | None:
    """None where it is unknown. The table's 0 often stands for that, so it counts only for a self-hosted model."""
    entry = _entry(name)
    sent, made, cached, written = (None if entry.get(key) is None else round(entry[key] * 1e6, 9) for key in _COSTS)
    if sent is None or made is None or not (sent or made or entry["litellm_provider"] in _SELF_HOSTED):
        return None
    return Price(sent, made, cached, written) if written else stated_price(name, sent, made, cached)


def stated_price(name: str, sent: float, made: float, cached: float | None) -> Price:
    """A price that says nothing of writing to a cache."""
    return Price(sent, made, cached, sent * _CLAUDE_WRITES if "claude" in name else None)


def output_limit(name: str) -> int | None:
    """The most tokens that the model writes in one reply."""
    limit = _entry(name).get("max_output_tokens")
    return int(limit) if isinstance(limit, int | float) and limit > 0 else None


def takes_schema(name: str) -> bool:
    """Whether the model can be held to a JSON Schema. LiteLLM's own function asks some providers over the network."""
    return _entry(name).get("supports_response_schema") is True


def caches_prompts(name: str) -> bool:
    return _entry(name).get("supports_prompt_caching") is True


def is_chat(name: str) -> bool:
    """False where LiteLLM would turn to another of the provider's APIs."""
    return bool(_entry(name).get("mode", "chat") == "chat")


def _entry(name: str) -> Mapping[str, Json]:
    """The table lists some providers' models without a prefix, and a bare name belongs to just one of them."""
    if name == "sample_spec":  # that entry documents the format
        return {}
    provider, _, bare = name.partition("/")
    if entry := _find(name) or _find(f"{_family(provider)}/{bare}"):
        return entry
    entry = _find(bare)
    return entry if entry and _family(entry["litellm_provider"]) == _family(provider) else {}


def _family(provider: str) -> str:
    """One name for a provider's several APIs, such as `bedrock` and `bedrock_converse`."""
    return re.sub(r"(_chat|_converse|(?<=^vertex_ai)[-_].*)$", "", provider)


def litellm_file(path: str) -> Iterator[bytes]:
    """In pieces that end with a line."""
    package = find_spec("litellm")
    with suppress(OSError):
        if package and package.origin:
            with (Path(package.origin).parent / path).open("rb") as file:
                while piece := file.read(_PIECE) + file.readline():
                    yield piece


@cache
def _find(key: str) -> Mapping[str, Json]:
    """Parses one entry. To hold the whole table would take a sixth of a short run's memory."""
    opening = re.compile(rb'"%s"\s*:\s*(?=\{)' % re.escape(key.encode(errors="replace")))
    for piece, following in pairwise(chain(litellm_file(_TABLE), [b""])):
        for match in opening.finditer(piece):
            entry: dict[str, Json] = DECODER.raw_decode((piece[match.end() :] + following).decode())[0]
            if "litellm_provider" in entry:
                return entry
            if "alias_of" in entry:
                return _find(entry["alias_of"])
    return {}
