"""The results as Markdown."""

import os
import platform
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from benchmarks.speed.contenders import Contender
from benchmarks.speed.measuring import Sample
from benchmarks.speed.targets import Results, middle, targets
from benchmarks.speed.works import CALLS, OTHER_RUNS, RECORDED, TEAM_DELAY

_TITLES = {
    "one": "One model call",
    "loop": f"A loop of {CALLS} calls",
    "fan": f"{CALLS} calls at once, 200 ms each",
    "commands": "Commands, beside the floor's one call",
    "team": f"A team, {TEAM_DELAY:g} s a call",
    "resume": f"A resume after {RECORDED:,} recorded calls",
    "scale": "Ten times the size",
    "journal": f"A journal with {OTHER_RUNS:,} other runs",
}
_UNITS = {
    "seconds": (1, 3, "s"),
    "after_start": (1, 3, "s"),
    "cpu": (1, 2, "s"),
    "step": (1000, 2, "ms"),
    "mib": (1, 0, "MiB"),
}
_FURTHER = {"loop": {"step": "Each further step"}, "team": {"after_start": "First request to exit"}}


def report(results: Results, contenders: Sequence[Contender], load: float) -> Iterator[str]:
    """Paragraphs. `load` is the machine's load average from before the first measurement."""
    yield f"{_hardware()}. Load average before the start: {load:.1f}."
    if pins := dict.fromkeys(pin for contender in contenders for pin in contender.pins):
        yield f"Installed: {', '.join(f'`{pin}`' for pin in pins)}."
    yield "Figures are medians, with the least and the most in brackets. Each program made the requests that it was to."
    rows = [
        [
            target.what,
            _amount(target.ours, target.measure),
            f"{target.against}: {_amount(target.theirs, target.measure)}",
            f"{target.ratio:.3f}" + (f" ({target.note})" if target.note else ""),
            f"{target.most:.3g}",
            "met" if target.ratio <= target.most else "**missed**",
        ]
        for target in targets(results)
    ]
    if rows:
        yield "### Targets"
        yield _table(["Work", "runner", "Against", "Ratio", "At most", "Result"], rows)
    for work, cases in results.items():
        columns = {"seconds": "Start to exit", **_FURTHER.get(work, {}), "cpu": "CPU time", "mib": "Peak memory"}
        rows = [[who, *(_spread(own, column) for column in columns), str(len(own))] for who, own in cases.items()]
        yield f"### {_TITLES[work]}"
        yield _table(["", *columns.values(), "Runs"], rows)


def _number(value: float, measure: str) -> str:
    factor, digits, _ = _UNITS[measure]
    return f"{value * factor:.{digits}f}"


def _amount(value: float, measure: str) -> str:
    return f"{_number(value, measure)} {_UNITS[measure][2]}"


def _spread(samples: list[Sample], measure: str) -> str:
    values = [getattr(sample, measure) for sample in samples]
    least, most = _number(min(values), measure), _number(max(values), measure)
    return _amount(middle(samples, measure), measure) + (f" ({least} to {most})" if least != most else "")


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def _hardware() -> str:
    facts = Path("/proc/cpuinfo")
    named = re.search(r"^model name\s*: (.+)", facts.read_text() if facts.exists() else "", re.MULTILINE)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    system = f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"
    return f"{named[1] if named else platform.processor() or 'Unnamed CPU'}, {cores} cores, {memory:.0f} GiB, {system}"
