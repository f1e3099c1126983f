"""The programs that are measured: how each is installed, and the command that makes it run a workload."""

import compileall
import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
BENCH_FOLDER = ROOT / ".bench"
PROGRAMS = Path(__file__).with_name("programs")
RUNNER = Path(sys.executable).with_name("runner")

Command = list[str | Path]


@dataclass(frozen=True)
class Contender:
    key: str
    name: str
    build_arguments: Callable[[str, int], Command]
    """Takes a workload and its number of calls."""
    pins: tuple[str, ...] = ()
    """The packages to install. Empty for the runner, which uses the benchmark's own environment."""
    executable: str = "python"

    def build_command(self, workload: str, count: int) -> Command:
        executable = BENCH_FOLDER / self.key / "bin" / self.executable if self.pins else RUNNER
        return [executable, *self.build_arguments(workload, count)]

    def install(self) -> None:
        """Install with compiled bytecode, the same for every contender. The warm-up compiles what is still missing."""
        if not self.pins:
            compileall.compile_dir(ROOT / "runner", quiet=2)
            return
        folder = BENCH_FOLDER / self.key
        wanted = "\n".join([sys.version, *self.pins])
        stamp = folder / "installed.txt"
        if not stamp.exists() or stamp.read_text() != wanted:
            print(f"Installing {' '.join(self.pins)} into {folder}", file=sys.stderr)
            subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
            pip = [folder / "bin" / "python", "-m", "pip", "install", "-qq", "--disable-pip-version-check"]
            subprocess.run([*pip, "--compile", *self.pins], check=True)
            stamp.write_text(wanted)


def _runner_contender(key: str, name: str, model: dict[str, str]) -> Contender:
    """Return the runner with these settings as its default model."""

    def build_arguments(workload: str, count: int) -> Command:
        file = BENCH_FOLDER / "workflows" / key / f"{workload}.yaml"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"models: {json.dumps({'default': model})}\n{(PROGRAMS / file.name).read_text()}")
        return ["run", file, "-i", f"count={count}"]

    return Contender(key, name, build_arguments)


def _script_arguments(name: str) -> Callable[[str, int], Command]:
    return lambda workload, count: [PROGRAMS / name, workload, str(count)]


def _pdl_arguments(workload: str, count: int) -> Command:
    """Turn streaming off, because PDL makes one call at a time while it streams."""
    return ["--stream", "none", "--data", f"count: {count}", PROGRAMS / f"{workload}.pdl"]


MODEL = "openai/gpt-4o-mini"
_OPENAI = "openai==3.76.1"
_LANGGRAPH = ("langgraph==1.3.6", "langgraph-checkpoint-sqlite==3.1.2", "langchain-openai==1.8.11", _OPENAI)

DIRECT = _runner_contender("runner", "runner", {"name": MODEL})
NATIVE_APIS = (
    DIRECT,
    _runner_contender("responses", "runner, Responses", {"name": "openai/gpt-6-luna", "api": "responses"}),
    _runner_contender("claude", "runner, Claude", {"name": "anthropic/claude-haiku-4-5"}),
    _runner_contender("gemini", "runner, Gemini", {"name": "gemini/gemini-3.5-flash-lite"}),
)
LITELLM = _runner_contender(
    "litellm", "runner through LiteLLM", {"name": "anthropic/claude-haiku-4-5", "via": "litellm"}
)
FLOOR = Contender("floor", "bare aiohttp", _script_arguments("with_aiohttp.py"), ("aiohttp==3.14.5",))
"""The lower bound: the requests, and nothing else."""
PEERS = (
    Contender("langgraph", "LangGraph", _script_arguments("with_langgraph.py"), _LANGGRAPH),
    Contender(
        "pydantic-ai",
        "Pydantic AI",
        _script_arguments("with_pydantic_ai.py"),
        ("pydantic-ai-slim[openai]==2.82.0", _OPENAI),
    ),
    Contender("pdl", "PDL", _pdl_arguments, ("prompt-declaration-language==0.9.3", "litellm==1.114.2", _OPENAI), "pdl"),
)
CONTENDERS = (*NATIVE_APIS, LITELLM, *PEERS, FLOOR)
