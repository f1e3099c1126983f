"""Fictional share prices. For real use, make `prices` read a real data source."""

import csv
from pathlib import Path


def prices(company: str) -> dict[str, float]:
    """A company's closing share price by month."""
    with Path(__file__).with_name("prices.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["company"].casefold() == company.casefold()]
    return {row["month"]: float(row["close"]) for row in rows}
