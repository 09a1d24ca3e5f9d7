"""`^sql` against SQLite, and real PostgreSQL and MariaDB servers."""

import sqlite3
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date, datetime
from decimal import Decimal as D

import pytest

from scalim_cli.errors import RunError
from scalim_cli.sources.base import KeyList
from scalim_cli.sources.registry import KINDS
from tests.sources.conftest import PASSWORD, free_port
from tests.sources.support import exactly, mentions, read, refusal, request, rows_of

SHOP = """
drop table if exists items;
create table items (id integer, shop text, price numeric(10, 2), day date, seen timestamp null, sold boolean);
insert into items values
    (1, 'a', 1.25, '2025-01-31', '2025-01-31 08:00:00', true), (2, 'it''s', 0.99, '2025-02-03', null, false);
"""
NUMBERS = """with recursive n(i) as (select 0 union all select i + 1 from n where i < 49)
select id from (select a.i * 100 + b.i * 2 + c.i + 1 as id from n a, n b, n c where c.i < 2) as numbers"""


def make_sqlite(folder):
    with closing(sqlite3.connect(folder / "shop.db")) as connection:
        connection.executescript(SHOP)
    return "sqlite:///shop.db"


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return make_sqlite(tmp_path)
    server = request.getfixturevalue(request.param)
    server.execute(SHOP)
    return server.url


def lookup(folder, url, columns, query):
    return closing(
        KINDS["sql"].open(request(folder, columns, url=url, query=query, bind={"keys": KeyList()}))
    )


def test_all_databases_give_the_same_values(tmp_path, url):
    types = {"sold": "bool"} if url.startswith("mariadb") else {}  # There, boolean means tinyint.
    query = "select * from items order by id;"
    rows = read("sql", tmp_path, "ID price day seen sold", url=url, query=query, types=types)
    assert exactly(rows) == exactly(
        [
            (1, D("1.25"), date(2025, 1, 31), datetime(2025, 1, 31, 8), True),
            (2, D("0.99"), date(2025, 2, 3), None, False),
        ]
    )


def test_values_are_bound_never_pasted(tmp_path, url, monkeypatch):
    monkeypatch.setenv("SHOP_DB", url)
    (tmp_path / "q.sql").write_text(
        "\ufeffselect id from items where shop = :shop and shop like '%s' and day >= :since\n"
        "and price = :price and id in (:ids) -- a comment"
    )
    bind = {"shop": "it's", "since": date(2025, 2, 1), "price": D("0.99"), "ids": [2, 3]}
    assert read("sql", tmp_path, "id", url_env="SHOP_DB", query_file="q.sql", bind=bind) == [(2,)]
    bind["shop"] = "x' or 'a' = 'a"
    assert read("sql", tmp_path, "id", url_env="SHOP_DB", query_file="q.sql", bind=bind) == []


def test_declared_types(tmp_path, url):
    query = "select id, price * 2 as twice from items order by id"
    rows = read("sql", tmp_path, "id twice", url=url, query=query, types={"id": "str", "twice": "decimal"})
    assert rows == [("1", D("2.5")), ("2", D("1.98"))]
    mentions(refusal("sql", tmp_path, "twice", url=url, query=query, types={"twice": "int"}), "row 1", "2.5")


def test_any_number_of_keys_from_any_number_of_threads(tmp_path, url):
    with lookup(tmp_path, url, "id", f"{NUMBERS} where id in :keys") as reader, ThreadPoolExecutor(4) as pool:
        asked = [range(4000, 74_000), range(1, 4), range(7, 9), range(0)]
        found = pool.map(lambda keys: sorted(rows_of(reader.fetch(keys))), asked)
        assert list(found) == [[(key,) for key in keys if key <= 5000] for keys in asked]


def test_composite_keys(tmp_path, url):
    keys = [*((n, "none", date(2025, 1, 1)) for n in range(700)), (2, "it's", date(2025, 2, 3))]
    with lookup(tmp_path, url, "price", "select price from items where (id, shop, day) in :keys") as reader:
        assert rows_of(reader.fetch(keys)) == [(D("0.99"),)]


@pytest.mark.parametrize(
    "query",
    [
        "delete from items returning id",
        "with gone as (delete from items returning id) select id from gone",
        "select id from items; commit; delete from items; commit",
        "drop table items",
        "vacuum into '{folder}/copy.db'",
    ],
)
def test_nothing_can_be_written(tmp_path, url, query):
    query = query.format(folder=tmp_path)
    mentions(refusal("sql", tmp_path, "id", url=url, query=query), "refused the query")
    with lookup(tmp_path, url, "id", "delete from items where id in :keys returning id") as reader:
        for _ in range(2):  # The second time, the connection comes back from the pool.
            with pytest.raises(RunError, match=r"(?i)read.?only"):
                list(reader.fetch([1]))
    assert read("sql", tmp_path, "n", url=url, query="select count(*) as n from items") == [(2,)]
    assert not (tmp_path / "copy.db").exists()


