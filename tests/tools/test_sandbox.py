"""run_python and run_tests, in both sandboxes."""

import asyncio
import os
import shutil
import socket

import jsonschema_rs
import pytest

from runner.errors import InvalidError
from runner.language.builtins import BUILTINS
from runner.tools.sandbox import selection
from runner.tools.subprocesses import Launcher
from tests.tools.kinds import opened

ADD = "def add(a, b):\n    return a + b\n"


class Sandbox:
    def __init__(self, folder, name):
        self.folder, self.name = folder, name
        self.notices = []

    def call(self, builtin, args, timeout=60, **limits):
        async def once():
            tool = {"builtin": builtin, "timeout": timeout, "with": {"sandbox": self.name, **limits}}
            async with opened(self.folder, tool) as it:
                self.notices = it.notices
                return await asyncio.wait_for(it(**args), timeout)

        result = asyncio.run(once())
        jsonschema_rs.validate(BUILTINS[builtin].result_schema, result)
        return result

    def run(self, code, **limits):
        return self.call("run_python", {"code": code}, **limits)

    def test(self, code, *tests, **limits):
        return self.call("run_tests", {"code": code, "tests": list(tests)}, **limits)

    def errors(self, code, *tests, **limits):
        return [result["error"] for result in self.test(code, *tests, **limits)["results"]]


def sandbox_named(name, folder):
    if name == "bubblewrap" and not shutil.which("bwrap") and not os.environ.get("CI"):
        pytest.skip("bubblewrap is not installed")
    return Sandbox(folder, name)


@pytest.fixture(params=["bubblewrap", "portable"])
def box(request, tmp_path):
    return sandbox_named(request.param, tmp_path)


@pytest.fixture
def bwrap(tmp_path):
    return sandbox_named("bubblewrap", tmp_path)


def test_output_is_what_was_printed_and_the_last_value(box):
    code = "```python\nimport sys\nprint('안녕')\nprint('oh', file=sys.stderr)\nx = '가'; x * 2  # last\n```"
    assert box.run(code) == {"ok": True, "output": "안녕\noh\n'가가'\n", "error": None}


def test_a_fence_inside_valid_code_stays(box):
    assert box.run('print("""\n```\nx\n```""")')["output"] == "\n```\nx\n```\n"


def test_an_error_names_its_line(box):
    assert box.run("def f():\n    raise ValueError('no')\nprint(1)\nf()") == {
        "ok": False,
        "output": "1\n",
        "error": "ValueError: no (line 2 of the code)",
    }
    assert box.run("x = 1\ny = (")["error"] == "SyntaxError: '(' was never closed (line 2 of the code)"
    assert box.run("-" * 100_000 + "1")["error"] == "SyntaxError: the code is nested too deeply"


def test_time_memory_and_output_are_limited(box):
    assert box.run("print('so far')\nwhile True: pass", seconds=0.4) == {
        "ok": False,
        "output": "so far\n",
        "error": "out of time: stopped after 0.4s",
    }
    out_of_memory = box.run("x = 'a' * 100_000_000", memory_mb=64)
    assert out_of_memory["error"] == "MemoryError: out of memory, the limit is 64 MB (line 1 of the code)"
    too_much_output = box.run("while True: print('a' * 999)")
    assert (too_much_output["error"], len(too_much_output["output"])) == (
        "too much output: more than 50,000 bytes",
        50_000,
    )


def test_files_are_out_of_reach(box, tmp_path):
    (secret := tmp_path / "secret.txt").write_text("hunter2")
    for code in (f"open({str(secret)!r}).read()", f"open({str(secret)!r}, 'w').write('x')"):
        result = box.run(code)
        assert result["error"].startswith(("FileNotFoundError", "PermissionError")) and not result["output"]
    assert secret.read_text() == "hunter2"


def test_the_environment_is_out_of_reach(box, monkeypatch):
    monkeypatch.setenv("SANDBOX_SECRET", "hunter2")
    result = box.run("import os\nprint('ran')\nos.getenv('SANDBOX_SECRET')")
    assert result["output"] == "ran\n"


