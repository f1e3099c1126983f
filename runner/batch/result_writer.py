"""The results of a batch as a file: one line for each row, beside the row's own columns."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from runner.batch.rows import InputRow
from runner.batch.spreadsheets import write_csv, write_xlsx
from runner.errors import InvalidError
from runner.json_data import Json, to_json
from runner.runtime.results import Result
from runner.secrets import SECRETS

Lines = Callable[[], Iterator[tuple[InputRow, Result]]]

MAX_FIELDS = 50
"""Outputs with more fields between them are keyed by data, and go into one column as JSON."""

_TABLES = {".csv": write_csv, ".xlsx": write_xlsx}


def check_target(path: Path) -> None:
    """Finds out before anything is spent whether the results can be written."""
    if path.suffix.lower() not in (".jsonl", *_TABLES):
        raise InvalidError(f"cannot write results to `{path}`: the name has to end in .jsonl, .csv or .xlsx")
    with _beside(path) as (target, _):
        if target.exists():
            if not target.is_file():
                raise InvalidError(f"cannot write results to `{path}`: it is not a file; choose another name")
            target.open("r+b").close()


def write_results(path: Path, lines: Lines) -> None:
    """An earlier file stays whole until the new one is. `lines` may be called twice."""
    check_target(path)
    with _beside(path) as (target, draft):
        if target.exists():
            shutil.copymode(target, draft)
        if write := _TABLES.get(path.suffix.lower()):
            write(draft, map(SECRETS.redact, _table(lines)))
        else:
            _write_jsonl(draft, lines)
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(target)


@contextmanager
def _beside(path: Path) -> Iterator[tuple[Path, Path]]:
    """The file behind any link, and an empty one in its folder that is gone afterwards."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".results-{uuid4().hex[:12]}.tmp")
    try:
        draft.touch(exist_ok=False)
        yield target, draft
    except OSError as error:
        missing = isinstance(error, FileNotFoundError)
        mend = "create its folder first" if missing else "close it if it is open, or choose another place"
        raise InvalidError(f"cannot write results to `{path}`: {error.strerror or error}; {mend}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _write_jsonl(path: Path, lines: Lines) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for row, result in lines():
            file.write(to_json(SECRETS.redact(result.to_dict() | {"row": row.cells, "number": row.number})) + "\n")


def _table(lines: Lines) -> Iterator[list[Json]]:
    columns, fields, whole = _shape(lines)
    outputs = [*["output"] * whole, *(f"output.{field}" for field in fields)]
    own = ["status", *outputs, "error", "run", "model_calls", "usd", "seconds"]
    taken = {column.casefold() for column in columns}
    yield [*columns, *(_free(name, taken) for name in own)]
    for row, result in lines():
        spread = result.output if fields and isinstance(result.output, dict) else {}
        yield [
            *map(row.cells.get, columns),
            result.status + " (mock)" * result.mock,
            *[None if spread else result.output] * whole,
            *map(spread.get, fields),
            *(result.error, result.run, result.usage.model_calls, result.usage.usd, result.usage.seconds),
        ]


def _shape(lines: Lines) -> tuple[list[str], list[str], bool]:
    """The rows' columns, the outputs' fields, and whether any output needs a column for the whole of it."""
    columns, fields, whole = dict[str, None](), dict[str, None](), False
    for row, result in lines():
        columns |= dict.fromkeys(row.cells)
        if not isinstance(result.output, dict):
            whole = whole or result.output is not None
        elif len(fields) <= MAX_FIELDS:
            fields |= dict.fromkeys(result.output)
    if not 0 < len(fields) <= MAX_FIELDS:
        return list(columns), [], True
    return list(columns), list(fields), whole


def _free(name: str, taken: set[str]) -> str:
    """The user's column keeps its name."""
    while name.casefold() in taken:
        name = f"result.{name}"
    return name
