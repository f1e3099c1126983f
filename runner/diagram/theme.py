"""Every text lies on a fill of its own, and lines are a middle grey, so that a picture suits light and dark pages."""

INK, FAINT_INK, LINE, PAPER = "#1c2330", "#505a6b", "#7d8799", "#ffffff"
ERROR_LINE = "#d9534f"

PLAIN = (PAPER, LINE)
FRAMES = (("#eef1f6", LINE), ("#dfe4ed", LINE))
"""Of blocks, by turns as they nest."""
KINDS = {"ask": ("#efe6ff", "#8250df"), "fail": (PAPER, ERROR_LINE)}
RISKS = {
    "safe": ("#dcf5e3", "#2f9e5b"),
    "read": ("#dcebff", "#3b7ddd"),
    "write": ("#fff1b8", "#c69500"),
    "destructive": ("#ffd9b8", "#e06c0a"),
    "critical": ("#ffc9c9", "#d1242f"),
}
"""A fill and an outline each."""
