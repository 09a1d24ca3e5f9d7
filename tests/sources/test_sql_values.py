"""Each database's own types arrive as the right value, or are refused where they are needed."""

import sqlite3
from contextlib import closing
from datetime import date, datetime, timedelta
from decimal import Decimal as D

import pytest

from tests.sources.support import exactly, mentions, read, refusal

UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"


def sqlite_with(folder, script):
    with closing(sqlite3.connect(folder / "t.db")) as connection:
        connection.executescript(script)
    return "sqlite:///t.db"


def test_postgres_types(tmp_path, postgres):
    values = {
        f"uuid '{UUID}'": UUID,
        f"array[uuid '{UUID}']": [UUID],
        "cast(' a' as char(5))": " a",
        "cast('a ' as varchar(5))": "a ",
        "money '-1234567.50'": D("-1234567.50"),
        "money '0.05'": D("0.05"),
        "interval '30 days 1 second'": timedelta(30, 1),
        """jsonb '{"a": 12345678901234567.891}'""": {"a": D("12345678901234567.891")},
        "json '[0.10, 1]'": [D("0.10"), 1],
        "B'0'": 0,
        "inet '192.0.2.1'": "192.0.2.1",
        "timestamp '2025-01-31 08:00'": datetime(2025, 1, 31, 8),
        "cast(0.1 as float8) + cast(0.2 as float8)": 0.1 + 0.2,
    }
    names = [f"c{index}" for index in range(len(values))]
    query = "select " + ", ".join(map(" as ".join, zip(values, names, strict=True)))
    styles = "?options=-cDateStyle%3DGerman -cIntervalStyle%3Diso_8601 -cextra_float_digits%3D0"
    for url in (postgres.url, postgres.url + styles):
        [row] = read("sql", tmp_path, names, url=url, query=query)
        assert exactly(row) == exactly(values.values())


@pytest.mark.parametrize(
    ("kind", "text", "words"),
    [
        ("date", "infinity", "nullif(odd, 'infinity')"),
        ("timestamp", "-infinity", "range"),
        ("timestamptz", "infinity", "range"),
        ("date", "0044-03-15 BC", "range"),
        ("time", "24:00:00", "range"),
        ("interval", "1 mon", "no fixed length"),
        ("interval", "-2 years", "no fixed length"),
    ],
)
def test_a_value_that_python_lacks_fails_only_where_it_is_needed(tmp_path, postgres, kind, text, words):
    query = f"select 1 as id, {kind} '{text}' as odd, array[{kind} '{text}'] as odds"
    params = {"url": postgres.url, "query": query}
    assert read("sql", tmp_path, "id", **params) == [(1,)]
    mentions(refusal("sql", tmp_path, "odd", **params), text, "'odd' of row 1", words, "types: {odd: str}")
    mentions(refusal("sql", tmp_path, "odds", **params), text, "'odds'")
    assert read("sql", tmp_path, "odd", types={"odd": "str"}, **params) == [(text,)]


def test_a_number_bound_for_a_text_column_is_explained(tmp_path, postgres):
    params = {"url": postgres.url, "query": "select 1 as id where cast('07' as varchar) in :codes"}
    mentions(refusal("sql", tmp_path, "id", bind={"codes": [7]}, **params), "put the value in quotes")
    assert read("sql", tmp_path, "id", bind={"codes": ["07"]}, **params) == [(1,)]


def test_mysql_bits_are_numbers(tmp_path, mariadb):
    mariadb.execute(
        "create or replace table bits (id int, flag bit(1), wide bit(16));"
        "insert into bits values (1, 0, 49), (2, 1, 12593), (3, null, null)"
    )
    for query in (
        "select * from bits order by id",
        "select max(flag) as flag, max(wide) as wide from bits group by id order by id",
        "select coalesce(flag, flag) as flag, if(id, wide, wide) as wide from bits order by id",
        "select * from (select * from bits union select * from bits) as twice order by id",
        "select (select flag from bits where id = b.id) as flag, wide from bits b order by id",
    ):
        rows = read("sql", tmp_path, "flag wide", url=mariadb.url, query=query)
        assert exactly(rows) == exactly([(0, 49), (1, 12593), (None, None)]), query


def test_mysql_dates_of_zeros(tmp_path, mariadb):
    mariadb.execute(
        "set sql_mode = ''; create or replace table days (day date, seen datetime(3), half date);"
        "insert into days values ('0000-00-00', '0000-00-00', '2025-00-00')"
    )
    params = {"url": mariadb.url, "query": "select * from days"}
    assert read("sql", tmp_path, "day seen", **params) == [(None, None)]
    mentions(refusal("sql", tmp_path, "half", **params), "'2025-00-00'", "is no date")


def test_mysql_does_not_cut_a_joined_text_short(tmp_path, mariadb):
    query = "select length(group_concat(repeat('x', 1000) separator '')) as n from seq_1_to_2000"
    assert read("sql", tmp_path, "n", url=mariadb.url, query=query) == [(2_000_000,)]


@pytest.mark.parametrize(
    ("declared", "stored", "expected"),
    [
        ("decimal(18, 2)", "12345678901234.56", "12345678901234.56"),
        ("decimal(18, 2)", "9007199254740993", "9007199254740993"),
        ("numeric", "1000000000000.001", "1000000000000.001"),
        ("numeric", "0.1234567890123456", "0.1234567890123456"),
        ("numeric", "0.1 + 0.7", "0.8"),
        ("decimal(10, 2)", "0.1 + 0.2", "0.3"),
        ("decimal(10, 2)", "1.005", "1.005"),
        ("decimal(10, 2)", "'12.50'", "12.5"),
    ],
)
def test_sqlite_decimals_keep_their_digits(tmp_path, declared, stored, expected):
    url = sqlite_with(tmp_path, f"create table t (n {declared}); insert into t values ({stored})")
    query = "select n, sum(n) as total from t where n <> :n and (n, n) not in :pairs;"
    params = {"types": {"total": "decimal"}, "bind": {"n": 0, "pairs": [(1, 2)]}}
    rows = read("sql", tmp_path, "n total", url=url, query=query, **params)
    assert exactly(rows) == exactly([(D(expected), D(expected))])


@pytest.mark.parametrize(
    ("test", "value", "ids"),
    [
        ("= :at", date(2025, 1, 31), [1, 2, 3]),
        ("<= :at", date(2025, 1, 31), [1, 2, 3]),
        ("> :at", date(2025, 1, 31), [4, 5]),
        (">= :at", datetime(2025, 1, 31), [1, 2, 3, 4, 5]),
        ("< :at", datetime(2025, 1, 31, 9), [1, 2, 3, 4]),
        ("between :at and :at", date(2025, 1, 31), [1, 2, 3]),
        ("in :at", [date(2025, 1, 31), datetime(2025, 1, 31, 10)], [1, 2, 3, 5]),
    ],
)
def test_sqlite_compares_bound_dates_by_time_however_they_are_stored(tmp_path, test, value, ids):
    url = sqlite_with(
        tmp_path,
        "create table t (id integer primary key, at datetime); insert into t (at) values ('2025-01-31'),"
        "('2025-01-31 00:00:00'), ('2025-01-31T00:00'), ('2025-01-31T08:00:00'),"
        "('2025-01-31 10:00:00.000000')",
    )
    rows = read("sql", tmp_path, "id", url=url, query=f"select id from t where at {test}", bind={"at": value})
    assert rows == [(id_,) for id_ in ids]
