import pytest

from tests.models.providers import completion, plain
from tests.project import calls, observed

PEN, INK = ("look", {"item": "pen"}), ("look", {"item": "ink"})


def agent(keys="", look=""):
    return f"""
        tools:
          look: {{python: ./shop.py:look, risk: read, {look}}}
          pay: {{python: ./shop.py:pay, approval: allow, bind: {{amount: 5}}}}
        nodes:
          a: {{prompt: x, tools: [look, pay], {keys}}}
        output: {{answer: "{{{{ a }}}}", meta: "{{{{ meta.a }}}}"}}
        """


def raw_calls(*made):
    made = [{"id": id, "type": "function", "function": {"name": "look", "arguments": text}} for id, text in made]
    return plain(completion({"content": None, "tool_calls": made}, "tool_calls"))


@pytest.mark.parametrize(("keys", "steps"), [("", 10), ("max_steps: 1", 1)])
def test_only_the_last_step_has_tools_off(project, model, keys, steps):
    model.answers(lambda body: "end" if "tool_choice" in body else calls(PEN))
    assert project.output(agent(keys))["meta"]["stopped"] == "max"
    assert [body.get("tool_choice") for body in model.requests] == [None] * (steps - 1) + ["none"]


def test_call_in_the_last_step_is_not_run(project, model):
    model.answers(lambda body: calls(PEN, text="so far"))
    assert (project.output(agent("max_steps: 1"))["answer"], project.effects) == ("so far", [])


def test_max_steps_bounds_a_model_that_only_calls(project, model):
    model.answers(lambda body: calls(PEN))
    result = project.run(agent("max_steps: 2"))
    assert (result.status, project.effects, len(model.requests)) == (
        "failed",
        ["look pen"],
        3,
    )  # It is asked once to answer.


@pytest.mark.parametrize(("look", "ran"), [("", "pen pen ink pen"), ("max_repeats: 1", "pen ink pen")])
def test_repeats_count_in_a_row(project, model, look, ran):
    model.says(*(calls(call) for call in (PEN, PEN, PEN, PEN, INK, PEN)), "end")
    project.output(agent(look=look))
    assert project.effects == [f"look {item}" for item in ran.split()]
    assert "was not run" in observed(model.requests[-1])[3]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "`item` is missing"),
        ('{"item": ', "not valid JSON"),
        ('["pen"]', "a JSON object"),
        ('{"item": 1}', 'not of type "string"'),
        ('{"item": "a", "second": 1}', "did you mean `seconds`?"),
        ('{"item": "a", "seconds": NaN}', "not valid JSON"),
    ],
)
def test_bad_arguments_go_back(project, model, arguments, words):
    model.says(raw_calls(("1", arguments)), "end")
    [step] = project.output(agent())["meta"]["steps"]
    assert words in step["error"]
    assert (observed(model.requests[1]), project.effects) == ([f"Error: {step['error']}"], [])


def test_call_ids_are_unique_across_steps(project, model):
    model.says(*[raw_calls(("", "{}"), ("same", "{}"), ("same", "{}"))] * 2, "end")
    project.output(agent())
    messages = model.requests[-1]["messages"]
    ids = [call["id"] for message in messages for call in message.get("tool_calls", ())]
    assert len(set(filter(None, ids))) == 6
    assert ids == [message["tool_call_id"] for message in messages if message["role"] == "tool"]


def test_reads_run_together_and_answer_in_order(project, model):
    project.write(
        "meet.py",
        """
        import threading

        both = threading.Barrier(2, timeout=10)

        def meet(n: int):
            both.wait()
            return n
        """,
    )
    model.says(calls(("meet", {"n": 1}), ("meet", {"n": 2})), "end")
    project.output("tools: {meet: {python: ./meet.py:meet, risk: read}}\nnodes: {a: {prompt: x, tools: meet}}")
    assert observed(model.requests[1]) == ["1", "2"]


def test_bound_argument_is_neither_seen_nor_set(project, model):
    model.says(calls(("pay", {"to": "a", "amount": 99}), ("pay", {"to": "b"}), PEN), "end")
    project.output(agent())
    assert "amount" not in str(model.requests[0]["tools"])
    assert project.effects == ["pay b 5", "look pen"]


def test_explain(project, model):
    model.says(calls(PEN), calls(("look", {"item": "pen", "reason": "값을 보려고"})), "end")
    first, second = project.output(agent("explain: true"))["meta"]["steps"]
    assert model.requests[0]["tools"][0]["function"]["parameters"]["required"] == ["reason", "item"]
    assert first["error"] == "`reason` is missing"
    assert second == {"reason": "값을 보려고", "tool": "look", "args": PEN[1], "result": "found pen", "error": None}


def test_call_mended_after_a_refusal_is_no_repeat(project, model):
    model.says(calls(PEN), calls(("look", {"item": "pen", "reason": "why"})), "end")
    project.output(agent("explain: true", "max_repeats: 1"))
    assert project.effects == ["look pen"]


def test_long_result_is_cut_for_the_model_alone(project, model):
    model.says(calls(PEN), "end")
    assert project.output(agent(look="max_output: 5"))["meta"]["steps"][0]["result"] == "found pen"
    assert observed(model.requests[1]) == ["found\n[cut: these are the first 5 of 9 characters]"]


def test_typed_answer_is_repaired_without_running_tools_again(project, model):
    model.says(calls(PEN), "five", {"n": 5})
    assert (project.output(agent("returns: {n: integer}"))["answer"], project.effects) == ({"n": 5}, ["look pen"])


def test_failed_check_can_be_mended_with_a_tool(project, model):
    model.says("a guess", calls(PEN), "found")
    flow = agent("check: {that: result == 'found', else: Look it up first.}")
    assert (project.output(flow)["answer"], project.effects) == ("found", ["look pen"])


def test_korean_tool_name(project, model):
    model.answers(lambda body: "끝" if observed(body) else calls((body["tools"][0]["function"]["name"], PEN[1])))
    flow = "tools: {찾기: {python: ./shop.py:look, risk: read}}\nnodes: {a: {prompt: x, tools: 찾기}}"
    assert project.output(flow + "\noutput: '{{ meta.a.steps[0].tool }}'") == "찾기"
    assert model.requests[0]["tools"][0]["function"]["name"].isascii()
