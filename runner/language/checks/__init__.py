"""The static checks that `runner validate` applies to a parsed workflow. No user code runs here."""

from collections.abc import Iterator

from runner.language.checks.names import check_names
from runner.language.checks.references import check_references
from runner.language.checks.safety import check_run
from runner.language.checks.static_types import StaticType
from runner.language.diagnostics import Diagnostic
from runner.language.workflow import Workflow

__all__ = ["StaticType", "check_file", "check_run"]


def check_file(workflow: Workflow, outputs: dict[int, StaticType]) -> Iterator[Diagnostic]:
    """Yield the errors and warnings of one file.

    `outputs` holds the output type of each workflow checked so far, keyed by `id()`. This one's is added to it.
    """
    yield from check_names(workflow)
    yield from check_references(workflow, outputs)
