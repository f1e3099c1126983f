"""The live checks: a tiny workflow for each, and how its output is judged.

A check fails if the model cannot do the thing at all. A wrong answer is only a warning, because weak models give those.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from runner.doctor.findings import Status
from runner.json_data import Json
from runner.report.formatting import one_line
from runner.secrets import SECRETS

WORKFLOWS_FOLDER = Path(__file__).with_name("workflows")

Verdict = tuple[Status, str]

_WORKS: Verdict = ("ok", "")
_QUOTE_WIDTH = 60
_TOOLS_HINT = "use a model that supports tools, and turn on tool calling if you run its server"


@dataclass(frozen=True)
class LiveCheck:
    name: str
    file: str
    judge: Callable[[Json], Verdict] = lambda output: _WORKS
    """Judges the output of a run that is done."""
    streams: bool = False


def _judge_tool_call(output: Json) -> Verdict:
    steps = output["steps"]
    answer = output["answer"]
    if not steps:
        return "failed", f"it answered {_quote(answer)} without calling the tool; {_TOOLS_HINT}"
    if all(step["error"] for step in steps):
        return "failed", f"it made no valid call ({steps[-1]['error']}); use a model that is better at calling tools"
    if "17" not in answer:
        return "warning", f"the tool returned 17, but it answered {_quote(answer)}; use a stronger model for agents"
    return _WORKS


def _judge_second_turn(answer: Json) -> Verdict:
    if "ada" not in answer.lower():
        return "warning", f"it was told the name Ada, but recalled {_quote(answer)}; use a stronger model for `history`"
    return _WORKS


def _quote(answer: str) -> str:
    return f'"{one_line(SECRETS.redact(answer), _QUOTE_WIDTH)}"'  # Half a secret would not be masked.


TEXT_CHECK = LiveCheck("text", "text.yaml")
LIVE_CHECKS = (
    TEXT_CHECK,
    LiveCheck("stream", "text.yaml", streams=True),
    LiveCheck("typed reply", "typed_reply.yaml"),
    LiveCheck("tool call", "tool_call.yaml", _judge_tool_call),
    LiveCheck("second turn", "second_turn.yaml", _judge_second_turn),
)
