"""The performance targets. Each is a ratio of two medians."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import median

from benchmarks.speed.contenders import FLOOR, NATIVE_APIS, PEERS
from benchmarks.speed.measurement import Sample
from benchmarks.speed.workloads import (
    CALLS,
    LARGE_JOURNAL_RUNS,
    RECORDED_CALLS,
    SCALE_FACTOR,
    SCALE_SIZES,
    TEAM_CHAIN_LENGTH,
    TEAM_DELAY,
)

SamplesByLabel = dict[str, list[Sample]]
Results = dict[str, SamplesByLabel]
"""By workload."""

# Description, workload, metric, and the largest allowed ratio to the best peer.
_PEER_TARGETS = (
    ("one model call, start to exit", "one", "seconds", 0.33),
    (f"each further step of a {CALLS}-call loop, above the floor", "loop", "step", 0.20),
    (f"{CALLS} calls in parallel, 200 ms each", "fan", "seconds", 1 / 4),
    ("peak memory for one call", "one", "mib", 0.67),
)


@dataclass(frozen=True)
class Target:
    description: str
    metric: str
    """A field of `Sample`."""
    value: float
    reference_label: str
    reference_value: float
    max_ratio: float
    note: str = ""

    @property
    def ratio(self) -> float:
        return self.value / self.reference_value


def compute_median(samples: list[Sample], metric: str = "seconds") -> float:
    return float(median(getattr(sample, metric) for sample in samples))


def build_targets(results: Results) -> Iterator[Target]:
    """Yield the targets whose workloads were measured."""
    yield from _build_peer_targets(results)
    if "commands" in results:
        commands = results["commands"]
        yield _compare_times("`runner --help`", commands, "--help", FLOOR.name, max_ratio=1 / 4)
        yield _compare_times("`runner validate` of the largest pattern", commands, "validate", FLOOR.name, max_ratio=1)
    if "team" in results:
        yield Target(
            description="`analyst-team`, first request to exit",
            metric="seconds",
            value=compute_median(results["team"]["analyst-team"], "after_start"),
            reference_label="its longest chain",
            reference_value=TEAM_CHAIN_LENGTH * TEAM_DELAY,
            max_ratio=1.05,
        )
    if "resume" in results:
        description = f"resume after {RECORDED_CALLS:,} recorded calls"
        yield _compare_times(description, results["resume"], "resume", "run", max_ratio=1 / 3)
    if "scale" in results:
        yield from _build_scale_targets(results["scale"])
    if "journal" in results:
        for name in ("one call", "loop"):
            description = f"{name} with {LARGE_JOURNAL_RUNS:,} other runs"
            yield _compare_times(
                description, results["journal"], f"{name}, full journal", f"{name}, new journal", max_ratio=1.1
            )


def _compare_times(description: str, samples: SamplesByLabel, label: str, reference: str, max_ratio: float) -> Target:
    value = compute_median(samples[label])
    return Target(description, "seconds", value, reference, compute_median(samples[reference]), max_ratio)


def _build_scale_targets(samples: SamplesByLabel) -> Iterator[Target]:
    startup = compute_median(samples["one call"])
    for unit, size in SCALE_SIZES.items():
        large = f"{SCALE_FACTOR * size:,} {unit}"
        small = f"{size:,} {unit}"
        target = _compare_times(f"ten times the {unit}", samples, large, small, max_ratio=11)
        if target.reference_value > startup:
            net_ratio = (target.value - startup) / (target.reference_value - startup)
            target = replace(target, note=f"{net_ratio:.1f} without start-up")
        yield target


def _build_peer_targets(results: Results) -> Iterator[Target]:
    for description, workload, metric, max_ratio in _PEER_TARGETS:
        medians = {label: compute_median(samples, metric) for label, samples in results.get(workload, {}).items()}
        if metric == "step":
            medians = _subtract_floor(medians)
        peers = [peer.name for peer in PEERS if peer.name in medians]
        if not peers:
            continue
        best = min(peers, key=lambda name: medians[name])
        for api in NATIVE_APIS:
            if api.name in medians:
                yield Target(f"{description} ({api.name})", metric, medians[api.name], best, medians[best], max_ratio)


def _subtract_floor(medians: dict[str, float]) -> dict[str, float]:
    """Return what each program adds to the request itself. Without the floor, that is unknown."""
    if FLOOR.name not in medians:
        return {}
    return {label: value - medians[FLOOR.name] for label, value in medians.items()}
