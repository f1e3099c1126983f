"""The format of a suite file: a dataset, variants of a workflow, and scorers."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from runner.errors import format_names, suggest
from runner.language.builtins import SandboxSettings
from runner.language.diagnostics import Diagnostic
from runner.language.fields import Arguments, Data, Expression, Label, Names, Seconds, Text
from runner.language.settings import Budget, PositiveInt
from runner.language.spec import ParseContext, Spec
from runner.language.templates import Template

SCORER_VARIABLES = ("output", "inputs", "row")
_SCORER_KINDS = ("expression", "python", "tests", "judge")
_SCORER_KIND_BY_KEY = {"with": "judge", "model": "judge", "timeout": "python"}
"""The keys that only one kind of scorer accepts."""


class DataSet(Spec):
    """Where the rows come from. A string is short for `file`."""

    short = "file"

    file: str | None = None
    """A CSV, TSV, JSON Lines, JSON or xlsx file."""
    python: str | None = None
    """`./FILE.py:FUNCTION`, which returns the rows as mappings."""
    encoding: str | None = None
    """The same as `--encoding` of `runner batch`."""
    delimiter: str | None = None
    """The same as `--delimiter` of `runner batch`."""
    sheet: Label | None = None
    """The same as `--sheet` of `runner batch`."""
    header_row: PositiveInt | None = None
    """The same as `--header-row` of `runner batch`."""

    def check_rules(self, context: ParseContext) -> Iterator[Diagnostic]:
        if self.has("file") == self.has("python"):
            yield Diagnostic(self.locate(), "`data` must have exactly one of `file` and `python`")


class Variant(Spec):
    """One version to compare. With no keys, it is the suite's workflow unchanged."""

    workflow: str | None = None
    """A workflow file to use instead of the suite's."""
    model: str | None = None
    """The model for every alias."""
    inputs: dict[str, Any] = Field(default_factory=dict)
    """Inputs that are the same for every row."""


class Tests(SandboxSettings):
    """Unit tests, run in the sandbox. The score is 1 if all of them pass."""

    code: Text
    """The code under test."""
    tests: Data
    """One test or a list of them."""


class Scorer(Spec):
    """Returns a boolean, or a number from 0 to 1. A string is short for `expression`."""

    short = "expression"

    expression: Expression | None = None
    """An expression that can read `output`, `inputs` and `row`."""
    python: str | None = None
    """`./FILE.py:FUNCTION`. Its parameters can be any of `output`, `inputs` and `row`."""
    timeout: Seconds = 60.0
    """How long one call of the `python` function may take."""
    tests: Tests | None = None
    """Unit tests, run in the sandbox."""
    judge: str | None = None
    """A workflow whose output is the score, or has a `score` field."""
    with_: Arguments | None = Field(None, alias="with")
    """The judge's inputs."""
    model: str | None = None
    """The judge's model."""

    def check_rules(self, context: ParseContext) -> Iterator[Diagnostic]:
        kinds = [kind for kind in _SCORER_KINDS if self.has(kind)]
        if len(kinds) != 1 and not self.has_errors:
            yield Diagnostic(self.locate(), f"a scorer must have exactly one of {format_names(_SCORER_KINDS)}")
        for key, kind in _SCORER_KIND_BY_KEY.items():
            if self.has(key) and not self.has(kind):
                yield Diagnostic(self.locate(key, key=True), f"`{key}` applies only to a `{kind}` scorer; delete it")


class Suite(Spec):
    """Compares variants of a workflow on a dataset."""

    name: Label | None = None
    """The report's title."""
    workflow: str = "workflow.yaml"
    """The file under test, unless a variant names another."""
    data: DataSet
    """The rows, such as `data: ./questions.csv`. Each column is passed to the input of the same name."""
    hidden: Names = Field(default_factory=list)
    """The columns for scorers, which read them as `row.NAME`. No variant can read them."""
    variants: Annotated[dict[str, Variant], Field(min_length=1)] | None = None
    """The variants by name. The first is the baseline."""
    scorers: Annotated[dict[str, Scorer], Field(min_length=1)]
    """The scorers by name, such as `right: output == row.answer`."""
    repeats: PositiveInt = 1
    """How many times each variant runs on each row."""
    budget: Budget | None = None
    """Limits on all runs together, including those of judges."""

    def check_rules(self, context: ParseContext) -> Iterator[Diagnostic]:
        for scorer in self.scorers.values():
            for template in scorer.templates():
                yield from self._check_scorer_template(template)

    def _check_scorer_template(self, template: Template) -> Iterator[Diagnostic]:
        for name in template.free_names - set(SCORER_VARIABLES):
            yield Diagnostic(template.locate_word(name, 1), f"unknown name `{name}`; {suggest(name, SCORER_VARIABLES)}")
        for variable, *fields in template.chains:
            if variable != "row" or not fields:
                continue
            column = str(fields[0])
            if column not in self.hidden:
                hint = f"list it under `hidden`, or read `inputs.{column}` if the workflow should receive it"
                message = f"`row` has only the hidden columns; for `{column}`, {hint}"
                yield Diagnostic(template.locate_word(column, 1), message)
