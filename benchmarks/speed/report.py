"""Render the results as Markdown."""

import os
import platform
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed.contenders import Contender
from benchmarks.speed.measurement import Sample
from benchmarks.speed.targets import Results, SamplesByLabel, Target, build_targets, compute_median
from benchmarks.speed.workloads import CALLS, LARGE_JOURNAL_RUNS, RECORDED_CALLS, TEAM_DELAY


class _Unit(NamedTuple):
    name: str
    digits: int
    factor: int = 1


_TITLES = {
    "one": "One model call",
    "loop": f"A loop of {CALLS} calls",
    "fan": f"{CALLS} calls in parallel, 200 ms each",
    "commands": "Commands, compared with one call by bare aiohttp",
    "team": f"A team, {TEAM_DELAY:g} s per call",
    "resume": f"A resume after {RECORDED_CALLS:,} recorded calls",
    "scale": "Ten times the size",
    "journal": f"A journal with {LARGE_JOURNAL_RUNS:,} other runs",
}
_UNITS = {
    "seconds": _Unit("s", digits=3),
    "after_start": _Unit("s", digits=3),
    "cpu": _Unit("s", digits=2),
    "step": _Unit("ms", digits=2, factor=1000),
    "mib": _Unit("MiB", digits=0),
}
_EXTRA_COLUMNS = {"loop": {"step": "Each further step"}, "team": {"after_start": "First request to exit"}}


def render_report(results: Results, contenders: Sequence[Contender], load_average: float) -> Iterator[str]:
    """Yield paragraphs. `load_average` is the machine's, from before the first measurement."""
    yield f"{_describe_machine()}. Load average before the start: {load_average:.1f}."
    pins = dict.fromkeys(f"`{pin}`" for contender in contenders for pin in contender.pins)
    if pins:
        yield f"Installed: {', '.join(pins)}."
    yield "Figures are medians, with the minimum and maximum in parentheses. Each program made the expected requests."
    target_rows = [_format_target(target) for target in build_targets(results)]
    if target_rows:
        yield "### Targets"
        yield _render_table(["Workload", "runner", "Against", "Ratio", "At most", "Result"], target_rows)
    for workload, samples in results.items():
        yield f"### {_TITLES[workload]}"
        yield _render_workload(workload, samples)


def _format_target(target: Target) -> list[str]:
    ratio = f"{target.ratio:.3f}"
    if target.note:
        ratio += f" ({target.note})"
    return [
        target.description,
        _format_with_unit(target.value, target.metric),
        f"{target.reference_label}: {_format_with_unit(target.reference_value, target.metric)}",
        ratio,
        f"{target.max_ratio:.3g}",
        "met" if target.ratio <= target.max_ratio else "**missed**",
    ]


def _render_workload(workload: str, samples_by_label: SamplesByLabel) -> str:
    columns = {"seconds": "Start to exit", **_EXTRA_COLUMNS.get(workload, {}), "cpu": "CPU time", "mib": "Peak memory"}
    rows = []
    for label, samples in samples_by_label.items():
        cells = [_format_median_and_range(samples, metric) for metric in columns]
        rows.append([label, *cells, str(len(samples))])
    return _render_table(["", *columns.values(), "Runs"], rows)


def _format_number(value: float, metric: str) -> str:
    unit = _UNITS[metric]
    return f"{value * unit.factor:.{unit.digits}f}"


def _format_with_unit(value: float, metric: str) -> str:
    return f"{_format_number(value, metric)} {_UNITS[metric].name}"


def _format_median_and_range(samples: list[Sample], metric: str) -> str:
    values = [getattr(sample, metric) for sample in samples]
    low = _format_number(min(values), metric)
    high = _format_number(max(values), metric)
    median = _format_with_unit(compute_median(samples, metric), metric)
    return median if low == high else f"{median} ({low} to {high})"


def _render_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    lines.insert(1, "|---" * len(header) + "|")
    return "\n".join(lines)


def _describe_machine() -> str:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory_gib = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    system = f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"
    return f"{_read_cpu_name()}, {cores} cores, {memory_gib:.0f} GiB, {system}"


def _read_cpu_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    if cpuinfo.exists():
        match = re.search(r"^model name\s*: (.+)", cpuinfo.read_text(), re.MULTILINE)
        if match:
            return match[1]
    return platform.processor() or "Unnamed CPU"