def test_the_network_is_out_of_reach(box):
    with socket.create_server(("127.0.0.1", 0)) as server:
        result = box.run(f"import socket\nsocket.create_connection({server.getsockname()}, 1)")
        assert result["error"].startswith(("PermissionError", "ModuleNotFoundError"))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_the_standard_library_is_there_and_no_package(bwrap):
    code = "import asyncio, decimal, hashlib, zlib\nprint(asyncio.run(asyncio.sleep(0, 5)))\nimport pytest"
    assert bwrap.run(code) == {
        "ok": False,
        "output": "5\n",
        "error": "ModuleNotFoundError: No module named 'pytest' (line 3 of the code)",
    }


def test_there_is_one_process_and_little_scratch_space(bwrap):
    assert bwrap.run("import os\nos.fork()")["error"].startswith("PermissionError")
    assert "can't start new thread" in bwrap.run("import threading\nthreading.Thread().start()")["error"]
    assert bwrap.run("open('a', 'w').write('hi')\nopen('a').read()")["output"] == "'hi'\n"
    assert "No space left" in bwrap.run("open('a', 'wb').write(bytes(40 * 2**20))")["error"]
    assert "Read-only" in bwrap.run("open('/a', 'w')")["error"]


def test_only_a_clean_exit_is_ok(bwrap):
    assert bwrap.run("print(1)\nexit(0)") == {"ok": True, "output": "1\n", "error": None}
    assert bwrap.run("import sys\nsys.exit(3)")["error"] == "SystemExit: 3 (line 2 of the code)"
    assert bwrap.run("import os\nos._exit(4)")["error"].endswith("before its end (exit code 4)")


def test_a_failed_test_gives_expected_and_actual(box):
    good, bad = "assert add(1, 2) == 3", "x = '가'\nassert (add(x, 'b')) == 'c', 'why'"
    assert box.test(ADD, good, bad) == {
        "passed": False,
        "passes": 1,
        "failures": 1,
        "results": [
            {"test": good, "passed": True, "expected": None, "actual": None, "error": None},
            {
                "test": bad,
                "passed": False,
                "expected": "'c'",
                "actual": "'가b'",
                "error": "AssertionError: why (line 2 of the test)",
            },
        ],
    }


def test_every_form_of_test_can_fail(box):
    forms = {
        "add(1, 2) == 4": ("4", "3"),
        "```py\nassert[4]==[add(1, 2)]\n```": ("[4]", "[3]"),
        "assert 0 < add(1, 2) <= 2": ("<= 2", "3"),
        "assert 'z' in add('a', 'b')": ("containing 'z'", "'ab'"),
        "assert not add(1, 2)": ("a false value", "3"),
        "def test_it():\n    assert add(0, 0)": ("a true value", "0"),
        "def check(candidate):\n    assert candidate(1, 1) != 2\ncheck(add)": ("not 2", "2"),
        "left = [1, 2]\nassert left.pop() == left.pop()": ("1", "2"),
    }
    results = box.test(ADD, *forms)["results"]
    assert {result["test"]: (result["expected"], result["actual"]) for result in results} == forms
    assert not any(result["passed"] for result in results)


def test_checks_without_a_running_assert_count(box):
    result = box.test(
        ADD + "if __name__ == '__main__':\n    raise ValueError('a demo')",
        "try:\n    add(1, 'a')\n    assert False\nexcept TypeError:\n    pass",
        "if add(1, 1) != 2:\n    raise ValueError('wrong')",
        "def test_it():\n    add(1, 1) == 2\nif __name__ == '__main__':\n    test_it()",
    )
    assert (result["passed"], result["passes"]) == (True, 3)


def test_a_test_that_checks_nothing_does_not_pass(box):
    without_checks = ["add(1, 2)", "def check(f):\n    assert f(1, 2) == 3", "assert (add(1, 2) == 4, 'why')"]
    without_checks += ["try:\n    add(1, 2)\n    assert False\nexcept Exception:\n    pass"]
    assert box.errors(ADD, *without_checks) == ["the test checked nothing; it must run an `assert` that can fail"] * 4


def test_one_test_does_not_affect_another(box):
    code = "kept = []\ndef fail():\n    raise ValueError('k')"
    assert box.errors(code, "kept.append(1)\nwhile True: pass", "fail()", "(", "assert kept == []", seconds=0.4) == [
        "out of time: stopped after 0.4s",
        "ValueError: k (line 3 of the code, from line 1 of the test)",
        "SyntaxError: '(' was never closed (line 1 of the test)",
        None,
    ]


