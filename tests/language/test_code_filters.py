import pytest

from runner.errors import NodeError
from runner.language.diagnostics import Source, SourceLocation
from runner.language.templates import Template

LOCATION = SourceLocation(Source("flow.yaml", ""))
DOCUMENTED = 'def f():\n    """Use:\n\n    ```\n    f()\n    ```\n    """\n    return 1'
PROMPT = 'PROMPT = """\n```\n{}\n```\n"""'
NESTED = "# Title\n```sh\nls\n```\nDone."
BLOCKS = "```sh\npip\n```\n```py\none\n```\nThen:\n```Python\ntwo\n```\n```\noutput\n```"
DOUBLE = "def double(n):\n    return 2 * n"


def evaluate(expression, reply):
    return Template(expression, LOCATION, expression=True).value({"reply": reply})


def fence(*sources):
    return "\nNext:\n".join(f"```python\n{source}\n```" for source in sources)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("\nno fence\n", "no fence"),
        (fence("a", "b"), "a"),
        (fence(DOCUMENTED, "b"), DOCUMENTED),
        (fence(PROMPT, "b"), PROMPT),
        (DOCUMENTED, DOCUMENTED),
        (f"```python\n{DOCUMENTED}", DOCUMENTED),
        (f"```python\n{PROMPT}", PROMPT),
        (fence('a = \'"""\'', '"""b"""'), 'a = \'"""\''),
        (fence('"""never closed', '"""b"""'), '"""never closed'),
        (f"````\n{NESTED}\n````", NESTED),
        (f"```markdown\n{NESTED}\n```", NESTED),
        ("~~~python\na\n```\n~~~", "a\n```"),
        ("Title\n~~~~~\n```\na\n```", "a"),
        ("A title\n~~~~~~~\nA title\n~~~~~~~\n```\na\n```", "a"),
        ("1. Write:\n   ```python\n   if a:\n       b\n   ```\n2. Run.", "if a:\n    b"),
        ("- ```python\n  a\n  ```", "a"),
        ("  ```\nif a:\n    b\n  ```", "if a:\n    b"),
        ("```\n    return 1\n```", "    return 1"),
        ("Here:\r\n```python\r\na\r\nb\r\n```\r\n", "a\nb"),
        ("Here: ```python\na\n```\nDone.", "a"),
        ("```python\na```", "a"),
        ("```python\na\n    ```\nDone.", "a"),
        ("````python\na\n```\nDone.", "a"),
        ("```python\na\n``` That is all.", "a"),
        ("```python\na\n```python\nb\n```", "a"),
        ('"""\n```python\na\n```\n"""', "a"),
    ],
)
def test_code_takes_the_first_block(reply, expected):
    assert evaluate("reply | code", reply) == expected


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("code(1)", "one"),
        ("code(-1)", "output"),
        ("code(language='python')", "one"),
        ("code(-1, 'py')", "two"),
        ("code(language='sql')", "output"),
        ("code(4) | default('none')", "none"),
    ],
)
def test_code_chooses_a_block(call, expected):
    assert evaluate(f"reply | {call}", BLOCKS) == expected


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("reply | code(2, 'python')", r"no python block at position 2 \(it has 2\)"),
        ("reply | code('last')", "takes a position and a language"),
        ("[1] | code", r"takes text, not \[1\]"),
    ],
)
def test_code_explains_a_bad_choice(expression, message):
    with pytest.raises(NodeError, match=message):
        evaluate(expression, BLOCKS)


@pytest.mark.parametrize(
    "reply",
    [
        DOUBLE,
        fence("def double(n):", DOUBLE),
        fence('def double(n):\n    """Double it."""', DOUBLE, "def double(n):\n    pass"),
        fence("def double(:", DOUBLE),
        fence(DOUBLE, "from mine import double\nn = double(None)", ">>> double(1)\n2"),
        fence(f"{DOUBLE}\n\n# Tests\nassert double(1) == 3\nfor n in [1]:\n    print(double(n))"),
        fence(f"{DOUBLE}\nif __name__ == '__main__':\n    double()"),
        fence(DOUBLE, "import pytest\ndef test_double():\n    assert double(1) == 3\ntest_double()"),
        f"```sh\nls\n```\n{fence(DOUBLE)}",
    ],
)
def test_python_definitions_leaves_out_what_surrounds_the_function(reply):
    assert evaluate("reply | python_definitions", reply) == DOUBLE


@pytest.mark.parametrize(
    "sources",
    [
        ["import sys\nsys.setrecursionlimit(5000)\n\n# Cached.\n@cache\ndef f():\n    assert g()\n    print(1)"],
        ["def f(n):\n    return TABLE[n]\nSIZE = 3\nTABLE = {}\nfor n in range(SIZE):\n    TABLE[n] = n"],
        ["import math", DOUBLE, "def f():\n    return double(math.pi)"],
        ["f = lambda: 1"],
    ],
)
def test_python_definitions_keeps_what_the_functions_need(sources):
    assert evaluate("reply | python_definitions", fence(*sources)) == "\n".join(sources)


def test_python_definitions_does_not_hide_a_syntax_error():
    broken = "def f(n):\n    return (n"
    assert evaluate("reply | python_definitions", fence("def f(n): ...", DOUBLE, broken, "f(1)")) == broken
