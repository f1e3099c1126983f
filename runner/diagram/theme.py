"""Diagram colours. All text has a background fill and lines are mid-grey, so a diagram suits light and dark pages."""

from typing import NamedTuple


class Style(NamedTuple):
    fill: str
    outline: str


TEXT = "#1c2330"
MUTED_TEXT = "#505a6b"
BACKGROUND = "#ffffff"
LINE = "#7d8799"
ERROR_LINE = "#d9534f"

DEFAULT_STYLE = Style(BACKGROUND, LINE)
MARKER_STYLE = Style(MUTED_TEXT, LINE)
FRAME_STYLES = (Style("#eef1f6", LINE), Style("#dfe4ed", LINE))
"""Nested blocks alternate between these."""
KIND_STYLES = {"ask": Style("#efe6ff", "#8250df"), "fail": Style(BACKGROUND, ERROR_LINE)}
RISK_STYLES = {
    "safe": Style("#dcf5e3", "#2f9e5b"),
    "read": Style("#dcebff", "#3b7ddd"),
    "write": Style("#fff1b8", "#c69500"),
    "destructive": Style("#ffd9b8", "#e06c0a"),
    "critical": Style("#ffc9c9", "#d1242f"),
}
