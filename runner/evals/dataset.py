"""A suite's rows, split into what a variant gets and what only scorers see."""

import random
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from runner.batch.rows import ReadOptions, Rows, steady_copy
from runner.errors import InvalidError
from runner.evals.suite import Suite
from runner.json_data import Json, to_json
from runner.language.validation import Schema
from runner.language.workflow import Workflow
from runner.tools.python_loader import load_function


@dataclass(frozen=True)
class DataFile:
    suite: Suite
    path: Path
    origin: Path

    def rows_for(self, workflow: Workflow, fixed: Mapping[str, Json]) -> list[tuple[Json, Json]]:
        """Each row's inputs, and its hidden columns. Of those, cells of a table are text, and JSON keeps its types.

        A column reaches a workflow only as the input of its name, so no input may be named like a hidden one.
        """
        hidden, data = self.suite.hidden, self.suite.data
        folded = {_folded(name): name for name in hidden}
        for name in workflow.inputs.fields:
            if _folded(name) in folded:
                raise InvalidError(
                    f"{self.suite.at('hidden')}: the column `{folded[_folded(name)]}` is for scorers, but "
                    f"{workflow.path.name} has an input `{name}`; rename one of them"
                )
        own = workflow.inputs.without(fixed)
        kind = {} if self.path.suffix.lower() in (".json", ".jsonl", ".ndjson") else {"type": "string"}
        both = {"properties": {**own.fields, **dict.fromkeys(hidden, kind)}, "required": own.json["required"] + hidden}
        layout = ReadOptions(data.encoding, data.delimiter, data.sheet, data.header_row)
        return [
            ({k: v for k, v in row.values.items() if k not in hidden}, {name: row.values[name] for name in hidden})
            for row in Rows(self.path, Schema({**own.json, **both}), layout, self.origin)
        ]


def _folded(name: str) -> str:
    """At least as loose as the matching of headers."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


@contextmanager
def data_file(suite: Suite, folder: Path) -> Iterator[DataFile]:
    if suite.data.python is None:
        with steady_copy(origin := folder / str(suite.data.file)) as copy:
            yield DataFile(suite, copy, origin)
        return
    with TemporaryDirectory() as scratch:
        path = Path(scratch) / "rows.jsonl"
        try:
            path.write_text("".join(to_json(row) + "\n" for row in load_function(suite.data.python, folder)()), "utf-8")
        except (Exception, SystemExit) as error:
            raise InvalidError(
                f"{suite.data.at('python')}: the rows cannot be had: {type(error).__name__}: {error}"
            ) from None
        yield DataFile(suite, path, folder / Path(suite.data.python).name)


def sample(count: int, size: int | None) -> list[int]:
    """The positions of the rows to use. A larger sample holds every smaller one."""
    order = list(range(count))
    random.Random(0).shuffle(order)
    return sorted(order[:size])
