"""Looks up prices in LiteLLM's model table."""

import re
from collections.abc import Mapping
from dataclasses import replace

from runner.json_data import Json
from runner.models.model_table import find_model_entry
from runner.models.protocol import Price

_SELF_HOSTED_PROVIDERS = ("ollama", "lemonade")
_CLAUDE_CACHE_WRITE_FACTOR = 1.25
"""The price of writing a token to Claude's cache, relative to the price of an input token."""
_TIER_KEY = re.compile(r"(?P<rate>\w+)_above_(?P<thousands>\d+)k_tokens")


def look_up_price(name: str) -> Price | None:
    """Return the model's price from the table, or None if it is unknown."""
    entry = find_model_entry(name)
    rates_by_threshold = _read_tiers(entry)
    base = _parse_rates(name, rates_by_threshold.pop(0))
    if base is None:
        return None
    # In the table, zero often means unknown. It is believed only for a self-hosted model.
    if base.input == 0 and base.output == 0 and entry["litellm_provider"] not in _SELF_HOSTED_PROVIDERS:
        return None
    tiers = []
    for threshold, rates in sorted(rates_by_threshold.items()):
        price = _parse_rates(name, rates)
        if price and price != base:
            tiers.append((threshold, price))
    return replace(base, tiers=tuple(tiers))


def build_price(name: str, input_rate: float, output_rate: float, cache_read_rate: float | None) -> Price:
    """Build a price from rates that do not cover cache writes. Claude models get their usual surcharge for those."""
    cache_write_rate = input_rate * _CLAUDE_CACHE_WRITE_FACTOR if "claude" in name else None
    return Price(input_rate, output_rate, cache_read_rate, cache_write_rate)


def _read_tiers(entry: Mapping[str, Json]) -> dict[int, dict[str, Json]]:
    """Return the rates that apply above each number of input tokens. The table has two notations for them."""
    tiers = {0: dict(entry)}
    for key, value in entry.items():
        if match := _TIER_KEY.fullmatch(key):
            tiers.setdefault(int(match["thousands"]) * 1000, dict(entry))[match["rate"]] = value
    for tier in entry.get("tiered_pricing", ()):
        if "range" in tier:
            tiers[int(tier["range"][0])] = {**entry, **tier}
    return tiers


def _parse_rates(name: str, rates: Mapping[str, Json]) -> Price | None:
    input_rate = _read_rate(rates, "input_cost_per_token")
    output_rate = _read_rate(rates, "output_cost_per_token")
    cache_read_rate = _read_rate(rates, "cache_read_input_token_cost")
    cache_write_rate = _read_rate(rates, "cache_creation_input_token_cost")
    if input_rate is None or output_rate is None:
        return None
    if cache_write_rate:
        return Price(input_rate, output_rate, cache_read_rate, cache_write_rate)
    return build_price(name, input_rate, output_rate, cache_read_rate)


def _read_rate(entry: Mapping[str, Json], key: str) -> float | None:
    """Return a cost of the table in US dollars per million tokens."""
    cost_per_token: float | None = entry.get(key)
    if cost_per_token is None:
        return None
    return round(cost_per_token * 1e6, 9)
