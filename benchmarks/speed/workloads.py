"""The workloads. Each builds the cases that take turns in a round."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.speed.contenders import BENCH_FOLDER, DIRECT, FLOOR, MODEL, ROOT, RUNNER, Command, Contender
from benchmarks.speed.measurement import Case
from benchmarks.speed.server import compute_reply

SCRATCH_FOLDER = BENCH_FOLDER / f"scratch-{os.getpid()}"
LARGE_JOURNAL_FOLDER = BENCH_FOLDER / "large-journal"
"""It is kept between benchmarks, because it is slow to fill."""
LARGE_JOURNAL_RUNS = 100_000
CALLS = 200
RECORDED_CALLS = 10_000
SCALE_SIZES = {"steps": 1000, "items": 1000, "nodes": 300}
SCALE_FACTOR = 10
TEAM_DELAY = 1.0
TEAM_CALLS = 8
TEAM_CHAIN_LENGTH = 4
"""The planner, an analyst, the review and the report."""
_LIMIT_EXIT_CODE = 4


@dataclass(frozen=True)
class Workload:
    build_cases: Callable[[Sequence[Contender]], list[Case]]
    """Takes the contenders that were selected."""
    repeats: int
    contenders: tuple[Contender, ...] = (DIRECT,)
    """Empty if all selected contenders run it."""


def build_one_call_case(contender: Contender, workload: str = "one") -> Case:
    return _build_case(workload, contender, "one", 1)


def _build_case(workload: str, contender: Contender, program: str, count: int, delay: float = 0) -> Case:
    prompts = _list_prompts(program, count)
    printed_prompts = prompts if program == "fan" else prompts[-1:]
    return Case(
        workload=workload,
        label=contender.name,
        command=contender.build_command(program, count),
        folder=SCRATCH_FOLDER / workload / contender.key,
        prompts=prompts,
        output=" ".join(compute_reply(prompt) for prompt in printed_prompts),
        delay=delay,
    )


def _list_prompts(program: str, count: int) -> list[str]:
    if program == "loop":
        prompts = ["Go on from start."]
        for _ in range(count - 1):
            prompts.append(f"Go on from {compute_reply(prompts[-1])}.")
        return prompts
    if program == "fan":
        return [f"Describe item {item}." for item in range(count)]
    return ["Say hello."]


def _build_command_cases(_: Sequence[Contender]) -> list[Case]:
    largest = max((ROOT / "workflows").glob("*/workflow.yaml"), key=lambda file: file.stat().st_size)
    return [
        Case("commands", "--help", [RUNNER, "--help"], SCRATCH_FOLDER, output="validate"),
        Case("commands", "validate", [RUNNER, "validate", largest], SCRATCH_FOLDER),
        build_one_call_case(FLOOR, "commands"),
    ]


def _build_team_cases(_: Sequence[Contender]) -> list[Case]:
    command: Command = [RUNNER, "run", ROOT / "workflows/analyst-team/workflow.yaml", "--model", MODEL]
    folder = SCRATCH_FOLDER / "team"
    return [Case("team", "analyst-team", command, folder, prompts=TEAM_CALLS, output="reply-", delay=TEAM_DELAY)]


def _build_resume_cases(_: Sequence[Contender]) -> list[Case]:
    """A budget stops the run one call before its end, so the resume must replay every recorded call."""
    whole = _build_case("resume", DIRECT, "loop", RECORDED_CALLS + 1)
    assert not isinstance(whole.prompts, int)
    run = [*whole.command, "--budget", f"model_calls={RECORDED_CALLS}"]
    resume: Command = [RUNNER, "resume", "last", "--budget", f"model_calls={RECORDED_CALLS + 1}"]
    return [
        replace(whole, label="run", command=run, prompts=whole.prompts[:-1], output="", exit_code=_LIMIT_EXIT_CODE),
        replace(whole, label="resume", command=resume, prompts=whole.prompts[-1:]),
    ]


def _build_scale_cases(_: Sequence[Contender]) -> list[Case]:
    cases = [replace(build_one_call_case(DIRECT, "scale"), label="one call")]
    for unit, size in SCALE_SIZES.items():
        program = "fan" if unit == "items" else "loop"
        for count in (size, SCALE_FACTOR * size):
            case = _build_case("scale", DIRECT, program, count)
            if unit == "nodes":
                case = replace(case, command=[RUNNER, "run", _write_node_chain(count), "--model", MODEL])
            cases.append(replace(case, label=f"{count:,} {unit}", folder=case.folder / f"{unit}{count}"))
    return cases


def _write_node_chain(count: int) -> Path:
    """Write a workflow that makes the requests of the `loop` program, with one node for each."""
    lines = [f"budget: {{model_calls: {count}}}", "nodes:", "  n0: {prompt: Go on from start.}"]
    for number in range(1, count):
        previous_reply = "{{ n" + str(number - 1) + " }}"
        lines.append(f'  n{number}: {{prompt: "Go on from {previous_reply}."}}')
    file = SCRATCH_FOLDER / f"nodes{count}.yaml"
    file.write_text("\n".join(lines))
    return file


def _build_journal_cases(_: Sequence[Contender]) -> list[Case]:
    base_cases = {
        "one call": build_one_call_case(DIRECT, "journal"),
        "loop": _build_case("journal", DIRECT, "loop", CALLS),
    }
    cases = []
    for name, case in base_cases.items():
        cases.append(replace(case, label=f"{name}, new journal", folder=SCRATCH_FOLDER / "journal" / name))
        cases.append(replace(case, label=f"{name}, full journal", folder=LARGE_JOURNAL_FOLDER))
    return cases


def _build_shared_workload(program: str, count: int, delay: float = 0, repeats: int = 7) -> Workload:
    """Return a workload that every selected contender runs."""

    def build_cases(selected: Sequence[Contender]) -> list[Case]:
        return [_build_case(program, contender, program, count, delay) for contender in selected]

    return Workload(build_cases, repeats, contenders=())


WORKLOADS = {
    "one": _build_shared_workload("one", 1, repeats=11),
    "loop": _build_shared_workload("loop", CALLS),
    "fan": _build_shared_workload("fan", CALLS, delay=0.2),
    "commands": Workload(_build_command_cases, repeats=11, contenders=(DIRECT, FLOOR)),
    "team": Workload(_build_team_cases, repeats=3),
    "resume": Workload(_build_resume_cases, repeats=3),
    "scale": Workload(_build_scale_cases, repeats=3),
    "journal": Workload(_build_journal_cases, repeats=11),
}
