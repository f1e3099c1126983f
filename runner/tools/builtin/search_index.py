"""A folder's passages in a full-text index in memory, which SQLite stems and ranks by BM25."""

import sqlite3
import threading
from pathlib import Path

from runner.json_data import Json, replace_surrogates
from runner.tools.builtin.documents import passages_in
from runner.tools.builtin.terms import indexed, sought

_TABLE = """
create virtual table passages using fts5(
    title_terms, context_terms, text_terms, title unindexed, source unindexed, text unindexed,
    tokenize = "porter unicode61 remove_diacritics 2 categories 'L* N* M*'"
)"""
_BEST = """
select title, source, text from passages where passages match ? order by bm25(passages, 2, 0.5, 1), rowid limit ?"""
_MOST_TERMS = 200


class Index:
    """Any thread may use it. Closing it also ends a `fill` that is under way."""

    def __init__(self) -> None:
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._lock = threading.Lock()
        self._db.execute(_TABLE)

    def fill(self, folder: Path) -> list[str]:
        """Gives what the user should know of the files."""
        notices, empty = [], True

        def skipped(path: Path, why: str) -> None:
            notices.append(replace_surrogates(f"{path} is left out of the search ({why}); mend it, or move it away"))

        for passage in passages_in(folder, skipped):
            heading = "" if passage.title == Path(passage.source).name.partition("#page=")[0] else passage.title
            terms = indexed(heading), indexed(passage.context), indexed(passage.text)
            row, empty = (*terms, passage.title, passage.source, passage.text), False
            with self._lock:
                self._db.execute("insert into passages values (?, ?, ?, ?, ?, ?)", row)
        if empty:
            notices.append(f"{folder} holds nothing to search; put text, Markdown, HTML or PDF files in it")
        return notices

    def search(self, query: str, most: int) -> list[Json]:
        """Each term is quoted, so no word of a query is an operator."""
        any_term = " OR ".join(f'"{term}"' for term in sought(query)[:_MOST_TERMS])
        with self._lock:
            rows = self._db.execute(_BEST, (any_term, most)).fetchall() if any_term else []
        return [{"title": title, "source": source, "text": text} for title, source, text in rows]

    def close(self) -> None:
        with self._lock:
            self._db.close()
