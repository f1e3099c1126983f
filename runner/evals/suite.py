"""A suite file: a data set, variants of a workflow, and scorers."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from runner.errors import format_names, suggest
from runner.language.builtins import SandboxSettings
from runner.language.diagnostics import Diagnostic
from runner.language.fields import Arguments, Data, Expression, Label, Names, Seconds, Text
from runner.language.settings import Budget, Positive
from runner.language.spec import ParseContext, Spec

SCORERS_SEE = ("output", "inputs", "row")


class DataSet(Spec):
    """Where the rows come from, or just a file's path."""

    short = "file"

    file: str | None = None
    """A CSV, TSV, JSON Lines, JSON or xlsx file."""
    python: str | None = None
    """`./FILE.py:FUNCTION`, which gives the rows as mappings."""
    encoding: str | None = None
    """As `--encoding` of `runner batch`."""
    delimiter: str | None = None
    """As `--delimiter`."""
    sheet: Label | None = None
    """As `--sheet`."""
    header_row: Positive | None = None
    """As `--header-row`."""

    def check_itself(self, reading: ParseContext) -> Iterator[Diagnostic]:
        if self.has("file") == self.has("python"):
            yield Diagnostic(self.at(), "`data` has either `file` or `python`")


class Variant(Spec):
    """One way to do the job. With no keys, it is the suite's workflow as it stands."""

    workflow: str | None = None
    """Another file than the suite's."""
    model: str | None = None
    """The model of every alias."""
    inputs: dict[str, Any] = Field(default_factory=dict)
    """Inputs that are the same for every row."""


class Tests(SandboxSettings):
    """Unit tests, run in the sandbox. The score is 1 where all pass."""

    code: Text
    """The code under test."""
    tests: Data
    """One test or a list of them."""


class Scorer(Spec):
    """Gives a boolean, or a number from 0 to 1. A text alone is an `expression`."""

    short = "expression"

    expression: Expression | None = None
    """Over `output`, `inputs` and `row`."""
    python: str | None = None
    """`./FILE.py:FUNCTION`, called with those of `output`, `inputs` and `row` that it names."""
    timeout: Seconds = 60.0
    """How long one call of that function may take."""
    tests: Tests | None = None
    """Unit tests, run in the sandbox."""
    judge: str | None = None
    """A workflow whose output is the score, or has it as `score`."""
    with_: Arguments | None = Field(None, alias="with")
    """The judge's inputs."""
    model: str | None = None
    """The judge's model."""

    def check_itself(self, reading: ParseContext) -> Iterator[Diagnostic]:
        kinds = ("expression", "python", "tests", "judge")
        if sum(map(self.has, kinds)) != 1 and not self.faulty:
            yield Diagnostic(self.at(), f"a scorer has exactly one of {format_names(kinds)}")
        for key, kind in {"with": "judge", "model": "judge", "timeout": "python"}.items():
            if self.has(key) and not self.has(kind):
                yield Diagnostic(self.at(key, key=True), f"`{key}` belongs to a `{kind}` scorer; delete it")


class Suite(Spec):
    """Compares variants of a workflow on a data set."""

    name: Label | None = None
    """The report's title."""
    workflow: str = "workflow.yaml"
    """The file under test, unless a variant names another."""
    data: DataSet
    """The rows, such as `data: ./questions.csv`. Columns go to the inputs of the same name."""
    hidden: Names = Field(default_factory=list)
    """The columns for scorers, which they read as `row.NAME`. No variant can get them."""
    variants: Annotated[dict[str, Variant], Field(min_length=1)] | None = None
    """By name. The first is the baseline."""
    scorers: Annotated[dict[str, Scorer], Field(min_length=1)]
    """The scorers by name, such as `right: output == row.answer`."""
    repeats: Positive = 1
    """How often each variant runs on each row."""
    budget: Budget | None = None
    """Ceilings on all runs together, those of judges included."""

    def check_itself(self, reading: ParseContext) -> Iterator[Diagnostic]:
        for template in (template for scorer in self.scorers.values() for template in scorer.templates()):
            for name in template.free_names - set(SCORERS_SEE):
                yield Diagnostic(template.place_of(name, 1), f"unknown name `{name}`; {suggest(name, SCORERS_SEE)}")
            for first, *fields in template.chains:
                if first == "row" and fields and (column := str(fields[0])) not in self.hidden:
                    mend = f"list it under `hidden`, or read `inputs.{column}` if the workflow is meant to get it"
                    yield Diagnostic(
                        template.place_of(column, 1), f"`row` has only the hidden columns; for `{column}`, {mend}"
                    )
