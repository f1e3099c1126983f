"""Short ways to write a workflow over `shop.py`, and to answer what it waits for."""

import runner


def tool(function, risk=None, **settings):
    return {"python": f"./shop.py:{function}", **({"risk": risk} if risk else {}), **settings}


def pay(to, amount=None, **settings):
    return {"tool": "pay", "args": {"to": to} | ({"amount": amount} if amount else {}), **settings}


def flow(nodes, tools=None, **top):
    """`look` reads and `pay` writes, unless `tools` says otherwise."""
    return {"tools": {"look": tool("look", "read"), "pay": tool("pay")} | (tools or {}), "nodes": nodes, **top}


def each(over, nodes, **settings):
    return {"for_each": {"over": over, "nodes": nodes, **settings}}


def approve(result, position=0, **answer):
    assert result.status == "paused", result
    return runner.resume(runner.approve(result.pending[position].id, **answer))


def deny(result, position=0, **answer):
    assert result.status == "paused", result
    return runner.resume(runner.deny(result.pending[position].id, **answer))


def edit(project, workflow, **options):
    project.write("flow.yaml", workflow)
    return runner.resume("last", **options)


def waiting(result):
    return [(item.kind, item.path) for item in result.pending]


ALLOW = {"write": "allow"}
AGENT = {"agent": {"prompt": "Help.", "tools": ["look", "pay"]}}
STOP = {"stop": {"fail": "stop here"}}
