"""A batch from a file of rows to a file of results."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import tee
from pathlib import Path

from runner.batch.headers import Headers
from runner.batch.result_writer import check_target, write_results
from runner.batch.rows import InputRow, ReadOptions, Rows, steady_copy
from runner.batch.scheduler import Batch, BatchProgress, BatchTask, assign_run_ids, by_content, open_batch
from runner.errors import InvalidError, format_names
from runner.journal.store import default_home, portable_path
from runner.journal.store_factory import uses_postgres
from runner.json_data import Json, digest
from runner.language.checks.safety import first_write
from runner.language.loader import LoadedWorkflow
from runner.language.validation import non_null_schema
from runner.runtime.lifecycle import validate_inputs
from runner.runtime.options import Limits, Options
from runner.runtime.reopening import opening_of
from runner.runtime.results import Result
from runner.runtime.session import RunRequest

_TYPING = ("type", "format", "enum", "items", "properties")
"""The parts of a type that decide which value a cell gives."""


@dataclass(frozen=True)
class FileBatch:
    loaded: LoadedWorkflow
    source: Path
    layout: ReadOptions
    target: Path
    common: Mapping[str, Json]
    """Inputs that are the same for every row."""
    options: Options

    async def run(
        self, tally: BatchProgress, notify: Callable[[str], None], *, budget: Limits, concurrency: int | None
    ) -> None:
        """The results are written however it ends, once anything has started."""
        check_target(self.target)
        if self.target.resolve() == self.source.resolve():
            raise InvalidError(f"`--out` would overwrite the rows in `{self.source}`; name another file")
        with steady_copy(self.source) as copy:
            rows = Rows(copy, self.loaded.workflow.inputs.without(self.common), self.layout, self.source)
            rows.check()
            for name in self.common.keys() & map(Headers(self.loaded.workflow.inputs).name, rows.columns):
                raise InvalidError(f"`{name}` is both a column of {self.source} and given with `-i`; leave one out")
            await self._run(rows, tally, notify, budget, concurrency)

    async def _run(
        self, rows: Rows, tally: BatchProgress, notify: Callable[[str], None], budget: Limits, concurrency: int | None
    ) -> None:
        key = self._key(mock=self.options.mock)

        def tasks() -> Iterator[tuple[InputRow, BatchTask]]:
            ours, theirs = tee(rows)
            return zip(ours, assign_run_ids(key, map(self._job, theirs)), strict=True)

        async with open_batch(key, self.options, tally, notify, budget=budget, concurrency=concurrency) as batch:
            if self.options.mock and self.target.exists() and batch.store.has_budget(digest(self._key(mock=False))):
                raise InvalidError(f"`--mock` would overwrite the real results in `{self.target}`; name another file")
            await batch.admit((task for _, task in tasks()), partial(self._basis, rows.columns, tally, notify))
            if tally.earlier:
                done = next(task for _, task in tasks() if batch.store.status_of(task.run) == "done")
                notify(self._about_earlier(batch, tally, done))
            try:
                await batch.run(task for _, task in tasks())
            finally:
                if batch.is_remote or tally.statuses.total() < tally.total:
                    batch.recount(task for _, task in tasks())

                def lines() -> Iterator[tuple[InputRow, Result]]:
                    return ((row, batch.result_of(task)) for row, task in tasks())

                write_results(self.target, lines)

    def _key(self, *, mock: bool) -> Json:
        """In a shared journal a `name` tells one workflow from another, wherever its checkout lies."""
        workflow, home = self.loaded.workflow, default_home().resolve()
        file, target = workflow.path.resolve(), self.target.resolve()
        if not uses_postgres():
            return [portable_path(file, home), portable_path(target, home), mock]
        return [workflow.name or str(file), portable_path(target, home), mock]

    def _basis(
        self, columns: list[str], tally: BatchProgress, notify: Callable[[str], None], before: Json, started: int
    ) -> Json:
        """Each given input's type and `-i`. A change there can make every row a new one, with no cell touched."""
        workflow = self.loaded.workflow
        common, fields = by_content(self.common, workflow), workflow.inputs.fields
        read = fields.keys() & {*columns, *common}
        inputs = {
            name: digest([non_null_schema(fields[name]).get(key) for key in _TYPING], common.get(name)) for name in read
        }
        changed = sorted({name for name, _ in inputs.items() ^ before["inputs"].items()}) if before else []
        if changed and started < before["rows"]:
            cause = f"the input {format_names(changed)} has changed since the last batch for `{self.target}`"
            if not self.options.mock and (write := first_write(workflow.order, workflow)):
                mend = "put it back to go on, or name another --out to run them anew"
                raise InvalidError(f"{cause}, so its rows could call `{write}` a second time; {mend}")
            notify(f"Rows run anew, since {cause}.")
        return {"inputs": inputs, "rows": tally.total}

    def _job(self, row: InputRow) -> tuple[RunRequest, Json]:
        try:
            given = {**row.values, **self.common}
            return RunRequest(self.loaded, validate_inputs(self.loaded, given), self.options), given
        except InvalidError as error:
            raise InvalidError(f"{self.source}, data row {row.number}: {error}") from None

    def _about_earlier(self, batch: Batch, tally: BatchProgress, done: BatchTask) -> str:
        then = opening_of(batch.store, done.run)
        same = then.texts == self.loaded.texts and then.options["models"] == self.options.models
        same &= self.options.default_model in (None, then.options["default_model"])
        changed = "" if same else ", although the workflow or the model has changed since"
        count = f"{tally.earlier:,} of {tally.total:,} rows"
        return f"{count} are done already{changed}. To run them anew, name another --out."
