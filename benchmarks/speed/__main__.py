"""Measures this product beside its peers, as whole processes that take turns against one local server.

The tables go to standard output. It fails where a program makes other requests than it is to, not at a missed target.
"""

import argparse
import asyncio
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence

from benchmarks.speed.contenders import CONTENDERS, Contender
from benchmarks.speed.crowding import fill_journal
from benchmarks.speed.measuring import WrongWorkError, measure
from benchmarks.speed.server import serving
from benchmarks.speed.tables import report
from benchmarks.speed.targets import Results
from benchmarks.speed.works import SCRATCH, WORKS, one_call


async def measure_all(
    works: Sequence[str], chosen: Sequence[Contender], needed: Sequence[Contender], repeats: int | None
) -> Results:
    results: Results = {}
    async with serving() as server:
        for contender in needed:
            await measure(one_call(contender), server)  # a warm-up: bytecode, and the system's file cache
        if "journal" in works:
            await fill_journal(server)
        for work in works:
            cases, rounds = WORKS[work].cases(chosen), repeats or WORKS[work].repeats
            for number in range(1, rounds + 1):
                print(f"{work}: round {number} of {rounds}", file=sys.stderr)
                for case in cases:
                    results.setdefault(work, {}).setdefault(case.who, []).append(await measure(case, server))
    return results


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    programs = [contender.key for contender in CONTENDERS]
    parser.add_argument(
        "--only",
        nargs="+",
        action="extend",
        default=[],
        choices=[*WORKS, *programs],
        metavar="NAME",
        help=f"works ({', '.join(WORKS)}), and who does the first three ({', '.join(programs)})",
    )
    parser.add_argument(
        "--repeats", type=int, metavar="N", help="rounds of each work (default: 3 to 11, by its length)"
    )
    given = parser.parse_args()
    if given.repeats is not None and given.repeats < 1:
        parser.error("--repeats has to be 1 or more")
    return given


def main() -> str | None:
    given, load = options(), os.getloadavg()[0]
    works = [work for work in WORKS if work in given.only] or list(WORKS)
    chosen = [contender for contender in CONTENDERS if contender.key in given.only] or CONTENDERS
    needed = [one for one in CONTENDERS if any(one in (WORKS[work].needs or chosen) for work in works)]
    SCRATCH.mkdir(parents=True, exist_ok=True)
    try:
        for contender in needed:
            contender.install()
        results = asyncio.run(measure_all(works, chosen, needed, given.repeats))
    except subprocess.CalledProcessError:
        return "A peer could not be installed: see pip's message above, or leave it out with --only."
    except WrongWorkError as error:
        return f"The benchmark is void. {error}"
    finally:
        shutil.rmtree(SCRATCH)
    print("\n\n".join(report(results, needed, load)))
    return None


if __name__ == "__main__":
    sys.exit(main())
