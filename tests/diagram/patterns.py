"""The diagrams of the bundled patterns. `python -m tests.diagram.patterns` writes them again."""

from runner.diagram.svg import render_svg
from runner.language.loader import load
from runner.runtime.patterns import LIBRARY, patterns
from tests.project import ROOT

FOLDER = ROOT / "docs" / "pictures" / "patterns"


def render_diagrams():
    return {f"{name}.svg": render_svg(load(LIBRARY / name).workflow) for name in patterns()}


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    for old in FOLDER.glob("*.svg"):
        old.unlink()
    for name, diagram in render_diagrams().items():
        (FOLDER / name).write_text(diagram, encoding="utf-8")
