"""How a Python tool's file is loaded, and how it imports its siblings (the modules in the same folder)."""

import builtins
import json
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

import runner

WORKFLOW = {"tools": {"f": {"python": "./tools.py:f", "risk": "read"}}, "nodes": {"call": {"tool": "f"}}}
HELPERS = """
from __future__ import annotations
import dataclasses, itertools, pathlib, pydantic
NAME = pathlib.Path(__file__).parent.name
CALLS = itertools.count()
def name(_=None):
    return NAME
def late_name():
    from shop.prices import NAME
    return NAME
@dataclasses.dataclass
class Point:
    x: int
    next: Point | None = None
class Order(pydantic.BaseModel):
    point: Point
"""


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.delenv("RUNNER_JOURNAL", raising=False)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write_workflow(tmp_path):
    """Write a folder with a workflow, the tool `tools.py:f`, and siblings that know the folder's name."""

    def write(name, tool_code, **modules):
        files = {
            "workflow.yaml": json.dumps(WORKFLOW),
            "tools.py": tool_code,
            "helpers.py": HELPERS,
            "shop/__init__.py": "from . import prices\ndef late_name():\n    from .stock import NAME\n    return NAME",
            "shop/prices.py": f"NAME = {name!r}",
            "shop/stock.py": "from .prices import NAME",
            **{f"{module}.py": code for module, code in modules.items()},
        }
        (tmp_path / name / "shop").mkdir(parents=True, exist_ok=True)
        for file, text in files.items():
            (tmp_path / name / file).write_text(textwrap.dedent(text))

    return write


def output(folder):
    result = runner.run(folder)
    assert result.status == "done", result.error
    return result.output


def run_application(code):
    """Run `code` in a new process, where no tool has been loaded yet."""
    finished = subprocess.run([sys.executable, "-c", textwrap.dedent(code)], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


IMPORTS = {
    "top": "import helpers\ndef f(): return helpers.NAME",
    "top, from a package": "from shop.prices import NAME\ndef f(): return NAME",
    "late": "def f():\n    import helpers\n    return helpers.NAME",
    "late, from a package": "def f():\n    from shop.prices import NAME\n    return NAME",
    "late, in a sibling": "import helpers\ndef f(): return helpers.late_name()",
    "late and relative": "import shop\ndef f(): return shop.late_name()",
    "late, in a thread": """
        from concurrent.futures import ThreadPoolExecutor
        def name():
            import helpers
            return helpers.NAME
        def f():
            with ThreadPoolExecutor() as pool:
                return pool.submit(name).result()
    """,
    "importlib after import": """
        import importlib, importlib.util
        def f():
            import helpers
            assert importlib.import_module("helpers") is helpers
            assert importlib.util.find_spec("helpers") is helpers.__spec__
            return helpers.NAME
    """,
    "importlib alone": "import importlib\ndef f(): return importlib.import_module('shop.stock').NAME",
    "pickle": """
        import pickle, helpers
        class Own:
            def name(self): return helpers.NAME
        def f():
            own, method, point, items = pickle.loads(pickle.dumps([Own(), Own().name, helpers.Point(1), iter([1])]))
            assert (type(own), point, list(items)) == (Own, helpers.Point(1), [1])
            return method()
    """,
    "stored pickle": """
        import pickle, helpers
        def f():
            assert pickle.dumps(helpers.Point, 0).startswith(b"chelpers\\nPoint\\n")
            return pickle.loads(b"chelpers\\nname\\n.")()
    """,
    "type hints": """
        import dataclasses, typing
        def f():
            import helpers
            assert typing.get_type_hints(helpers.Point) == {"x": int, "next": helpers.Point | None}
            assert dataclasses.asdict(helpers.Order(point={"x": "1"}).point) == {"x": 1, "next": None}
            return helpers.NAME
    """,
}


@pytest.mark.parametrize("code", IMPORTS.values(), ids=IMPORTS)
def test_interleaved_workflows_each_get_their_own_siblings(write_workflow, code):
    write_workflow("a", code)
    write_workflow("b", code)
    assert [output(name) for name in "abab"] == ["a", "b", "a", "b"]


@pytest.mark.parametrize("case", ["late", "late, in a sibling", "late and relative", "late, in a thread", "pickle"])
def test_two_folders_in_one_workflow_each_get_their_own_siblings(write_workflow, tmp_path, case):
    write_workflow("a", IMPORTS[case])
    write_workflow("b", IMPORTS[case])
    tools = {name: {"python": f"./{name}/tools.py:f", "risk": "read"} for name in "ab"}
    nodes = {"a": {"tool": "a"}, "b": {"tool": "b", "args": "{{ {} if a else {} }}"}}
    (tmp_path / "both.yaml").write_text(json.dumps({"tools": tools, "nodes": nodes, "output": "{{ a }}{{ b }}"}))
    assert output("both.yaml") == "ab"


def test_workflows_in_parallel_each_get_their_own_siblings(write_workflow):
    code = """
        import time
        def f():
            names = set()
            for _ in range(20):
                import helpers
                names |= {helpers.NAME, helpers.late_name()}
                time.sleep(0.002)
            return "".join(names)
    """
    write_workflow("a", code)
    write_workflow("b", code)
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(output, "abab")) == ["a", "b", "a", "b"]


