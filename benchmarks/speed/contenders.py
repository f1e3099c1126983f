"""Who is measured: how each is installed, and how it is told to do a work."""

import compileall
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
HOME = ROOT / ".bench"
PROGRAMS = Path(__file__).with_name("programs")
RUNNER = Path(sys.executable).with_name("runner")


@dataclass(frozen=True)
class Contender:
    key: str
    name: str
    arguments: Callable[[str, int], list[str | Path]]
    """For a work and its number of calls."""
    pins: tuple[str, ...] = ()
    """None for this product, which runs from the environment that the benchmark is in."""
    program: str = "python"

    def command(self, work: str, count: int) -> list[str | Path]:
        return [HOME / self.key / "bin" / self.program if self.pins else RUNNER, *self.arguments(work, count)]

    def install(self) -> None:
        """With bytecode for all alike. The warm-up writes whatever is still missing."""
        if not self.pins:
            compileall.compile_dir(ROOT / "runner", quiet=2)
            return
        folder, wanted = HOME / self.key, "\n".join([sys.version, *self.pins])
        stamp = folder / "installed.txt"
        if not stamp.exists() or stamp.read_text() != wanted:
            print(f"Installing {' '.join(self.pins)} into {folder}", file=sys.stderr)
            subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
            pip = [folder / "bin" / "python", "-m", "pip", "install", "-qq", "--disable-pip-version-check"]
            subprocess.run([*pip, "--compile", *self.pins], check=True)
            stamp.write_text(wanted)


def _workflow(model: str) -> Callable[[str, int], list[str | Path]]:
    return lambda work, count: ["run", PROGRAMS / f"{work}.yaml", "-i", f"count={count}", "--model", model]


def _script(name: str) -> Callable[[str, int], list[str | Path]]:
    return lambda work, count: [PROGRAMS / name, work, str(count)]


def _pdl(work: str, count: int) -> list[str | Path]:
    """While it streams, PDL makes one call at a time."""
    return ["--stream", "none", "--data", f"count: {count}", PROGRAMS / f"{work}.pdl"]


MODEL = "openai/gpt-4o-mini"
_OPENAI = "openai==3.76.1"
_LANGGRAPH = ("langgraph==1.3.6", "langgraph-checkpoint-sqlite==3.1.2", "langchain-openai==1.8.11", _OPENAI)

DIRECT = Contender("runner", "runner", _workflow(MODEL))
LITELLM = Contender("litellm", "runner through LiteLLM", _workflow("anthropic/claude-haiku-4-5"))
FLOOR = Contender("floor", "bare aiohttp", _script("with_aiohttp.py"), ("aiohttp==3.14.5",))
PEERS = (
    Contender("langgraph", "LangGraph", _script("with_langgraph.py"), _LANGGRAPH),
    Contender(
        "pydantic-ai", "Pydantic AI", _script("with_pydantic_ai.py"), ("pydantic-ai-slim[openai]==2.82.0", _OPENAI)
    ),
    Contender("pdl", "PDL", _pdl, ("prompt-declaration-language==0.9.3", "litellm==1.114.2", _OPENAI), "pdl"),
)
CONTENDERS = (DIRECT, LITELLM, *PEERS, FLOOR)
