import json
import sys
import textwrap

import pytest

import runner
from runner.language.validation import Schema
from tests.tools.kinds import closed_port, failure
from tests.tools.web import DROP, reply, serving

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
STRICT_TUPLE = """
class Box(BaseModel, strict=True):
    size: tuple[int, int]
def f(box: Box): return box.size[0] * box.size[1]
"""
TAGGED_TREE = """
class One(BaseModel):
    tag: Literal["one"]
class Sum(BaseModel):
    tag: Literal["sum"]
    terms: list[Annotated[One | Sum, Field(discriminator="tag")]]
def f(sum: Sum): return [type(term).__name__ for term in sum.terms]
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
        (STRICT_TUPLE, {"box": {"size": [6, 7]}}, 42),
        (TAGGED_TREE, {"sum": {"tag": "sum", "terms": [{"tag": "sum", "terms": []}, {"tag": "one"}]}}, ["Sum", "One"]),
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
        ("SEEN = []\ndef f(a=SEEN, /, b=SEEN): return a is b is SEEN", {}, True),
        ("class F:\n    def __call__(self, p: Point): return p.x\nf = F()", {"p": {"x": 1}}, 1),
        ("def f(t: datetime.time): return t.minute", {"t": "10:30:00"}, 30),
        ("def f(t: datetime.time | None): return t.minute", {"t": "10:30"}, 30),
        ("def f(t: list[datetime.datetime]): return t[0].hour", {"t": ["2026-01-02T10:00:00"]}, 10),
        ("def f(t: datetime.datetime): return str(t.tzinfo)", {"t": "2026-01-02T10:00:00+09:00"}, "+09:00"),
        ("def f(d: datetime.timedelta): return d.total_seconds()", {"d": "-PT1H0.5S"}, -3600.5),
    ],
)
@pytest.mark.filterwarnings("error::UserWarning")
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
        ("Point(b'a\\xff')", {"x": "a\\xff"}),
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
        ("class M(BaseModel):\n    loop: asyncio.Lock\ndef f(): ...", "invalid", "cannot load"),
        ("def f(): return {'a': [object()]}", "failed", "type `object`, which is not JSON; return data"),
        ("def f(): return Point(int(c) for c in 'a')", "failed", "its result cannot be read: ValueError"),
        ("Tree = list['Tree']\ndef f(t: Tree = ()): ...", "invalid", "annotate it with simpler types"),
        ("async def f(): return Point(f)", "failed", "type `function`, which is not JSON"),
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
def test_tool_definition_comes_from_signature_and_docstring(project, model, notes):
    signature = "name: str, mode: Literal['a', 'b'] = 'a', n: Annotated[int, Field(ge=1)] = 1"
    project.write("mine.py", f'{HEAD}def f({signature}):\n    """찾는다.\n\n    {notes}\n    """')
    model.says("ok")
    project.output({"tools": {"f": TOOL}, "nodes": {"a": {"prompt": "x", "tools": "f"}}})
    definition = model.requests[0]["tools"][0]["function"]
    assert (definition["description"], definition["parameters"]["required"]) == ("찾는다.", ["name"])
    assert definition["parameters"]["properties"] == {
        "name": {"type": "string", "description": "What to find."},
        "mode": {"type": "string", "enum": ["a", "b"], "default": "a"},
        "n": {"type": "integer", "minimum": 1, "default": 1},
    }


def test_tool_cannot_change_a_result(project):
    project.write("mine.py", "def f(rows): rows.append(2)")
    nodes = {"rows": {"value": [1]}, "a": {"tool": "f", "args": {"rows": "{{ rows }}"}}}
    assert project.output({"tools": {"f": TOOL}, "nodes": nodes, "output": "{{ rows }}"}) == [1]


def test_each_file_imports_its_own_sibling(project):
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


def test_a_schema_can_leave_defaults_alone():
    schema = Schema({"properties": {"p": {"properties": {"n": {"type": "integer"}, "s": {"default": "x"}}}}})
    assert schema.conform({"p": {"n": 1}}, fill=False) == ({"p": {"n": 1}}, [])


@pytest.mark.parametrize(
    ("kind", "text"),
    [("datetime.time", "noon"), ("NaiveDatetime", "2026-01-02T10:00:00Z"), ("AwareDatetime", "2026-01-02T10:00:00")],
)
def test_a_wrong_time_is_refused_before_anyone_is_asked(call, kind, text):
    result = call(f"from pydantic import *\ndef f(t: {kind}): ...", {"t": text}, risk="write")
    assert result.status == "failed"
    assert "the arguments do not fit: `t`" in result.error


@pytest.mark.parametrize("keys", [{}, {"params": {"p": "object[]"}}])
class TestAnnotations:
    def test_a_quoted_name_inside_a_type(self, call, keys):
        code = "def f(p: list['Late']): return p[0].a\nclass Late(BaseModel):\n    a: int"
        assert call(code, {"p": [{"a": 1}]}, **keys).output == 1

    def test_a_name_that_is_missing_inside_a_model(self, call, keys):
        result = call("class M(BaseModel):\n    a: Unseen\ndef f(p: list[M]): ...", {"p": []}, **keys)
        assert result.status == "invalid"
        assert "need `Unseen`" in result.error

    def test_typed_dict_names_a_fix_that_works(self, call, keys):
        code = "\nclass P(TypedDict):\n    a: int\ndef f(p: list[P]): return p[0]['a']"
        fix = "from typing_extensions import TypedDict"
        if sys.version_info < (3, 12):
            assert fix in call("from typing import TypedDict" + code, {"p": [{"a": 1}]}, **keys).error
        assert call(fix + code, {"p": [{"a": 1}]}, **keys).output == 1


ROWS = """
import collections, sqlite3, types
def rows():
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    return database.execute("select '펜' as name")
def alchemy():
    import sqlalchemy
    with sqlalchemy.create_engine("sqlite://").connect() as database:
        return database.exec_driver_sql("select '펜' as name").all()
