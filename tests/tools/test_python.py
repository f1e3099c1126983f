import textwrap

import pytest

import runner

HEAD = """\
from __future__ import annotations
import asyncio, dataclasses, datetime, decimal, enum, functools, pathlib, sys
from typing import TYPE_CHECKING, Annotated, Literal
from pydantic import BaseModel, Field
if TYPE_CHECKING:
    from nowhere import Unseen
class Size(enum.Enum):
    BIG = "big"
class Item(BaseModel):
    name: str
    parts: list[Item] = []
@dataclasses.dataclass
class Point:
    x: int
def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)
    return wrapper
"""
TOOL = {"python": "./mine.py:f", "risk": "read", "retry": {"attempts": 1}}


@pytest.fixture
def call(project):
    def call(code, args=None, **keys):
        project.write("mine.py", HEAD + textwrap.dedent(code))
        return project.run({"tools": {"f": TOOL | keys}, "nodes": {"a": {"tool": "f", "args": args or {}}}})

    return call


@pytest.mark.parametrize(
    ("code", "args", "output"),
    [
        ("async def f(n: int): await asyncio.sleep(0); return n", {"n": 1}, 1),
        ("@logged\nasync def f(n: int): return n", {"n": 1}, 1),
        ("def f(a, /, b=2, *rest, c=3, **more): return [a, b, c, more]", {"a": 1, "d": 4}, [1, 2, 3, {"d": 4}]),
        ("def f(s: Size, d: datetime.date): return [s.name, d.year]", {"s": "big", "d": "2030-01-02"}, ["BIG", 2030]),
        ("def f(i: Item): return i.parts[0].name", {"i": {"name": "a", "parts": [{"name": "b"}]}}, "b"),
        ("def f(p: list[Point], t: tuple[int, int]): return p[0].x + t[1]", {"p": [{"x": 1}], "t": [1, 2]}, 3),
        ("def f(p: Point, u: Unseen = None): return p.x", {"p": {"x": 1}}, 1),
        ("def f(json, _a, model_config, 이름): return 이름", {"json": 1, "_a": 1, "model_config": 1, "이름": 2}, 2),
        ("def f(n: int = None): return n", {}, None),
        ("def f(n: int = None): return n", {"n": None}, None),
        ("def f(n: int = Field(3, description='How many.')): return n", {}, 3),
        ("UNSET = object()\ndef f(n=UNSET): return n is UNSET", {}, True),
        ("f = functools.partial(lambda a, b: a + b, 1)", {"b": 2}, 3),
        ("class F:\n    def __call__(self, n: int): return n\nf = F()", {"n": 1}, 1),
        ("def f(a, b): return a + b\nf = functools.partial(f, 1)", {"b": 2}, 3),
        ("def f(): return asyncio.run(asyncio.sleep(0, 1))", {}, 1),
    ],
)
def test_arguments(call, code, args, output):
    result = call(code, args)
    assert (result.error, result.output) == (None, output)


@pytest.mark.parametrize(
    ("expression", "output"),
    [
        ("(1, {2}, {3: None})", [1, [2], {"3": None}]),
        ("[Point(1), Item(name='펜'), Size.BIG]", [{"x": 1}, {"name": "펜", "parts": []}, "big"]),
        ("[datetime.date(2030, 1, 2), decimal.Decimal('1.10'), pathlib.Path('a')]", ["2030-01-02", "1.10", "a"]),
        ("[float('nan'), float('inf'), 10**30]", [None, None, 10**30]),
        ("(n for n in range(2))", [0, 1]),
        ("{'a': 1}.keys()", ["a"]),
        ("range(2)", [0, 1]),
        ("b'text'", "text"),
        ("'\\ud83d'", "\ufffd"),
        ("'{{ 1 }}'", "{{ 1 }}"),
    ],
)
def test_result_becomes_data(call, expression, output):
    assert call(f"def f(): return {expression}").output == output


def test_async_generator_gives_a_list(call):
    assert call("async def f():\n    yield 1").output == [1]


def test_one_odd_part_leaves_the_rest_as_data(call):
    assert call("def f(): return {'ok': 1, 'raw': b'\\xff'}").output["ok"] == 1


