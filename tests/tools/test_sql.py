import asyncio
import sqlite3
import sys
from contextlib import closing
from types import SimpleNamespace

import psycopg
import pytest

from tests.postgres import PASSWORD
from tests.tools.kinds import IN_DOUBT, NOT_STARTED, REFUSED, call, closed_port, failure, flags, opened, until

PEOPLE = "create table people (id integer primary key, name text); insert into people values (1, 'O''Neil'), (2, '김')"
COUNTING = "with recursive n(i) as (select 1 union all select i + 1 from n) "
SLEEPERS = "select pid from pg_stat_activity where wait_event = 'PgSleep'"


def database(address, connection):
    return SimpleNamespace(
        connection=connection,
        reader=lambda sql, **more: {"sql": sql, "database": address, "risk": "read", **more},
        writer=lambda sql, **more: {"sql": sql, "database": address, **more},
        ids=lambda: [row[0] for row in connection.execute("select id from people order by id")],
    )


@pytest.fixture
def lite(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop #1?.db", isolation_level=None)) as connection:
        connection.executescript(PEOPLE)
        yield database("./shop #1?.db", connection)


@pytest.fixture
def pg(postgres):
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute(f"drop schema public cascade; create schema public; {PEOPLE}")
        yield database(postgres.replace("postgresql:", "postgres:"), connection)


@pytest.fixture(params=["lite", "pg"])
def db(request):
    return request.getfixturevalue(request.param)


def test_arguments_are_bound(tmp_path, db):
    tool = db.reader("select id, ' :name 5%' as note from people where name = :name -- not :this\n;")
    assert call(tmp_path, tool, name="O'Neil") == [{"id": 1, "note": " :name 5%"}]
    assert call(tmp_path, tool, name="' or 1=1 --") == []
    assert flags(failure(tmp_path, tool)) == REFUSED


def test_columns_of_one_name_lose_nothing(tmp_path, db):
    assert call(tmp_path, db.reader("select 1 as a, 2 as a, 3 as a_2")) == [{"a": 1, "a_3": 2, "a_2": 3}]


def test_writes_commit(tmp_path, db):
    assert call(tmp_path, db.writer("insert into people values (:id, :name)"), id=3, name=None) == []
    assert call(tmp_path, db.writer("delete from people where id = 2 returning name")) == [{"name": "김"}]
    assert db.ids() == [1, 3]


@pytest.mark.parametrize(
    "sql",
    [
        "delete from people",
        "drop table people",
        "commit; delete from people",
        "select 1; commit; delete from people",
        "with gone as (delete from people returning id) select * from gone",
        "do $$ begin set transaction read write; delete from people; commit; end $$",
        "attach 'FOLDER/other.db' as other",
        "vacuum into 'FOLDER/other.db'",
        "pragma user_version = 7",
        "pragma journal_mode = wal",
    ],
)
def test_reader_changes_nothing(tmp_path, db, sql):
    assert flags(failure(tmp_path, db.reader(sql.replace("FOLDER", str(tmp_path))))) == REFUSED
    assert (db.ids(), (tmp_path / "other.db").exists()) == ([1, 2], False)


@pytest.mark.parametrize(
    "sql",
    [
        "insert into people values (3, 'new'), (1, 'twice')",
        "insert or fail into people values (3, 'new'), (1, 'twice')",
        "delete from people; commit; select nonsense",
    ],
)
def test_reported_error_is_rolled_back(tmp_path, db, sql):
    assert (flags(failure(tmp_path, db.writer(sql))), db.ids()) == (REFUSED, [1, 2])


def test_rows_are_bounded(tmp_path, db):
    assert "20 MB" in str(failure(tmp_path, db.reader(COUNTING + "select :text as t from n"), text="x" * 5000))


def test_cancelled_write_stops_and_never_commits(tmp_path, db):
    async def scenario():
        async with opened(tmp_path, db.writer(COUNTING + "insert into people select i + 2, 'x' from n")) as it:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(it(), 0.5)

    asyncio.run(scenario())
    call(tmp_path, db.writer("insert into people values (3, 'the lock is free')"))
    assert db.ids() == [1, 2, 3]


def test_write_that_was_cancelled_behind_a_lock_never_commits(tmp_path, lite):
    async def scenario():
        async with opened(tmp_path, lite.writer("delete from people")) as it:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(it(), 0.2)
            lite.connection.execute("rollback")
            await asyncio.sleep(0.3)

    lite.connection.execute("begin")
    lite.ids()
    assert flags(failure(tmp_path, lite.writer("delete from people", timeout=0.2))) == NOT_STARTED
    asyncio.run(scenario())
    assert lite.ids() == [1, 2]


def test_sqlite_values(tmp_path, lite):
    sql = "select x'00ff' as bytes, 9e999 as big, cast(x'61ff' as text) as text, json_array_length(:list) as n"
    row = {"bytes": "AP8=", "big": "Infinity", "text": "a\ufffd", "n": 2}
    assert call(tmp_path, lite.reader(sql), list=[1, 2]) == [row]
    assert flags(failure(tmp_path, lite.reader("select :n"), n=2**70)) == REFUSED


def test_postgres_values(tmp_path, pg):
    values = {
        "19.90": 19.9,
        "100.00": 100,
        "12345678901234567890.123456789": "12345678901234567890.123456789",
        "'NaN'::float": "NaN",
        "date '2024-02-29'": "2024-02-29",
        "timestamptz '2024-02-29 12:00+09'": "2024-02-29T03:00:00+00:00",
        "interval '1 month'": "1 mon",
        "'hi'::bytea": "aGk=",
        f"'{'0' * 32}'::uuid": "00000000-0000-0000-0000-000000000000",
        "array[1.5, null]": [1.5, None],
        """'{"a":0.12345678901234567890123}'::jsonb""": {"a": "0.12345678901234567890123"},
        ":n::int + 1": 3,
        "2 = any(:list)": True,
        ":map::jsonb": {"a": [1]},
    }
    sql = "select " + ", ".join(f"{expression} as c{n}" for n, expression in enumerate(values))
    [row] = call(tmp_path, pg.reader(sql), n="2", list=[1, 2], map={"a": [1]})
    assert list(row.values()) == list(values.values())


@pytest.mark.parametrize("when", ["not deferrable", "initially deferred"])
def test_connection_lost_in_a_write_or_its_commit_is_in_doubt(tmp_path, pg, when):
    pg.connection.execute(f"""
        create function nap() returns trigger language plpgsql as 'begin perform pg_sleep(30); return null; end';
        create constraint trigger nap after delete on people {when} for each row execute function nap()
    """)

    async def scenario():
        async with opened(tmp_path, pg.writer("delete from people")) as it:
            task = asyncio.create_task(it.failure())
            sleeper = await until(lambda: pg.connection.execute(SLEEPERS).fetchone())
            pg.connection.execute("select pg_terminate_backend(%s)", sleeper)
            return await task

    assert flags(asyncio.run(scenario())) == IN_DOUBT


def test_commit_that_is_rejected_is_not_in_doubt(tmp_path, pg):
    pg.connection.execute("alter table people add unique (name) initially deferred")
    assert flags(failure(tmp_path, pg.writer("update people set name = 'same'"))) == REFUSED


def test_failure_to_connect_shows_no_password(tmp_path, postgres):
    with closed_port() as port:
        down = f"postgresql://runner:{PASSWORD}@127.0.0.1:{port}/x"
        for address in (down, postgres.replace(PASSWORD, PASSWORD + "2"), down.replace(str(port), "port")):
            error = failure(tmp_path, {"sql": "select 1", "database": address})
            assert (error.started, PASSWORD in str(error)) == (False, False)


def test_databases_that_cannot_be_used(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with closed_port() as port:
        for address, risk, expected in [
            ("./absent.db", "write", "no SQLite file"),
            ("sqlite:///absent.db", "write", "no SQLite file"),
            ("./{{ args.name }}.db", "read", "one word"),
            (f"mysql://127.0.0.1:{port}/x", "read", "cannot be made read-only"),
            (f"postgresql://127.0.0.1:{port}/x", "read", "[postgres]"),
        ]:
            error = failure(tmp_path, {"sql": "select 1", "database": address, "risk": risk}, name="a/b")
            assert (flags(error), expected in str(error)) == (REFUSED, True)
    assert not (tmp_path / "absent.db").exists()


@pytest.mark.parametrize("among", ["in (:xs)", "IN :xs", "in ( -- which :ones\n :xs /* ) */ )"])
def test_a_list_after_in_means_its_items(tmp_path, db, among):
    def found(condition, xs):
        rows = call(tmp_path, db.reader(f"select id from people where {condition} order by id"), xs=xs)
        return [row["id"] for row in rows]

    assert [found(f"id {among}", xs) for xs in ([1, 2, 9], [2], [], 1, None)] == [[1, 2], [2], [], [1], []]
    assert [found(f"name not {among}", xs) for xs in (["O'Neil", "') or (1=1"], [])] == [[2], [1, 2]]
    call(tmp_path, db.writer(f"delete from people where id not {among}"), xs=[2, 3])
    assert db.ids() == [2]


def test_a_list_stays_whole_elsewhere(tmp_path, lite, pg):
    both = "select id from people where id in (:xs) and id in (select {})"
    assert call(tmp_path, lite.reader(both.format("value from json_each(:xs)")), xs=[2]) == [{"id": 2}]
    assert call(tmp_path, pg.reader(both.format("id from people where id = any(:xs)")), xs=[2]) == [{"id": 2}]
    assert call(tmp_path, lite.reader("select 1 in (1, 2) as a, json(:xs) as b"), xs=[2]) == [{"a": 1, "b": "[2]"}]
    assert call(tmp_path, pg.reader("select position(:a in :b) as n"), a="b", b="ab") == [{"n": 2}]


@pytest.mark.parametrize(("items", "xs"), [("abs(0), :xs", [1]), (":xs, 0", [1]), (":xs", [[1]]), (":xs", [{"id": 1}])])
def test_a_list_that_in_cannot_take_is_refused(tmp_path, db, items, xs):
    error = failure(tmp_path, db.writer(f"delete from people where id not in ({items})"), xs=xs)
    assert (flags(error), "`in (:xs)`" in str(error), db.ids()) == (REFUSED, True, [1, 2])