"""


@pytest.mark.parametrize(
    "expression",
    ["rows().fetchall()", "rows()", "alchemy()", "collections.UserList(rows())", "[types.SimpleNamespace(name='펜')]"],
)
def test_rows_become_mappings(call, expression):
    assert call(f"{ROWS}def f(): return [{expression}, Point({expression})]").output == [
        [{"name": "펜"}],
        {"x": [{"name": "펜"}]},
    ]


def test_a_write_with_an_unreadable_result_has_happened(project):
    project.write("mine.py", "def f(): return {'id': 7, 'reply': object()}\ndef g(): return 'again'")
    tools = {"f": {"python": "./mine.py:f", "fallback": "g"}, "g": {"python": "./mine.py:g"}}
    flow = project.write("flow.yaml", {"tools": tools, "nodes": {"a": {"tool": "f"}}})
    finished = project.cli("run", flow, "--approve", "write")
    assert json.loads(finished.out) == {"id": 7, "reply": None}
    assert "`f` did run, but returned a value of type `object`" in finished.err


def test_a_write_whose_result_breaks_is_in_doubt(call):
    code = f"{ROWS}def f():\n    cursor = rows()\n    cursor.close()\n    return cursor"
    assert call(code, risk="write", approval="allow").status == "paused"


CLIENTS = """
def urllib(url):
    from urllib.request import urlopen
    urlopen(url, b"x").read()
def requests(url):
    import requests
    requests.post(url, b"x").raise_for_status()
def retrying(url):
    import urllib3
    urllib3.request("POST", url, retries=urllib3.Retry(0, allowed_methods=None, status_forcelist=[404, 504]))
def httpx(url):
    import httpx
    httpx.post(url, content=b"x").raise_for_status()
async def aiohttp(url):
    import aiohttp
    async with aiohttp.request("POST", url, data=b"x", raise_for_status=True) as reply:
        await reply.read()
"""


@pytest.mark.parametrize("client", ["urllib", "requests", "retrying", "httpx", "aiohttp"])
def test_a_request_that_may_have_taken_effect_is_in_doubt(project, client):
    project.write("clients.py", CLIENTS)
    tool = {"python": f"./clients.py:{client}"}
    script = reply(504, content_length=2), DROP, reply(content_length=9), reply(404, content_length=2)
    with serving(*script) as server, closed_port() as port:
        urls = [server.url] * 4 + [f"http://127.0.0.1:{port}"]
        assert [failure(project.folder, tool, url=url).in_doubt for url in urls] == [True, True, True, False, False]


@pytest.mark.parametrize(
    ("statement", "in_doubt"),
    [
        ("raise ValueError from TimeoutError()", True),
        ("try: raise BrokenPipeError\n    except OSError: raise ValueError from None", True),
        ("raise urllib.error.URLError(ConnectionResetError())", True),
        ("raise ExceptionGroup('', [KeyError(), ExceptionGroup('', [httpx.ReadError('')])])", True),
        ("raise type('ApiError', (Exception,), {'status_code': 500})", True),
        ("raise subprocess.CalledProcessError(-9, 'pay')", True),
        ("raise subprocess.CalledProcessError(1, 'pay')", False),
        ("raise urllib.error.URLError(socket.gaierror())", False),
        ("raise urllib3.exceptions.NameResolutionError('shop.test', None, socket.gaierror())", False),
        ("raise tarfile.ReadError", False),
        ("raise SystemExit(500)", False),
        ("error = ValueError(); error.reason = error; raise error", False),
    ],
)
def test_the_whole_chain_says_whether_a_call_is_in_doubt(project, statement, in_doubt):
    project.write(
        "mine.py", f"import httpx, socket, subprocess, tarfile, urllib.error, urllib3\ndef f():\n    {statement}"
    )
    assert failure(project.folder, {"python": "./mine.py:f"}).in_doubt is in_doubt


def test_a_write_in_doubt_starts_no_fallback(project):
    project.write("clients.py", CLIENTS)
    pay = {"python": "./clients.py:urllib", "approval": "allow"}
    with serving(reply(504, content_length=2)) as server:
        nodes = {"a": {"tool": "pay", "args": {"url": server.url}}}
        result = project.run({"tools": {"pay": pay | {"fallback": "other"}, "other": pay}, "nodes": nodes})
    assert (result.status, len(server.requests)) == ("paused", 1)


PATCH = """
from pydantic import SecretStr
class Patch(BaseModel):
    name: str
    email: str = None
    role: str = "guest"
    password: SecretStr = SecretStr("abc")
def f(rows: list[Patch], note: str = ""):
    return [rows[0].model_dump(exclude_unset=True), rows[0].password.get_secret_value(), note]
"""


def test_nested_defaults_are_left_to_the_function_and_seen_by_templates(call):
    args, role = {"rows": [{"name": "김"}]}, "args.rows[0].role"
    result = call(PATCH, args, only_if=f"{role} == 'guest'", bind={"note": f"{{{{ {role} }}}}"})
    assert (result.error, result.output) == (None, [{"name": "김"}, "abc", "guest"])
    assert call(PATCH, args, ask_if=f"{role} == 'guest'").status == "paused"
