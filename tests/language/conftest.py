import textwrap
from pathlib import Path

import pytest

from runner.language.diagnostics import FileError
from runner.language.loader import load


@pytest.fixture
def validate(tmp_path, monkeypatch):
    """Return a function that lists a workflow's errors and warnings, without the warning about budgets."""
    monkeypatch.chdir(tmp_path)
    Path("shop.py").write_text("def pay(to: str, amount: int = 1): ...\n")
    Path("child.yaml").write_text("inputs: {topic: string}\nnodes: {a: {prompt: x, returns: {score: number}}}\n")

    def validate(text):
        Path("flow.yaml").write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode())
        try:
            diagnostics = load("flow.yaml").warnings
        except FileError as error:
            diagnostics = error.diagnostics
        return [diagnostic for diagnostic in diagnostics if "has no budget" not in diagnostic.message]

    return validate
