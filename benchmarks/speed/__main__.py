"""Measure the runner and its peers as whole processes, which take turns against one local server.

The tables go to standard output. The command fails if a program makes the wrong requests, but not if a target is
missed.
"""

import argparse
import asyncio
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence

from benchmarks.speed.contenders import CONTENDERS, Contender
from benchmarks.speed.large_journal import fill_journal
from benchmarks.speed.measurement import InvalidMeasurementError, measure
from benchmarks.speed.report import render_report
from benchmarks.speed.server import start_server
from benchmarks.speed.targets import Results
from benchmarks.speed.workloads import SCRATCH_FOLDER, WORKLOADS, build_one_call_case


async def measure_all(
    workloads: Sequence[str], selected: Sequence[Contender], required: Sequence[Contender], repeats: int | None
) -> Results:
    results: Results = {}
    async with start_server() as server:
        for contender in required:
            await measure(build_one_call_case(contender), server)  # Warm up the bytecode and the system's file cache.
        if "journal" in workloads:
            await fill_journal(server)
        for name in workloads:
            cases = WORKLOADS[name].build_cases(selected)
            rounds = repeats or WORKLOADS[name].repeats
            samples = results.setdefault(name, {})
            for number in range(1, rounds + 1):
                print(f"{name}: round {number} of {rounds}", file=sys.stderr)
                for case in cases:
                    samples.setdefault(case.label, []).append(await measure(case, server))
    return results


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    programs = [contender.key for contender in CONTENDERS]
    parser.add_argument(
        "--only",
        nargs="+",
        action="extend",
        default=[],
        choices=[*WORKLOADS, *programs],
        metavar="NAME",
        help=f"workloads ({', '.join(WORKLOADS)}), and programs for the first three ({', '.join(programs)})",
    )
    parser.add_argument(
        "--repeats", type=int, metavar="N", help="rounds of each workload (default: 3 to 11, depending on its length)"
    )
    arguments = parser.parse_args()
    if arguments.repeats is not None and arguments.repeats < 1:
        parser.error("--repeats must be 1 or more")
    return arguments


def find_required_contenders(workloads: Sequence[str], selected: Sequence[Contender]) -> list[Contender]:
    required: set[Contender] = set()
    for name in workloads:
        required.update(WORKLOADS[name].contenders or selected)
    return [contender for contender in CONTENDERS if contender in required]


def main() -> str | None:
    """Return an error message, or None on success."""
    arguments = parse_arguments()
    load_average = os.getloadavg()[0]
    workloads = [name for name in WORKLOADS if name in arguments.only] or list(WORKLOADS)
    selected = [contender for contender in CONTENDERS if contender.key in arguments.only] or CONTENDERS
    required = find_required_contenders(workloads, selected)
    SCRATCH_FOLDER.mkdir(parents=True, exist_ok=True)
    try:
        for contender in required:
            contender.install()
        results = asyncio.run(measure_all(workloads, selected, required, arguments.repeats))
    except subprocess.CalledProcessError:
        return "A peer could not be installed: see pip's message above, or leave it out with --only."
    except InvalidMeasurementError as error:
        return f"The benchmark is invalid. {error}"
    finally:
        shutil.rmtree(SCRATCH_FOLDER)
    print("\n\n".join(render_report(results, required, load_average)))
    return None


if __name__ == "__main__":
    sys.exit(main())
