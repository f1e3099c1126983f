"""The works. Each gives the cases that take turns in a round."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.speed.contenders import DIRECT, FLOOR, HOME, MODEL, ROOT, RUNNER, Contender
from benchmarks.speed.measuring import Case
from benchmarks.speed.server import reply_to

SCRATCH = HOME / f"scratch-{os.getpid()}"
CROWDED = HOME / "crowded"
"""Holds the journal with the other runs. It is kept, since it is slow to fill."""
OTHER_RUNS = 100_000
CALLS = 200
RECORDED = 10_000
SIZES = {"steps": 1000, "items": 1000, "nodes": 300}
TEAM_DELAY = 1.0
TEAM_CHAIN = 4
"""The planner, an analyst, the review and the report."""


@dataclass(frozen=True)
class Work:
    cases: Callable[[Sequence[Contender]], list[Case]]
    repeats: int
    needs: tuple[Contender, ...] = (DIRECT,)
    """Empty where it is done by all who were chosen."""


def _case(work: str, who: Contender, program: str, count: int, delay: float = 0) -> Case:
    if program == "loop":
        prompts = ["Go on from start."]
        while len(prompts) < count:
            prompts.append(f"Go on from {reply_to(prompts[-1])}.")
    else:
        prompts = [f"Describe item {item}." for item in range(count)] if program == "fan" else ["Say hello."]
    output = " ".join(map(reply_to, prompts if program == "fan" else prompts[-1:]))
    return Case(work, who.name, who.command(program, count), SCRATCH / work / who.key, prompts, output, delay)


def one_call(who: Contender, work: str = "one") -> Case:
    return _case(work, who, "one", 1)


def _commands(_: Sequence[Contender]) -> list[Case]:
    largest = max((ROOT / "workflows").glob("*/workflow.yaml"), key=lambda file: file.stat().st_size)
    return [
        Case("commands", "--help", [RUNNER, "--help"], SCRATCH, output="validate"),
        Case("commands", "validate", [RUNNER, "validate", largest], SCRATCH),
        one_call(FLOOR, "commands"),
    ]


def _team(_: Sequence[Contender]) -> list[Case]:
    command: list[str | Path] = [RUNNER, "run", ROOT / "workflows/analyst-team/workflow.yaml", "--model", MODEL]
    return [Case("team", "analyst-team", command, SCRATCH / "team", 8, "reply-", TEAM_DELAY)]


def _resume(_: Sequence[Contender]) -> list[Case]:
    """A budget stops the run one call before its end, so the resume has to walk all that is recorded."""
    whole = _case("resume", DIRECT, "loop", RECORDED + 1)
    assert not isinstance(whole.prompts, int)
    stopped = [*whole.command, "--budget", f"model_calls={RECORDED}"]
    resumed: list[str | Path] = [RUNNER, "resume", "last", "--budget", f"model_calls={RECORDED + 1}"]
    return [
        replace(whole, who="run", command=stopped, prompts=whole.prompts[:-1], output="", code=4),
        replace(whole, who="resume", command=resumed, prompts=whole.prompts[-1:]),
    ]


def _scale(_: Sequence[Contender]) -> list[Case]:
    cases = [replace(one_call(DIRECT, "scale"), who="one call")]
    for what, size in SIZES.items():
        for count in (size, 10 * size):
            case = _case("scale", DIRECT, "fan" if what == "items" else "loop", count)
            command = [RUNNER, "run", _chain_of_nodes(count), "--model", MODEL] if what == "nodes" else case.command
            cases.append(replace(case, who=f"{count:,} {what}", command=command, folder=case.folder / f"{what}{count}"))
    return cases


def _chain_of_nodes(count: int) -> Path:
    lines = [f"budget: {{model_calls: {count}}}", "nodes:", "  n0: {prompt: Go on from start.}"]
    lines += ['  n%d: {prompt: "Go on from {{ n%d }}."}' % (number, number - 1) for number in range(1, count)]  # noqa: UP031
    (file := SCRATCH / f"nodes{count}.yaml").write_text("\n".join(lines))
    return file


def _journal(_: Sequence[Contender]) -> list[Case]:
    return [
        replace(case, who=f"{name}, {state} journal", folder=folder)
        for name, case in (("one call", one_call(DIRECT, "journal")), ("loop", _case("journal", DIRECT, "loop", CALLS)))
        for state, folder in (("new", SCRATCH / "journal" / name), ("full", CROWDED))
    ]


def _for_all(work: str, count: int, delay: float = 0, repeats: int = 7) -> Work:
    return Work(lambda chosen: [_case(work, who, work, count, delay) for who in chosen], repeats, needs=())


WORKS = {
    "one": _for_all("one", 1, repeats=11),
    "loop": _for_all("loop", CALLS),
    "fan": _for_all("fan", CALLS, delay=0.2),
    "commands": Work(_commands, 11, needs=(DIRECT, FLOOR)),
    "team": Work(_team, 3),
    "resume": Work(_resume, 3),
    "scale": Work(_scale, 3),
    "journal": Work(_journal, 11),
}
