import pytest

CYCLE = "def f():\n    root = {}\n    root['children'] = [{'parent': root} for _ in range(3)]\n    return root"
DOUBLING = "def f():\n    x = [1]\n    for _ in range(45):\n        x = [x, x]\n    return x"
ENDLESS = "def f():\n    while True:\n        yield 'x' * 9999"


def run(project, code, risk="read"):
    project.write("mine.py", code)
    tool = {"python": "./mine.py:f", "risk": risk}
    return project.run({"tools": {"f": tool}, "nodes": {"a": {"tool": "f"}}}, approve="write")


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (CYCLE, "contains itself"),
        (DOUBLING, "20 MB"),
        (ENDLESS, "20 MB"),
        (f"async {ENDLESS}", "20 MB"),
        ("def f(): return 'x' * 21_000_000", "20 MB"),
        ("def f(): return range(10**30)", "20 MB"),
        ("import itertools\ndef f(): return itertools.repeat('x' * 9999)", "20 MB"),
        ("def f(): return 10**5000", "too large"),
    ],
)
def test_result_is_refused(project, code, words):
    result = run(project, code)
    assert result.status == "failed"
    assert words in result.error


def test_large_result_with_a_shared_part_passes(project):
    assert run(project, "def f(): return [['x' * 5_000_000]] * 2").output == [["x" * 5_000_000]] * 2


def test_finished_write_does_not_fail_on_its_result(project):
    result = run(project, CYCLE, "write")
    assert (result.status, result.output) == ("done", None)


def test_write_that_is_stopped_midway_is_in_doubt(project):
    assert run(project, ENDLESS, "write").status == "paused"