def test_a_sibling_keeps_its_state_while_another_workflow_runs(write_workflow):
    for name in "ab":
        write_workflow(name, "def f():\n    import helpers\n    return next(helpers.CALLS)")
    assert [output(name) for name in "aabab"] == [0, 1, 0, 2, 1]


def test_the_standard_library_and_installed_packages_win_over_siblings(write_workflow):
    code = "import email.utils, colorsys\ndef f():\n    import yarl\n    return [colorsys.ONE_THIRD, yarl.URL.__name__]"
    broken = "raise RuntimeError('the sibling was imported')"
    write_workflow("a", code, email=broken, colorsys=broken, yarl=broken)
    assert output("a") == [1 / 3, "URL"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing_runs_a_function_of_a_sibling(write_workflow, method):
    code = f"""
        import multiprocessing, work
        def f():
            with multiprocessing.get_context({method!r}).Pool(1) as pool:
                return pool.map(work.double, [1, 2])
    """
    write_workflow("a", code, work="def double(n): return 2 * n")
    assert output("a") == [2, 4]


def test_a_tool_can_be_named_by_its_module(write_workflow, tmp_path):
    for name in "ab":
        write_workflow(name, "")
        (tmp_path / name / "workflow.yaml").write_text(json.dumps(WORKFLOW).replace("./tools.py:f", "shop:late_name"))
    assert [output(name) for name in "abab"] == ["a", "b", "a", "b"]


def test_an_edited_tool_file_is_reloaded(write_workflow):
    code = "import itertools\nCALLS = itertools.count({})\ndef f(): return next(CALLS)"
    write_workflow("a", code.format(1))
    assert [output("a"), output("a")] == [1, 2]
    write_workflow("a", code.format(7))
    assert output("a") == 7


def test_an_application_shares_a_sibling_with_the_tool(write_workflow):
    for name in "ab":
        write_workflow(name, "import helpers\ndef f(): return [helpers.late_name(), next(helpers.CALLS)]")
    run_application("""
        import os, sys, runner
        sys.path.insert(0, os.path.abspath("a"))
        import helpers
        next(helpers.CALLS)
        assert [runner.run(name).output for name in "aba"] == [["a", 1], ["b", 0], ["a", 2]]
        assert next(helpers.CALLS) == 3
    """)


def test_a_tool_sees_later_changes_to_builtins(write_workflow, monkeypatch):
    write_workflow("a", "import ask\ndef f(): return [ask.ask(), added]", ask="def ask(): return input()")
    for answer in ("yes", "no"):
        monkeypatch.setattr(builtins, "input", lambda answer=answer: answer)
        monkeypatch.setattr(builtins, "added", answer, raising=False)
        assert output("a") == [answer, answer]


def test_the_import_function_of_the_process_is_untouched(write_workflow):
    for name in "ab":
        write_workflow(name, IMPORTS["late"])
    run_application("""
        import builtins
        original = builtins.__import__
        import runner
        assert [runner.run(name).output for name in "aba"] == ["a", "b", "a"]
        assert builtins.__import__ is original
    """)
