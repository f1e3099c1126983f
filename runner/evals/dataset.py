"""Read a suite's rows, and split each into the workflow's inputs and the columns that only scorers see."""

import random
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from runner.batch.rows import ReadOptions, Rows, snapshot_file
from runner.errors import InvalidError
from runner.evals.suite import Suite
from runner.json_data import Json, to_json
from runner.language.validation import Schema
from runner.language.workflow import Workflow
from runner.tools.python_loader import load_function

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_SAMPLE_SEED = 0


@dataclass(frozen=True)
class DataRow:
    inputs: dict[str, Json]
    hidden: dict[str, Json]
    """The columns for scorers. A table's cells are text, and JSON values keep their types."""


@dataclass(frozen=True)
class DataFile:
    suite: Suite
    path: Path
    """The temporary file that is read."""
    origin: Path
    """The user's file, which messages name."""

    def read_rows(self, workflow: Workflow, fixed_inputs: Mapping[str, Json]) -> list[DataRow]:
        self._check_hidden_names(workflow)
        data = self.suite.data
        hidden_names = self.suite.hidden
        schema = self._build_row_schema(workflow, fixed_inputs)
        read_options = ReadOptions(data.encoding, data.delimiter, data.sheet, data.header_row)
        rows = []
        for row in Rows(self.path, schema, read_options, self.origin):
            inputs = {name: value for name, value in row.values.items() if name not in hidden_names}
            hidden = {name: row.values[name] for name in hidden_names}
            rows.append(DataRow(inputs, hidden))
        return rows

    def _check_hidden_names(self, workflow: Workflow) -> None:
        """Reject an input that is named like a hidden column. That is the only way a column can reach a workflow."""
        hidden_names = {_normalize_name(name): name for name in self.suite.hidden}
        for input_name in workflow.inputs.fields:
            column = hidden_names.get(_normalize_name(input_name))
            if column is not None:
                raise InvalidError(
                    f"{self.suite.locate('hidden')}: the column `{column}` is for scorers, but "
                    f"{workflow.path.name} has an input `{input_name}`; rename one of them"
                )

    def _build_row_schema(self, workflow: Workflow, fixed_inputs: Mapping[str, Json]) -> Schema:
        """Return the schema of the inputs that a row must provide, plus the hidden columns."""
        inputs = workflow.inputs.without(fixed_inputs)
        is_json = self.path.suffix.lower() in _JSON_SUFFIXES
        hidden_type = {} if is_json else {"type": "string"}
        properties = {**inputs.fields, **dict.fromkeys(self.suite.hidden, hidden_type)}
        required = inputs.json["required"] + self.suite.hidden
        return Schema({**inputs.json, "properties": properties, "required": required})


def _normalize_name(name: str) -> str:
    """Ignore case and punctuation. This must be at least as loose as the matching of headers."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return "".join(character for character in folded if character.isalnum())


@contextmanager
def open_data_file(suite: Suite, folder: Path) -> Iterator[DataFile]:
    """Copy the suite's data file, or write the rows that its Python function returns, to a temporary file."""
    function = suite.data.python
    if function is None:
        origin = folder / str(suite.data.file)
        with snapshot_file(origin) as copy:
            yield DataFile(suite, copy, origin)
        return

    with TemporaryDirectory() as temporary_folder:
        path = Path(temporary_folder) / "rows.jsonl"
        try:
            generate_rows = load_function(function, folder)
            lines = [to_json(row) + "\n" for row in generate_rows()]
            path.write_text("".join(lines), "utf-8")
        except (Exception, SystemExit) as error:
            location = suite.data.locate("python")
            raise InvalidError(f"{location}: cannot load the rows: {type(error).__name__}: {error}") from error
        yield DataFile(suite, path, folder / Path(function).name)


def sample_indexes(row_count: int, size: int | None) -> list[int]:
    """Return the indexes of the rows to use. A larger sample contains every smaller one."""
    indexes = list(range(row_count))
    random.Random(_SAMPLE_SEED).shuffle(indexes)
    return sorted(indexes[:size])
