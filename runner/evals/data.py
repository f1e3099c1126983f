"""A suite's rows, split into what a variant gets and what only scorers see."""

import random
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from runner.batch.rows import Layout, Row, Rows
from runner.data import Json, to_json
from runner.errors import InvalidError
from runner.evals.suite import Suite
from runner.language.values import Schema
from runner.language.workflow import Workflow
from runner.tools.importing import imported


@dataclass(frozen=True)
class DataFile:
    suite: Suite
    path: Path

    def _rows(self, wanted: Schema) -> list[Row]:
        data = self.suite.data
        rows = Rows(self.path, wanted, Layout(data.encoding, data.delimiter, data.sheet, data.header_row))
        rows.check()
        return list(rows)

    def inputs_for(self, workflow: Workflow, fixed: Mapping[str, Json]) -> list[dict[str, Json]]:
        """A column reaches a workflow only as the input of its name, so no input may be named like a hidden one."""
        hidden = {_folded(name): name for name in self.suite.hidden}
        for name in workflow.inputs.fields:
            if _folded(name) in hidden:
                raise InvalidError(
                    f"{self.suite.at('hidden')}: the column `{hidden[_folded(name)]}` is for scorers, but "
                    f"{workflow.path.name} has an input `{name}`; rename one of them"
                )
        return [row.values for row in self._rows(workflow.inputs.without(fixed))]

    def hidden_columns(self) -> list[dict[str, Json]] | None:
        """Cells of a table are text, and JSON keeps its types."""
        kind = {} if self.path.suffix.lower() in (".json", ".jsonl") else {"type": "string"}
        wanted = {"type": "object", "properties": dict.fromkeys(self.suite.hidden, kind), "required": self.suite.hidden}
        return [row.values for row in self._rows(Schema(wanted))] if self.suite.hidden else None


def _folded(name: str) -> str:
    """At least as loose as the matching of headers."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


@contextmanager
def data_file(suite: Suite, folder: Path) -> Iterator[DataFile]:
    if suite.data.python is None:
        yield DataFile(suite, folder / str(suite.data.file))
        return
    with TemporaryDirectory() as scratch:
        path = Path(scratch) / "rows.jsonl"
        try:
            path.write_text("".join(to_json(row) + "\n" for row in imported(suite.data.python, folder)()), "utf-8")
        except Exception as error:
            raise InvalidError(
                f"{suite.data.at('python')}: the rows cannot be had: {type(error).__name__}: {error}"
            ) from None
        yield DataFile(suite, path)


def sample(count: int, size: int | None) -> list[int]:
    """The positions of the rows to use. A larger sample holds every smaller one."""
    order = list(range(count))
    random.Random(0).shuffle(order)
    return sorted(order[:size])
