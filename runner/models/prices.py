"""Looks up prices and capabilities in LiteLLM's model table, without importing LiteLLM, which takes seconds."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from itertools import chain, pairwise
from pathlib import Path

from runner.json_data import DECODER, Json
from runner.models.protocol import Price

_TABLE_FILE = "model_prices_and_context_window_backup.json"
_BLOCK_SIZE = 64 * 1024
_SELF_HOSTED_PROVIDERS = ("ollama", "lemonade")
_CLAUDE_CACHE_WRITE_FACTOR = 1.25
"""The price of writing a token to Claude's cache, relative to the price of an input token."""


def look_up_price(name: str) -> Price | None:
    """Return the model's price from the table, or None if it is unknown."""
    entry = _find_model_entry(name)
    input_rate = _read_rate(entry, "input_cost_per_token")
    output_rate = _read_rate(entry, "output_cost_per_token")
    cache_read_rate = _read_rate(entry, "cache_read_input_token_cost")
    cache_write_rate = _read_rate(entry, "cache_creation_input_token_cost")
    if input_rate is None or output_rate is None:
        return None
    # In the table, zero often means unknown. It is believed only for a self-hosted model.
    if input_rate == 0 and output_rate == 0 and entry["litellm_provider"] not in _SELF_HOSTED_PROVIDERS:
        return None
    if cache_write_rate:
        return Price(input_rate, output_rate, cache_read_rate, cache_write_rate)
    return build_price(name, input_rate, output_rate, cache_read_rate)


def build_price(name: str, input_rate: float, output_rate: float, cache_read_rate: float | None) -> Price:
    """Build a price from rates that do not cover cache writes. Claude models get their usual surcharge for those."""
    cache_write_rate = input_rate * _CLAUDE_CACHE_WRITE_FACTOR if "claude" in name else None
    return Price(input_rate, output_rate, cache_read_rate, cache_write_rate)


def look_up_output_limit(name: str) -> int | None:
    """Return the maximum number of tokens in one reply of the model, or None if it is unknown."""
    limit = _find_model_entry(name).get("max_output_tokens")
    if isinstance(limit, int | float) and limit > 0:
        return int(limit)
    return None


def supports_schema(name: str) -> bool:
    """Return whether the model can be constrained to a JSON Schema.

    LiteLLM's own function for this queries some providers over the network.
    """
    return _find_model_entry(name).get("supports_response_schema") is True


def supports_prompt_caching(name: str) -> bool:
    return _find_model_entry(name).get("supports_prompt_caching") is True


def is_chat_model(name: str) -> bool:
    """Return False if LiteLLM would call the model through an API other than chat completions."""
    return bool(_find_model_entry(name).get("mode", "chat") == "chat")


def read_litellm_file(path: str) -> Iterator[bytes]:
    """Yield a file of the LiteLLM package in blocks of whole lines. Yield nothing if it cannot be read."""
    package = find_spec("litellm")
    if not package or not package.origin:
        return
    full_path = Path(package.origin).parent / path
    with suppress(OSError), full_path.open("rb") as file:
        while block := file.read(_BLOCK_SIZE):
            yield block + file.readline()


def _read_rate(entry: Mapping[str, Json], key: str) -> float | None:
    """Return a cost of the table in US dollars per million tokens."""
    cost_per_token: float | None = entry.get(key)
    if cost_per_token is None:
        return None
    return round(cost_per_token * 1e6, 9)


def _find_model_entry(name: str) -> Mapping[str, Json]:
    """Return the model's entry in the table, or an empty one."""
    if name == "sample_spec":  # This entry documents the table's format.
        return {}
    prefix, _, bare_name = name.partition("/")
    provider = _normalize_provider(prefix)
    entry = _read_entry(name) or _read_entry(f"{provider}/{bare_name}")
    if entry:
        return entry
    # Some providers' models are listed without a prefix. Such an entry applies only to its own provider.
    entry = _read_entry(bare_name)
    if entry and _normalize_provider(entry["litellm_provider"]) == provider:
        return entry
    return {}


def _normalize_provider(provider: str) -> str:
    """Return one name for all APIs of a provider, such as `bedrock` and `bedrock_converse`."""
    return re.sub(r"(_chat|_converse|(?<=^vertex_ai)[-_].*)$", "", provider)


@cache
def _read_entry(key: str) -> Mapping[str, Json]:
    """Scan the table for `key`, and parse only that entry. The whole table would be a sixth of a short run's memory."""
    escaped_key = re.escape(key.encode(errors="replace"))
    entry_start = re.compile(rb'"%s"\s*:\s*(?=\{)' % escaped_key)
    blocks = chain(read_litellm_file(_TABLE_FILE), [b""])
    for block, next_block in pairwise(blocks):
        for match in entry_start.finditer(block):
            text = (block[match.end() :] + next_block).decode()  # The entry may continue in the next block.
            entry: dict[str, Json] = DECODER.raw_decode(text)[0]
            if "litellm_provider" in entry:
                return entry
            if "alias_of" in entry:
                return _read_entry(entry["alias_of"])
    return {}
