"""The targets, each a ratio of two medians."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from benchmarks.speed.contenders import DIRECT, FLOOR, LITELLM, PEERS
from benchmarks.speed.measuring import Sample
from benchmarks.speed.works import CALLS, OTHER_RUNS, RECORDED, SIZES, TEAM_CHAIN, TEAM_DELAY

Results = dict[str, dict[str, list[Sample]]]
"""By work, and then by who did it."""

_AGAINST_PEERS = (
    ("one model call, start to exit", "one", "seconds", 1 / 3),
    (f"each further step of a {CALLS}-call loop", "loop", "step", 1 / 5),
    (f"{CALLS} calls at once, 200 ms each", "fan", "seconds", 1 / 4),
    ("peak memory for one call", "one", "mib", 2 / 3),
)


@dataclass(frozen=True)
class Target:
    what: str
    measure: str
    """The field of a `Sample`."""
    ours: float
    against: str
    theirs: float
    most: float
    note: str = ""

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs


def middle(samples: list[Sample], measure: str = "seconds") -> float:
    return float(median(getattr(sample, measure) for sample in samples))


def targets(results: Results) -> Iterator[Target]:
    """Those whose works were measured."""
    yield from _against_peers(results)

    def pair(what: str, work: str, ours: str, theirs: str, most: float, note: str = "") -> Target:
        return Target(what, "seconds", middle(results[work][ours]), theirs, middle(results[work][theirs]), most, note)

    if "commands" in results:
        yield pair("`runner --help`", "commands", "--help", FLOOR.name, 1 / 4)
        yield pair("`runner validate` of the largest pattern", "commands", "validate", FLOOR.name, 1)
    if "team" in results:
        ours, chain = middle(results["team"]["analyst-team"], "after_start"), TEAM_CHAIN * TEAM_DELAY
        yield Target("`analyst-team`, first request to exit", "seconds", ours, "its longest chain", chain, 1.05)
    if "resume" in results:
        yield pair(f"resume after {RECORDED:,} recorded calls", "resume", "resume", "run", 1 / 3)
    for what, size in SIZES.items() if "scale" in results else ():
        names = (f"{10 * size:,} {what}", f"{size:,} {what}", "one call")
        large, small, start = (middle(results["scale"][name]) for name in names)
        note = f"{(large - start) / (small - start):.1f} without start-up" if small > start else ""
        yield pair(f"ten times the {what}", "scale", names[0], names[1], 11, note)
    for name in ("one call", "loop") if "journal" in results else ():
        what = f"{name} beside {OTHER_RUNS:,} other runs"
        yield pair(what, "journal", f"{name}, full journal", f"{name}, new journal", 1.1)


def _against_peers(results: Results) -> Iterator[Target]:
    for what, work, measure, most in _AGAINST_PEERS:
        medians = {who: middle(samples, measure) for who, samples in results.get(work, {}).items()}
        peers = [peer.name for peer in PEERS if peer.name in medians]
        if peers and DIRECT.name in medians:
            best = min(peers, key=medians.__getitem__)
            note = f"{medians[LITELLM.name] / medians[best]:.2f} through LiteLLM" if LITELLM.name in medians else ""
            yield Target(what, measure, medians[DIRECT.name], best, medians[best], most, note)