def test_hanging_tests_end_within_the_timeout(bwrap):
    *hung, last = bwrap.errors(ADD, "while True: pass", "import time; time.sleep(9)", "add(1, 1) == 2", timeout=2)
    assert all(error.endswith("all that the tool's `timeout` left") for error in hung)
    assert last is None


@pytest.mark.parametrize(
    "trick",
    ["sys.exit(0)", "os._exit(0)", """print('{"exception": null, "value": {"checks": 1, "failed": null}}')"""],
)
def test_code_cannot_pass_by_exiting_or_printing(box, trick):
    code = f"import os, sys\ndef f():\n    {trick}"
    assert box.test(code, "assert len([]) == 0\nassert f() == 1")["passes"] == 0


def test_a_cancelled_call_ends_its_process(box, monkeypatch):
    children, start = [], Launcher.start

    def watched(*args, **more):
        children.append(start(*args, **more))
        return children[-1]

    async def cancel():
        async with opened(box.folder, {"builtin": "run_python", "with": {"sandbox": box.name}}) as it:
            monkeypatch.setattr(Launcher, "start", watched)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(it(code="while True: pass"), 0.2)
            assert [child.exit_code for child in children] == [-9]

    asyncio.run(cancel())


@pytest.fixture
def broken_bubblewrap(tmp_path, monkeypatch):
    (program := tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: not allowed' >&2\nexit 1\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))


def test_without_bubblewrap_the_portable_sandbox_is_announced(tmp_path, broken_bubblewrap):
    box = Sandbox(tmp_path, "auto")
    assert "in the portable sandbox" in box.run("import socket")["error"]
    [notice] = box.notices
    assert "subset of Python" in notice


def test_a_sandbox_that_cannot_work_is_rejected(tmp_path, broken_bubblewrap, monkeypatch):
    with pytest.raises(InvalidError, match=r"bubblewrap cannot work here.*set `sandbox: portable`"):
        Sandbox(tmp_path, "bubblewrap").run("1")
    monkeypatch.setattr(selection, "find_spec", lambda name: None)
    with pytest.raises(InvalidError, match="`pydantic-monty` is not installed"):
        Sandbox(tmp_path, "auto").run("1")


PASSING = "def test_zero():\n    assert add(1, 0) == 1\n"


def test_a_class_of_tests_is_run(box):
    test = PASSING + "class TestAdd:\n    def setup_method(self):\n        self.n = 2\n"
    test += "    def test_it(self):\n        assert add(1, self.n) == "
    good, bad = box.test(ADD, test + "3", test + "4")["results"]
    assert (good["error"], bad["passed"], bad["actual"]) == (None, False, "3")


@pytest.mark.parametrize(
    "test",
    [
        "class A(unittest.TestCase):\n  def setUp(self): self.n = N\n  def test(self): self.assertEqual(self.n, 3)",
        "class A(unittest.TestCase):\n  def test(self): self.assertEqual(N, 3)\nunittest.main(exit=False)",
        "class A(unittest.TestCase):\n  def test(self):\n    with self.subTest(): assert N == 3\nunittest.main()",
        "class Base:\n  async def test(self): assert self.n == 3\nclass TestA(Base):\n  n = N",
        "class TestA:\n  class TestB:\n    def setup_class(cls): cls.n = N\n    def test(self): assert self.n == 3",
    ],
)
def test_unittest_and_inherited_tests_are_run(bwrap, test):
    good, bad = bwrap.errors(ADD, *(f"import unittest\n{PASSING}{test.replace('N', n)}" for n in "34"))
    assert (good, bad.partition(" ")[0].rstrip(":")) == (None, "AssertionError")


def test_a_test_function_that_did_not_run_does_not_pass(box):
    lost = "def test_lost():\n    assert add(1, 2) == 4\n"
    tests = [lost + "kept = [test_lost]", lost + lost.replace("4", "3"), "if True:\n  " + lost]
    assert all(
        error.startswith("no check ran in `test_lost`") for error in box.errors(ADD, *(PASSING + t for t in tests))
    )
