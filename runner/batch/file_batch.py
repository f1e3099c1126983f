"""A batch that reads a file of rows and writes a file of results."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import tee
from pathlib import Path

from runner.batch.headers import HeaderMatcher
from runner.batch.result_writer import check_target, write_results
from runner.batch.rows import InputRow, ReadOptions, Rows, snapshot_file
from runner.batch.scheduler import Batch, BatchProgress, BatchTask, assign_run_ids, open_batch, with_file_digests
from runner.errors import InvalidError, format_names
from runner.journal.reader import read_setup
from runner.journal.store import default_home, portable_path
from runner.journal.store_factory import uses_postgres
from runner.json_data import Json, digest
from runner.language.checks.safety import find_first_write_tool
from runner.language.loader import LoadedWorkflow
from runner.language.validation import non_null_schema
from runner.runtime.inputs import validate_inputs
from runner.runtime.options import Limits, Options
from runner.runtime.request import RunRequest
from runner.runtime.results import Result

_TYPE_KEYWORDS = ("type", "format", "enum", "items", "properties")
"""The parts of a schema that decide which value a cell is read as."""


@dataclass(frozen=True)
class FileBatch:
    loaded: LoadedWorkflow
    source: Path
    read_options: ReadOptions
    target: Path
    common_inputs: Mapping[str, Json]
    """The inputs of `-i`, which are the same for every row."""
    options: Options

    async def run(
        self, progress: BatchProgress, notify: Callable[[str], None], *, budget: Limits, concurrency: int | None
    ) -> None:
        """Run every row. Once any has started, the results are written however the batch ends."""
        check_target(self.target)
        if self.target.resolve() == self.source.resolve():
            raise InvalidError(f"`--out` would overwrite the rows in `{self.source}`; name another file")
        with snapshot_file(self.source) as copy:
            rows = self._read_rows(copy)
            key = self._key(mock=self.options.mock)
            async with open_batch(key, self.options, progress, notify, budget=budget, concurrency=concurrency) as batch:
                self._protect_real_results(batch)
                await batch.prepare(self._tasks(rows), partial(self._update_basis, rows.columns, progress, notify))
                if progress.already_done:
                    notify(self._already_done_notice(batch, rows, progress))
                try:
                    await batch.run(self._tasks(rows))
                finally:
                    if batch.is_remote or progress.statuses.total() < progress.total:
                        batch.recount(self._tasks(rows))
                    write_results(self.target, partial(self._results, batch, rows))

    def _read_rows(self, copy: Path) -> Rows:
        schema = self.loaded.workflow.inputs
        rows = Rows(copy, schema.without(self.common_inputs), self.read_options, self.source)
        rows.check()
        headers = HeaderMatcher(schema)
        for column in rows.columns:
            name = headers.column_name(column)
            if name in self.common_inputs:
                raise InvalidError(f"`{name}` is both a column of {self.source} and given with `-i`; leave one out")
        return rows

    def _protect_real_results(self, batch: Batch) -> None:
        if self.options.mock and self.target.exists() and batch.store.has_budget(digest(self._key(mock=False))):
            raise InvalidError(f"`--mock` would overwrite the real results in `{self.target}`; name another file")

    def _key(self, *, mock: bool) -> Json:
        """Identify the batch. In PostgreSQL, a workflow's `name` identifies it wherever it is checked out."""
        workflow = self.loaded.workflow
        home = default_home().resolve()
        file = workflow.path.resolve()
        target = portable_path(self.target.resolve(), home)
        if uses_postgres():
            return [workflow.name or str(file), target, mock]
        return [portable_path(file, home), target, mock]

    def _rows_with_tasks(self, rows: Rows) -> Iterator[tuple[InputRow, BatchTask]]:
        """Read the file again on each call, so that memory stays flat."""
        rows_to_yield, rows_to_convert = tee(rows)
        tasks = assign_run_ids(self._key(mock=self.options.mock), map(self._request_for, rows_to_convert))
        return zip(rows_to_yield, tasks, strict=True)

    def _tasks(self, rows: Rows) -> Iterator[BatchTask]:
        return (task for _, task in self._rows_with_tasks(rows))

    def _results(self, batch: Batch, rows: Rows) -> Iterator[tuple[InputRow, Result]]:
        return ((row, batch.result_of(task)) for row, task in self._rows_with_tasks(rows))

    def _request_for(self, row: InputRow) -> tuple[RunRequest, Json]:
        given = {**row.values, **self.common_inputs}
        try:
            return RunRequest(self.loaded, validate_inputs(self.loaded, given), self.options), given
        except InvalidError as error:
            raise InvalidError(f"{self.source}, data row {row.number}: {error}") from error

    def _update_basis(
        self, columns: list[str], progress: BatchProgress, notify: Callable[[str], None], previous: Json, started: int
    ) -> Json:
        """Detect a changed input type or `-i`. That can give every row a new id, although no cell was edited."""
        inputs = self._input_digests(columns)
        if previous and started < previous["rows"]:
            differences = inputs.items() ^ previous["inputs"].items()
            if changed := sorted({name for name, _ in differences}):
                self._report_changed_inputs(changed, notify)
        return {"inputs": inputs, "rows": progress.total}

    def _input_digests(self, columns: list[str]) -> dict[str, str]:
        workflow = self.loaded.workflow
        common = with_file_digests(self.common_inputs, workflow)
        digests = {}
        for name, field in workflow.inputs.fields.items():
            if name in columns or name in common:
                schema = non_null_schema(field)
                digests[name] = digest([schema.get(keyword) for keyword in _TYPE_KEYWORDS], common.get(name))
        return digests

    def _report_changed_inputs(self, names: list[str], notify: Callable[[str], None]) -> None:
        workflow = self.loaded.workflow
        cause = f"the input {format_names(names)} has changed since the last batch for `{self.target}`"
        write_tool = None if self.options.mock else find_first_write_tool(workflow.order, workflow)
        if write_tool:
            raise InvalidError(
                f"{cause}, so its rows could call `{write_tool}` a second time; "
                "change it back to continue, or name another --out to run them again"
            )
        notify(f"Rows run again, because {cause}.")

    def _already_done_notice(self, batch: Batch, rows: Rows, progress: BatchProgress) -> str:
        done = next(task for task in self._tasks(rows) if batch.store.status_of(task.run) == "done")
        setup = read_setup(batch.store, done.run)
        recorded = Options(**setup.options)
        is_unchanged = (
            setup.texts == self.loaded.texts
            and recorded.models == self.options.models
            and self.options.default_model in (None, recorded.default_model)
        )
        caveat = "" if is_unchanged else ", although the workflow or the model has changed since"
        count = f"{progress.already_done:,} of {progress.total:,} rows"
        return f"{count} are done already{caveat}. To run them again, name another --out."