@pytest.mark.parametrize(
    ("code", "status", "words"),
    [
        ("def f(): return {}['k']", "failed", "KeyError: 'k' (mine.py:20)"),
        ("def f(): sys.exit(3)", "failed", "SystemExit: 3"),
        ("def f(): next(iter([]))", "failed", "StopIteration"),
        ("async def f(): raise asyncio.CancelledError", "failed", "CancelledError"),
        ("def f():\n    yield 1\n    raise ValueError('midway')", "failed", "midway"),
        ("import nowhere\ndef f(): ...", "invalid", "No module named 'nowhere' (mine.py:20)"),
        ("def f(:", "invalid", "line 20"),
        ("f = 1", "invalid", "not a function"),
        ("def f(loop: asyncio.Lock = None): ...", "invalid", "give the tool `params`"),
    ],
)
def test_failure(call, code, status, words):
    result = call(code)
    assert result.status == status
    assert words in result.error


@pytest.mark.parametrize(
    "notes",
    [
        "Args:\n        name: What to find.",
        ":param name: What to find.",
        "Parameters\n    ----------\n    name : str\n        What to find.",
    ],
    ids=["google", "rest", "numpy"],
)
def test_offer_comes_from_signature_and_docstring(project, model, notes):
    signature = "name: str, mode: Literal['a', 'b'] = 'a', n: Annotated[int, Field(ge=1)] = 1"
    project.write("mine.py", f'{HEAD}def f({signature}):\n    """찾는다.\n\n    {notes}\n    """')
    model.says("ok")
    project.output({"tools": {"f": TOOL}, "nodes": {"a": {"prompt": "x", "tools": "f"}}})
    offer = model.requests[0]["tools"][0]["function"]
    assert (offer["description"], offer["parameters"]["required"]) == ("찾는다.", ["name"])
    assert offer["parameters"]["properties"] == {
        "name": {"type": "string", "description": "What to find."},
        "mode": {"type": "string", "enum": ["a", "b"], "default": "a"},
        "n": {"type": "integer", "minimum": 1, "default": 1},
    }


def test_tool_cannot_change_a_result(project):
    project.write("mine.py", "def f(rows): rows.append(2)")
    nodes = {"rows": {"value": [1]}, "a": {"tool": "f", "args": {"rows": "{{ rows }}"}}}
    assert project.output({"tools": {"f": TOOL}, "nodes": nodes, "output": "{{ rows }}"}) == [1]


def test_each_file_imports_its_own_neighbour(project):
    for name in "ab":
        project.write(f"{name}/mine.py", "import beside\ndef f(): return beside.NAME")
        project.write(f"{name}/beside.py", f"NAME = '{name}'")
    tools = {name: TOOL | {"python": f"./{name}/mine.py:f"} for name in "ab"}
    nodes = {name: {"tool": name} for name in "ab"}
    assert project.output({"tools": tools, "nodes": nodes, "output": "{{ a }}{{ b }}"}) == "ab"


def test_print_stays_out_of_the_result(project):
    project.write("mine.py", "print('loading')\ndef f():\n    print('working')\n    return 'done'")
    finished = project.cli("run", project.write("flow.yaml", {"tools": {"f": TOOL}, "nodes": {"a": {"tool": "f"}}}))
    assert finished.out == "done\n"


def test_a_late_import_finds_the_module_beside_its_own_tool(project):
    for name in "ab":
        project.write(f"{name}/account.py", f"from itertools import count\nNAME, CALLS = {name!r}, count()")
        project.write(f"{name}/bank/__init__.py", "def name():\n    from .branch import NAME\n    return NAME")
        project.write(f"{name}/bank/branch.py", f"NAME = {name!r}")
        body = "import account, bank; return f'{account.NAME}{bank.name()}{next(account.CALLS)}'"
        project.write(f"{name}/tools.py", f"def whose() -> str:\n    {body}")
        tools = {"whose": {"python": "./tools.py:whose", "risk": "read"}}
        project.write(f"{name}/workflow.yaml", {"tools": tools, "nodes": {"n": {"tool": "whose"}}})
    assert [runner.run(name).output for name in "abab"] == ["aa0", "bb0", "aa1", "bb1"]
