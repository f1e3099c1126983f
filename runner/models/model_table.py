"""Looks up what a model can do in LiteLLM's model table, without importing LiteLLM, which takes seconds."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from itertools import chain, pairwise
from pathlib import Path

from runner.json_data import DECODER, Json

_TABLE_FILE = "model_prices_and_context_window_backup.json"
_BLOCK_SIZE = 64 * 1024
_GRAMMAR_PROVIDERS = ("ollama", "ollama_chat", "hosted_vllm", "lm_studio", "llamafile")
"""These servers enforce a schema with a grammar, whatever the model."""


def supports(name: str, feature: str) -> bool | None:
    """Return the table's `supports_FEATURE` flag, or None if it has none for this model."""
    flag = find_model_entry(name).get(f"supports_{feature}")
    return flag if isinstance(flag, bool) else None


def supports_schema(name: str) -> bool:
    """Return whether the model can be constrained to a JSON Schema.

    LiteLLM's own function for this queries some providers over the network.
    """
    return name.partition("/")[0] in _GRAMMAR_PROVIDERS or bool(supports(name, "response_schema"))


def is_chat_model(name: str) -> bool:
    """Return False if the model needs an API other than its provider's chat API."""
    return bool(find_model_entry(name).get("mode", "chat") == "chat")


def look_up_output_limit(name: str) -> int | None:
    """Return the maximum number of tokens in one reply of the model, or None if it is unknown."""
    return _read_token_limit(name, "max_output_tokens")


def look_up_context_window(name: str) -> int | None:
    return _read_token_limit(name, "max_input_tokens")


def _read_token_limit(name: str, key: str) -> int | None:
    limit = find_model_entry(name).get(key)
    if isinstance(limit, int | float) and limit > 0:
        return int(limit)
    return None


def read_litellm_file(path: str) -> Iterator[bytes]:
    """Yield a file of the LiteLLM package in blocks of whole lines. Yield nothing if it cannot be read."""
    package = find_spec("litellm")
    if not package or not package.origin:
        return
    full_path = Path(package.origin).parent / path
    with suppress(OSError), full_path.open("rb") as file:
        while block := file.read(_BLOCK_SIZE):
            yield block + file.readline()


@cache
def find_model_entry(name: str) -> Mapping[str, Json]:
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
