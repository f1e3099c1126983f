"""Random workflows, each with a twin in which nothing can overlap."""

import copy
import itertools
import random

from runner.json_data import digest
from tests.models.providers import plain
from tests.project import calls, observed, said


class Generator:
    def __init__(self, seed, tools=("look", "pay"), *, failures=True):
        self.random, self.tools, self.failures = random.Random(seed), tools, failures
        self.names = (f"n{number}" for number in itertools.count())

    def workflow(self):
        nodes = self.block([], 0, 7)
        return {"nodes": nodes, "output": [self.read(name) for name in nodes]}

    def read(self, name):
        return f"{{{{ {name} | default('none') }}}}"

    def text(self, name, visible):
        picked = self.random.sample(visible, min(len(visible), self.random.randint(0, 2)))
        return " ".join([name, *map(self.read, picked)])

    def block(self, outer, depth, size):
        names = [next(self.names) for _ in range(self.random.randint(2, size))]
        nodes = {}
        for index, name in enumerate(names):
            later = names[index + 1 :]
            visible = [*outer, *names[:index], *later[: self.random.random() < 0.2]]
            nodes[name] = node = self.node(name, visible, depth)
            chance = self.random.random()
            if chance < 0.1:
                node["if"] = f"({self.random.choice(visible or ['1'])} | default('') | string | length) is even"
            elif chance < 0.17 and later:
                node["next"] = [
                    {"to": self.random.choice(later), "when": f"({name} | default('') | string | length) is odd"}
                ]
            elif chance < 0.24 and depth < 2:
                node["next"] = [{"to": self.random.choice(names[: index + 1]), "max": 1}]
        return nodes

    def node(self, name, visible, depth):
        kinds = ["prompt"] * 4 + ["value", "tool", "tool", "agent"] + ["loop", "for_each"] * (depth < 2)
        kind, text = self.random.choice(kinds + ["failing"] * self.failures), self.text(name, visible)
        if kind == "prompt":
            return {"prompt": text, **({"history": self.random.choice("ab")} if self.random.random() < 0.4 else {})}
        if kind == "failing":
            return {"prompt": f"refuse {text}", "on_error": "continue"}
        if kind == "value":
            return {"value": text}
        if kind == "agent":
            return {"prompt": text, "tools": list(self.tools), "max_steps": 2}
        if kind == "tool":
            tool = self.random.choice(self.tools)
            return {"tool": tool, "args": arguments(tool, text + "."), "on_error": "continue"}
        if kind == "loop":
            return {"loop": {"max": 2, "nodes": self.block([*visible, "round"], depth + 1, 3)}}
        tools, self.tools = self.tools, self.tools[:1]  # items may write in any order, so these only read
        nodes, self.tools = self.block([*visible, "item"], depth + 1, 3), tools
        return {"for_each": {"over": [1, 2, 3], "nodes": nodes}}


def arguments(tool, text):
    return {"item": text} if tool == "look" else {"to": text}


def one_at_a_time(workflow):
    def ordered(block):
        for index, node in enumerate(block["nodes"].values()):
            node["after"] = list(block["nodes"])[:index]
            if inner := node.get("loop") or node.get("for_each"):
                ordered(inner)
            if "for_each" in node:
                node["for_each"]["concurrency"] = 1
        return block

    return ordered(copy.deepcopy(workflow))


def reply(body):
    mark = digest(body["messages"])
    if said(body).startswith("refuse"):
        return plain({"error": {"message": "refused"}}, 400)
    if body.get("tools") and not observed(body) and body.get("tool_choice") != "none":
        names = [tool["function"]["name"] for tool in body["tools"]]
        return calls(*((name, arguments(name, f"{name} {mark[:4]}")) for name in names))
    return mark[: 3 + int(mark[-1], 16) % 2]


def jitter(seed):
    delays = random.Random(seed)
    return lambda body: delays.random() * 0.01
