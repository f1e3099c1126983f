import pytest

from tests.control.shop import approve
from tests.models.providers import plain
from tests.project import calls, said

TOO_LONG = plain({"error": {"code": "context_length_exceeded", "message": "too long"}}, 400)
PNG = b"\x89PNG\r\n\x1a\n"


def words(body):
    return [message["content"] for message in body["messages"]]


def test_nothing_is_added_to_the_messages(project, model):
    model.says(" 답\n")
    flow = "nodes: {a: {prompt: '{{ [1] }}', system: 7, examples: [{user: 질문, assistant: {k: 값}}]}}"
    assert project.output(flow) == " 답\n"
    assert [tuple(message.values()) for message in model.requests[0]["messages"]] == [
        ("system", "7"),
        ("user", "질문"),
        ("assistant", '{"k": "값"}'),
        ("user", "[1]"),
    ]


@pytest.mark.parametrize(("keys", "requests"), [("", 3), ("repairs: 0", 1), ("repairs: 4", 5)])
def test_repairs_are_bounded(project, model, keys, requests):
    model.answers(lambda body: {"n": "x"})
    result = project.run(f"nodes: {{a: {{prompt: x, returns: {{n: integer}}, {keys}}}}}")
    assert (result.status, len(model.requests)) == ("failed", requests)
    assert '`n`: "x" is not of type "integer"' in result.error


def test_a_check_can_count_on_the_one_before_it(project, model):
    model.says([], ["a"])
    checks = [{"that": "result | length > 0", "else": "Name one."}, {"that": "result[0] == 'a'", "else": "Not that."}]
    assert project.output({"nodes": {"a": {"prompt": "x", "returns": "string[]", "check": checks}}}) == ["a"]
    assert "- Name one.\nReply again." in said(model.requests[1])


def test_a_loop_that_fails_keeps_its_turns_also_after_a_pause(project, model):
    model.says("one", "two", "three")
    rounds = {"max": 2, "until": "false", "on_limit": "fail", "nodes": {"a": {"prompt": "{{ round }}", "history": "h"}}}
    nodes = {"l": {"loop": rounds, "on_error": "continue"}, "b": {"prompt": "3", "history": "h"}, "q": {"ask": "On?"}}
    assert approve(project.run({"nodes": nodes})).status == "done"
    assert [words(body) for body in model.requests[2:]] == [["1", "one", "2", "two", "3"]]


def test_a_number_in_an_example_is_sent_as_written(project, model):
    model.says("x")
    project.output("nodes: {a: {prompt: x, examples: [{user: 1.10, assistant: 10.50}]}}")
    assert words(model.requests[0]) == ["1.10", "10.50", "x"]


def test_every_missed_check_goes_back(project, model):
    model.says("far too long", "ok!")
    flow = """
        nodes:
          most: {value: 5}
          a:
            prompt: x
            check:
              - {that: result | length <= most, else: "{{ result | length }} is over {{ most }}"}
              - {that: "'!' in result", else: Shout.}
              - {that: "'o' in result", else: never said}
        """
    assert project.output(flow) == "ok!"
    assert words(model.requests[1])[1:] == [
        "far too long",
        "That reply cannot be used:\n- 12 is over 5\n- Shout.\nReply again.",
    ]


@pytest.mark.parametrize("reply", ["[" * 400 + "]" * 400, "[" * 900 + "]" * 900, '["\\ud83d"]', "[1e999]"], ids=len)
def test_odd_json_never_crashes(project, model, reply):
    model.answers(lambda body: reply)
    assert project.run("nodes: {a: {prompt: x, returns: 'any[]', repairs: 0}}").status in ("done", "failed")


def test_history_holds_no_repairs_examples_or_failures(project, model):
    model.says("bad", "good", "bad", "end")
    project.output("""
        x-check: &check {history: h, check: {that: result == 'good', else: again}}
        nodes:
          a: {<<: *check, prompt: A, system: S, examples: [{user: U, assistant: V}]}
          b: {<<: *check, prompt: B, repairs: 0, on_error: continue}
          c: {prompt: C, history: h}
        """)
    assert words(model.requests[-1]) == ["A", "good", "C"]


def test_history_holds_every_round_and_belongs_to_its_item_or_file(project, model):
    model.answers(lambda body: "".join(words(body)[::2]))
    project.write("child.yaml", "nodes: {a: {prompt: C, history: h}}")
    assert project.output("""
        nodes:
          tries: {loop: {max: 2, best: -round, nodes: {a: {prompt: "{{ round }}", history: h}}}}
          each: {for_each: {over: [x, y], nodes: {b: {prompt: "{{ item }}", history: h}, c: {prompt: "!", history: h}}}}
          child: {workflow: child.yaml}
          last: {prompt: L, history: h}
        output: "{{ [tries, each, child, last] }}"
        """) == ["1", ["x!", "y!"], "C", "12L"]


CHAT = """
    models: {default: {fallback: big}, big: openai/big}
    tools: {look: {python: ./shop.py:look, risk: read}}
    nodes:
      chat: {loop: {max: 4, nodes: {a: {prompt: "{{ round }}", system: S, history: h, tools: [look]}}}}
    """


def test_too_long_history_loses_whole_turns_after_the_first(project, model):
    def answer(body):
        if said(body) == "4" and len(body["messages"]) > 6:
            return TOO_LONG
        return calls(("look", {"item": "pen"})) if said(body) == "2" else "ok"

    model.answers(answer)
    project.output(CHAT)
    assert (model.requests[-1]["model"], words(model.requests[-1])) == ("fake", ["S", "1", "ok", "3", "ok", "4"])


def test_fallback_gets_the_whole_history(project, model):
    model.answers(lambda body: TOO_LONG if (said(body), body["model"]) == ("4", "fake") else "ok")
    project.output(CHAT)
    sizes = [(body["model"], len(body["messages"])) for body in model.requests[3:]]
    assert sizes == [("fake", 8), ("fake", 6), ("fake", 4), ("big", 8)]


ATTACH = """
    inputs: {scans: "file[]", extra: {type: file, default: null}}
    nodes: {a: {prompt: Read., attach: ["{{ inputs.scans }}", "{{ inputs.extra }}"]}}
    """


def test_attachments_go_by_their_content(project, model):
    (project.folder / "사진.jpg").write_bytes(PNG)
    (project.folder / "a.pdf").write_bytes(b"%PDF-1")
    model.says("ok")
    project.output(ATTACH, {"scans": ["사진.jpg", project.folder / "a.pdf"]})
    assert said(model.requests[0]) == [
        {"type": "text", "text": "Read."},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}},
        {"type": "file", "file": {"filename": "a.pdf", "file_data": "data:application/pdf;base64,JVBERi0x"}},
    ]


@pytest.mark.parametrize("name", ["gone.png", "shop.py", "."])
def test_unusable_file_costs_nothing(project, model, name):
    assert (project.run(ATTACH, {"scans": [name]}).status, model.requests) == ("invalid", [])
