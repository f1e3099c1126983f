"""Random workflows with every kind of repetition, and a model that makes each as expensive as possible."""

import itertools
import json
import random

from tests.control.generated import Generator
from tests.models.providers import completion, plain

MAX_TOKENS = 20
LIST = {"things": {"type": "array", "items": "integer", "maxItems": 2}}
INPUTS = {"n": {"type": "integer", "minimum": 1, "maximum": 2}}
TOOLS = {
    "look": {"python": "./shop.py:look", "risk": "read"},
    "pay": {"python": "./shop.py:crash", "risk": "read", "retry": {"attempts": 2, "wait": 0}, "fallback": "spare"},
    "spare": {"python": "./shop.py:pay", "risk": "write", "approval": "allow"},
}


def models(*, flaky):
    """The flaky one is billed for two empty replies before its fallback answers."""
    good = {
        "name": "openai/good",
        "max_tokens": MAX_TOKENS,
        "price": {"input": 0, "output": 5},
        "retry": {"attempts": 1},
    }
    empty = good | {"name": "openai/empty", "price": {"input": 0, "output": 2}, "retry": {"attempts": 2, "wait": 0}}
    return {"default": empty | {"fallback": "good"}, "good": good} if flaky else {"default": good}


class CostlyGenerator(Generator):
    """`files` has the files that the workflow runs."""

    def __init__(self, seed, *, called=False):
        super().__init__(seed, failures=seed % 2 == 0)
        self.files = {} if called else {"inner.yaml": CostlyGenerator(seed + 1000, called=True).file(depth=2, size=2)}

    def file(self, depth=1, size=4):
        tools = TOOLS | {"expert": {"workflow": "./inner.yaml"}} if self.files else TOOLS
        return {"inputs": INPUTS, "tools": tools, "nodes": self.block([], depth, size)}

    def count(self):
        return self.random.choice([1, 2, "{{ inputs.n }}", "{{ inputs.n + 1 }}"])

    def block(self, outer, depth, size):
        nodes = super().block(outer, depth, size)
        names = list(nodes)
        for index, (name, node) in enumerate(nodes.items()):
            chance, later, looped = self.random.random(), names[index + 1 :], outer[-1:] == ["round"]
            coin = f"({name} | default('') | string | length) is odd"
            if chance < 0.12:
                node["next"] = [
                    {"to": self.random.choice(names), "max": self.count(), **self.random.choice([{}, {"when": coin}])}
                    for _ in range(self.random.randint(1, 2))
                ]
            elif chance < 0.18 and later:
                node["on_error"] = {"to": self.random.choice(later)}
            elif chance < 0.24:
                node["if"] = self.random.choice(["inputs.n == 1", "inputs.n > 1"])
            elif chance < 0.36 and looped:
                node["if"] = f"round < inputs.n and ({names[0]} | default('') | string | length) < 99"
            elif chance < 0.48 and looped:
                node["next"] = [{"to": self.random.choice(["break", "end"]), "when": coin}]
        return nodes

    def node(self, name, visible, depth):
        node, chance = super().node(name, visible, depth), self.random.random()
        if "loop" in node:
            node["loop"]["max"] = self.count()
        elif "for_each" in node:
            node["for_each"]["over"] = self.random.choice([[1, 2], "range(inputs.n)"])
        elif "tools" in node:
            node["tools"] += ["expert"] * (bool(self.files) and chance < 0.5)
            node |= {"max_steps": self.count(), "budget": {"tool_calls": 4}, "on_error": "continue"}
        elif chance < 0.15 and self.files:
            given = {"n": self.random.choice([1, "{{ inputs.n }}", *["{{ [round, 2] | min }}"] * ("round" in visible)])}
            return self.random.choice([{"workflow": "./inner.yaml", "with": given}, {"tool": "expert", "args": given}])
        elif chance < 0.25:
            each = {"over": f"{name}_list.things", "nodes": {f"{name}_one": {"prompt": name}}}
            typed = {"prompt": f"{name} repairs=2", "returns": LIST}
            return {"loop": {"max": 1, "nodes": {f"{name}_list": typed, f"{name}_each": {"for_each": each}}}}
        elif chance < 0.5 and "prompt" in node:
            repairs = self.random.randint(0, 2)
            node |= {"prompt": f"{node['prompt']} repairs={repairs}", "returns": LIST, "repairs": repairs}
        if "loop" in node and chance < 0.3:
            node |= {"budget": {"model_calls": 3}, "on_error": "continue"}
        return node


def adversary(seed):
    """Uses every token, step and repair, and then answers, so that the run continues."""
    coins, numbers = random.Random(seed), itertools.count()

    def reply(body):
        users = [message["content"] for message in body["messages"] if message["role"] == "user"]
        corrections = list(itertools.takewhile(lambda text: text.startswith("That reply"), reversed(users)))
        prompt = users[-1 - len(corrections)]
        if body["model"] == "empty":
            message = {"content": ""}
        elif prompt.startswith("refuse"):
            return plain({"error": {"message": "refused"}}, 400)
        elif body.get("tools") and body.get("tool_choice") != "none":
            message = {"content": None, "tool_calls": [call(body["tools"][-1]["function"]["name"]) for _ in range(2)]}
        elif "response_format" in body or "JSON" in body["messages"][0]["content"]:
            is_last = prompt.endswith(f"repairs={len(corrections)}")
            message = {"content": json.dumps({"things": [1, 10 ** coins.randint(0, 1), *[3] * (not is_last)]})}
        else:
            message = {"content": "x" * coins.randint(1, 2)}
        return plain(completion(message, usage={"prompt_tokens": 30, "completion_tokens": body["max_tokens"]}))

    def call(name):
        number = next(numbers)
        arguments = {"look": {"item": str(number)}, "pay": {"to": str(number)}, "expert": {"n": 2 - number // 2 % 2}}
        return {
            "id": f"c{number}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments[name])},
        }

    return reply
