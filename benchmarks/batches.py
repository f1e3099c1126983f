"""Measure the time and peak memory of `runner batch` on 10,000 and 100,000 rows, each one call to a local server.

python -m benchmarks.batches
"""

import asyncio
import tempfile
from pathlib import Path

from benchmarks.speed.contenders import DIRECT, MODEL, RUNNER
from benchmarks.speed.measurement import Case, Sample, measure
from benchmarks.speed.server import Server, start_server

SIZES = (10_000, 100_000)
WORKFLOW = 'inputs: {word: string}\nnodes: {reply: {prompt: "Define {{ inputs.word }}."}}\n'


async def measure_batch(size: int, server: Server) -> Sample:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "workflow.yaml").write_text(WORKFLOW)
        (folder / "rows.csv").write_text("word,note\n" + "".join(f"w{n},비고 {n}\n" for n in range(size)))
        command = [RUNNER, "batch", "workflow.yaml", "rows.csv", "--out", "out.csv", "--model", MODEL]
        prompts = [f"Define w{n}." for n in range(size)]
        sample = await measure(Case("batch", f"{size} rows", command, folder, prompts), server)
        assert (folder / "out.csv").read_text().count(",done,") == size
    return sample


async def main() -> None:
    DIRECT.install()
    samples = []
    print("| Rows | Time | Peak memory |\n|---|---|---|")
    async with start_server() as server:
        for size in SIZES:
            sample = await measure_batch(size, server)
            samples.append(sample)
            print(f"| {size:,} | {sample.seconds:.1f} s | {sample.mib:.0f} MiB |", flush=True)
    small, large = samples
    print(f"| ratio | {large.seconds / small.seconds:.2f} | {large.mib / small.mib:.2f} |")


if __name__ == "__main__":
    asyncio.run(main())
