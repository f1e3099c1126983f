"""A workflow with a loop, a fan-out, an agent, a gate and writes, and a model and a person who always act alike."""

import runner
from runner.json_data import digest
from tests.project import calls, observed, said

WORKFLOW = """
budget: {model_calls: 60}
tools:
  look: {python: ./shop.py:look, risk: read}
  pay: {python: ./shop.py:pay, risk: write, approval: allow, ask_if: args.amount > 50}
  crash: {python: ./shop.py:crash, risk: write, approval: allow}
nodes:
  plan:
    loop:
      max: 3
      until: review.score >= 2
      on_limit: fail
      nodes:
        draft: {prompt: "draft {{ round }}", history: writer}
        review: {prompt: "score {{ round }} {{ draft }}", returns: {score: integer}}
      output: "{{ draft }}"
  hopeless: {prompt: hopeless, returns: {n: integer}, repairs: 1, on_error: continue}
  till: {tool: crash, args: {to: nobody}, on_error: continue}
  each:
    for_each:
      over: [ann, bo, cy]
      nodes:
        note: {prompt: "note {{ item }} {{ plan }}"}
        tip: {tool: pay, args: {to: "{{ item }}", amount: "{{ 60 if index == 1 else 5 }}"}}
      output: "{{ note }}: {{ tip }}"
  gate: {ask: "Go on after {{ each | length }} tips?"}
  agent: {prompt: "settle {{ plan }}", tools: [look, pay], history: writer}
output: ["{{ each }}", "{{ agent }}", "{{ meta.hopeless.error }}", "{{ meta.till.error }}"]
"""
WRITES = ["crash nobody", "pay ann 5", "pay bo 60", "pay cy 5", "pay dee 2", "pay eve 70"]


def reply(body):
    """Depends on the whole request, so that any difference in what is sent shows in the output."""
    text, mark = said(body), digest(body["messages"])[:8]
    if body.get("tools") and not observed(body):
        return calls(("look", {"item": "pen"}), ("look", {"item": "ink"}), text=mark)
    if len(observed(body)) == 2:
        return calls(("pay", {"to": "dee", "amount": 2}), ("pay", {"to": "eve", "amount": 70}), text=mark)
    return {"score": int(text.split()[1]), "mark": mark} if text.startswith("score") else f"text {mark}"


def decide(item, effects):
    """Approves, and settles a write in doubt by looking at what really happened."""
    if item.kind == "in_doubt" and item.tool == "crash" and "crash nobody" in effects:
        runner.deny(item.id, note="the till is broken")
    elif (
        item.kind == "in_doubt"
        and (done := f"{item.args['to']} {item.args.get('amount')}")
        and f"pay {done}" in effects
    ):
        runner.approve(item.id, value=f"paid {done}")
    else:
        runner.approve(item.id)


def comparable(output):
    """A person's word on a failed write reads differently from the tool's own."""
    return [*output[:3], "the till is broken" in output[3]]
