"""Prompts and the live tree, in a pseudo-terminal."""

import os
import pty
import re
import select

import pytest

import runner
from tests.control.shop import AGENT, each, flow, pay
from tests.models.providers import chunk, event, raw_stream
from tests.project import KEY, calls, observed

PROMPT = "later: "


class Terminal:
    def __init__(self, project, workflow, **env):
        project.write("flow.yaml", workflow)
        self.keys, device = pty.openpty()
        env = {"TERM": "xterm", "COLUMNS": "100", "LINES": "40", "NO_COLOR": ""} | env
        self.process = project.start("run", "flow.yaml", stdin=device, stderr=device, env=env)
        os.close(device)
        self.screen, self.read = b"", 0

    def more(self):
        assert select.select([self.keys], [], [], 20)[0], self.screen
        try:
            piece = os.read(self.keys, 65536)
        except OSError:
            return False
        self.screen += piece
        return bool(piece)

    def type(self, line, after=PROMPT):
        while after.encode() not in self.screen[self.read :]:
            assert self.more(), self.screen
        self.read = len(self.screen)
        os.write(self.keys, line.encode(errors="surrogateescape"))

    def read_to_end(self):
        while self.more():
            pass
        os.close(self.keys)

    def end(self):
        self.read_to_end()
        assert b"Traceback" not in self.screen, self.screen.decode()
        return self.process.wait(), self.process.stdout.read().decode()


def test_a_person_sees_the_exact_call_and_approves_edits_and_denies(project, model):
    odd = "ann\x1b[2J\r\u200b"
    model.says(calls(*(("pay", {"to": to, "amount": 5}) for to in (odd, "bob", "cy")), text="They are owed."), "ok")
    terminal = Terminal(project, flow(AGENT))
    terminal.type("\n")
    terminal.type("y\n")
    for amount in ("lots", "2"):
        terminal.type("e\n")
        terminal.type("\n", after='["bob"]: ')
        terminal.type(f"{amount}\n", after="[5]: ")
        terminal.type("\n", after="[0]: ")
        terminal.type("y\n")
    terminal.type("n\n")
    terminal.type("not cy\n", after="(optional): ")
    assert terminal.end() == (0, "ok\n")
    first, second, third = observed(model.requests[1])
    assert first == f"paid {odd} 5" and second.endswith("paid bob 2") and third.endswith("not cy")
    screen = terminal.screen.decode()
    assert all(part in screen for part in ("`pay`", "risk: write", "They are owed.", r'"ann\u001b[2J\r\u200b"'))
    assert "\x1b[2J" not in screen


def test_questions_take_a_choice_a_value_and_fields(project):
    nodes = {
        "colour": {"ask": "Colour?", "choices": ["red", "blue"]},
        "gift": {"ask": "A gift?", "choices": ["yes", "no"]},
        "form": {"ask": "Who?", "returns": {"name": "string", "age": "integer"}},
    }
    terminal = Terminal(project, {"nodes": nodes, "output": "{{ colour }} {{ gift }} {{ form }}"})
    terminal.type("7\n")
    terminal.type("2\n")
    terminal.type("no\n")
    terminal.type("y\n")
    terminal.type("007\n", after="(string): ")
    terminal.type("7\n", after="(integer): ")
    assert terminal.end() == (0, 'blue no {"name": "007", "age": 7}\n')


def test_an_answer_that_is_not_utf8_is_asked_for_again(project):
    terminal = Terminal(project, {"nodes": {"name": {"ask": "Who?", "returns": "string"}}})
    terminal.type("안녕".encode("cp949").decode(errors="surrogateescape") + "\n")
    terminal.type("안녕\n", after="type it again.")
    assert terminal.end() == (0, "안녕\n")


@pytest.mark.parametrize("keys", ["l\n", "\x04"], ids=["later", "end of input"])
def test_a_postponed_request_stays_pending_and_blocks_no_other(project, keys):
    terminal = Terminal(project, flow({"fan": each("['ann', 'bob']", {"a": pay("{{ item }}")})}))
    terminal.type(keys)
    terminal.type("y\n")
    assert (terminal.end(), project.effects) == ((3, ""), ["pay bob 1"])
    assert [item.args for item in runner.pending()] == [{"to": "ann"}]


def test_a_decision_from_elsewhere_ends_the_question(project):
    terminal = Terminal(project, flow({"a": pay("ann")}))
    terminal.type("")
    runner.approve(runner.pending()[0].id)
    assert (terminal.end(), project.effects) == ((0, "paid ann 1\n"), ["pay ann 1"])


def test_ctrl_c_at_a_question_is_an_interruption_that_decides_nothing(project):
    terminal = Terminal(project, flow({"a": pay("ann")}))
    terminal.type("")
    terminal.process.send_signal(2)
    assert (terminal.end()[0], len(runner.pending()), project.effects) == (130, 1, [])


@pytest.mark.parametrize("no_color", ["", "1"])
def test_the_live_tree_shows_rounds_and_masked_tokens(project, model, no_color):
    pieces = [event(chunk(content=text)) for text in ("streaming " + KEY[:12], KEY[12:] + " on")]
    model.says(raw_stream(pieces[0], 0.4, pieces[1], event(chunk("stop")), event("[DONE]")))
    loop = {"max": 1, "best": "0.75", "nodes": {"draft": {"prompt": "Go."}}}
    terminal = Terminal(project, {"nodes": {"refine": {"loop": loop}}}, NO_COLOR=no_color)
    assert terminal.end() == (0, "streaming [secret:OPENAI_API_KEY] on\n")
    screen = terminal.screen.decode()
    assert all(part in screen for part in ("round 1", "score 0.75", "streaming", "1 model call"))
    assert KEY[:12] not in screen and bool(re.search(r"\x1b\[[\d;]*3\dm", screen)) != bool(no_color)