@pytest.mark.parametrize(
    ("query", "bind", "words"),
    [
        ("select shop, price from items where id < 0", {}, ["no column 'id'", "'shop', 'price'"]),
        ("select id, shop as id from items", {}, ["more than once"]),
        ('select items."idd" as id from items', {}, ["idd"]),
        ("select id from items where id = :n", {}, [":n", "`bind`"]),
        ("select id from items", {"n": 1}, ["'n'", "does not use"]),
        ("select id from items where id = :n", {"n": {"a": 1}}, ["dict"]),
    ],
)
def test_faults_of_a_query(tmp_path, url, query, bind, words):
    mentions(refusal("sql", tmp_path, "id", url=url, query=query, bind=bind), *words)


def test_sqlite_takes_no_misspelt_name_for_a_text(tmp_path):
    query = 'select "idd" as id from items'
    mentions(refusal("sql", tmp_path, "id", url=make_sqlite(tmp_path), query=query), "idd")


def test_a_missing_sqlite_file_is_not_created(tmp_path):
    params = {"url": "sqlite:///shop.db", "query_file": "q.sql"}
    (tmp_path / "q.sql").write_text("select 1 as id")
    assert KINDS["sql"].input_files(request(tmp_path, "id", **params)) == [
        tmp_path / "shop.db",
        tmp_path / "q.sql",
    ]
    mentions(refusal("sql", tmp_path, "id", **params), "shop.db", "missing")
    assert not (tmp_path / "shop.db").exists()


def test_the_main_query_streams_and_a_dropped_connection_fails(tmp_path, postgres):
    # The last row divides by zero, so a first chunk arrives only if the rest has not been asked for.
    query = "select 1 / (100000 - n) as streamed from generate_series(1, 100000) n"
    with closing(KINDS["sql"].open(request(tmp_path, "streamed", url=postgres.url, query=query))) as reader:
        chunks = reader.batches(10)
        assert len(next(chunks)) == 10
        postgres.execute(
            "select pg_terminate_backend(pid, 5000) from pg_stat_activity where query like 'FETCH%'"
        )
        with pytest.raises(RunError, match="lost the connection to the database of source 'data'"):
            list(chunks)


def test_a_lookup_connects_again_after_a_drop(tmp_path, postgres):
    query = "select pg_backend_pid() as pid where 1 in :keys"
    with lookup(tmp_path, postgres.url, "pid", query) as reader:
        [(pid,)] = rows_of(reader.fetch([1]))
        postgres.execute(f"select pg_terminate_backend({pid}, 5000)")
        with pytest.raises(RunError, match="lost the connection"):
            list(reader.fetch([1]))
        assert rows_of(reader.fetch([1])) != [(pid,)]


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"url": "postgresql://tester:{secret}@127.0.0.1:{closed}/postgres"}, "cannot connect"),
        ({"url": "postgres://tester:{secret}x@127.0.0.1:{port}/postgres"}, "authentication failed"),
        ({"url": "postgresql://tester@127.0.0.1:{port}/nowhere?password={secret}"}, "nowhere"),
        ({"url": "postgresql://tester:{secret}@127.0.0.1:{port}/{secret}"}, "does not exist"),
        ({"url": "postgresql://tester:x@{secret}@127.0.0.1:{port}/postgres"}, "more than one @"),
        ({"url": "postgresql://tester:{secret}/postgres"}, "cannot be understood"),
        ({"url": "host=127.0.0.1 password={secret}"}, "cannot be understood"),
        ({"url": "nosuch://tester:{secret}@127.0.0.1:{closed}/x"}, "no known kind"),
        ({"url": "mysql://tester:{secret}@127.0.0.1:{closed}/x"}, "pip install '.[mysql]'"),
        ({"url_env": "postgresql://tester:{secret}@127.0.0.1:{closed}/x"}, "name of an environment variable"),
        ({"url_env": "SCALIM_TEST_UNSET"}, "SCALIM_TEST_UNSET"),
    ],
)
def test_no_failure_shows_a_password(tmp_path, postgres, monkeypatch, params, cause):
    monkeypatch.setitem(sys.modules, "pymysql", None)
    filled = {k: v.format(secret=PASSWORD, port=postgres.port, closed=free_port()) for k, v in params.items()}
    with pytest.raises(RunError) as caught:
        read("sql", tmp_path, "id", query="select 1 as id", **filled)
    mentions(str(caught.value), cause)
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))
