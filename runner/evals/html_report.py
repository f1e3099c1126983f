"""Render an evaluation as one self-contained HTML page, with no scripts."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.resources import files
from operator import getitem

import jinja2

from runner.evals import report_format
from runner.evals.statistics import Estimate
from runner.evals.summary import Summary
from runner.json_data import Json, replace_surrogates, to_text
from runner.report.formatting import escape_control_characters, format_count
from runner.secrets import SECRETS

MAX_EXCERPT_LENGTH = 5000
_ROUND_MULTIPLES = (1, 2, 3, 4, 6, 8, 10, 20)
"""An axis ends at one of these times a power of ten, so that its middle tick is a round number too."""


@dataclass(frozen=True)
class Axis:
    """Maps values to SVG positions. These are percentages, so a plot fits any screen and its text keeps its size."""

    low: float
    high: float

    @property
    def ticks(self) -> list[float]:
        return [self.low, (self.low + self.high) / 2, self.high]

    def x(self, value: float) -> str:
        return f"{self._to_fraction(value):.2%}"

    def y(self, value: float) -> str:
        return f"{1 - self._to_fraction(value):.2%}"

    def _to_fraction(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


def render_html(summary: Summary) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True, finalize=_redact
    )
    environment.filters |= {"excerpt": _format_excerpt, "counted": format_count, "item": getitem}
    source = files("runner.evals").joinpath("report.html.jinja").read_text("utf-8")
    page = environment.from_string(source).render(
        summary=summary,
        report=report_format,
        score_axis=Axis(0, 1),
        build_difference_axis=_build_difference_axis,
        build_amount_axis=_build_amount_axis,
        build_round_axis=_build_round_axis,
    )
    return escape_control_characters(replace_surrogates(page))


def _redact(value: object) -> object:
    """Redact secrets before HTML escaping, which could make them unrecognizable."""
    if type(value) is str:  # Not `Markup`, a subclass that holds the template's own HTML.
        return SECRETS.redact(value)
    return value


def _format_excerpt(value: Json) -> str:
    """Redact and then truncate. In the other order, half of a secret could stay visible."""
    text = to_text(SECRETS.redact(value)).replace("\r\n", "\n")
    if len(text) <= MAX_EXCERPT_LENGTH:
        return text
    return f"{text[:MAX_EXCERPT_LENGTH]}… ({len(text) - MAX_EXCERPT_LENGTH:,} more characters)"


def _build_difference_axis(differences: Iterable[Estimate]) -> Axis:
    """Return an axis that is centered on zero and contains every interval."""
    largest = max(max(-difference.low, difference.high) for difference in differences)
    limit = _round_up(largest)
    return Axis(-limit, limit)


def _build_amount_axis(amounts: Iterable[float]) -> Axis:
    return Axis(0, _round_up(max(amounts) or 1))


def _build_round_axis(round_count: int) -> Axis:
    return Axis(0.5, round_count + 0.5)


def _round_up(value: float) -> float:
    power_of_ten = 10.0 ** math.floor(math.log10(value))
    candidates = [multiple * power_of_ten for multiple in _ROUND_MULTIPLES]
    return min(candidate for candidate in candidates if candidate >= value)
