"""Whole runs over databases: matching keys, one state of the data, retries, and results left midway."""

import json
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from importlib.util import find_spec

import pytest

from scalim_cli import api
from scalim_cli.errors import RunError
from scalim_cli.events import EventType, Hook
from scalim_cli.redaction import mask_passwords
from scalim_cli.sources.registry import KINDS
from tests.conftest import free_port, require
from tests.sources.conftest import PASSWORD
from tests.sources.support import mentions, read, refusal, request

UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
ALL = ["sqlite", "postgres", "mariadb"]
BY_KEYS = "select * from people where code in :keys"
FROM_FILE = {"loader": "^csv", "params": {"path": "in.csv"}}


class Sqlite:
    def __init__(self, path):
        self._path, self.url = path, f"sqlite:///{path}"

    def execute(self, script):
        with closing(sqlite3.connect(self._path, timeout=0)) as connection:
            connection.executescript(script)


@pytest.fixture
def sqlite(tmp_path):
    return Sqlite(tmp_path / "shop.db")


@pytest.fixture
def db(request):
    server = request.getfixturevalue(request.param)
    server.execute("drop table if exists people; drop table if exists sales")
    return server


def people(db, kind, *rows):
    values = ", ".join(f"('{code}', '{name}')" for code, name in rows)
    db.execute(f"create table people (code {kind}, name text); insert into people values {values}")


def joined(project, db, query=BY_KEYS, main=FROM_FILE, key=("code",), fields=("name",), more=None, **options):
    """The looked-up fields of each main row."""
    bind = {"keys": {"$keys": {"as": "list"}}} if ":keys" in query else {}
    lookup = {
        "loader": "^sql",
        "key": list(key),
        "params": {"url": db.url, "query": query, "bind": bind},
        "fields": {f"their_{name}": {"extract": name} for name in fields},
    }
    step = {"from": [f"main.{name}" for name in key], "to": [f"people.{name}" for name in key]}
    demand = {
        "name": "report",
        "main_source": {"source_id": "main", **main, "fields": {name: {} for name in key}},
        "sources": {"people": lookup | (more or {})},
        "relations": {"person": {"steps": [step]}},
        "resources": {"files": {"report": {"csv_file": {"path": "out"}}}},
        "outputs": [{"name": "report", "to": {"file": "report"}, "fields": list(lookup["fields"])}],
    }
    api.run(project.write("demand.yaml", json.dumps(demand)), **options)
    return ["/".join(row) for row in project.csv("out/report.csv")[1:]]


def codes(project, *values):
    project.write("in.csv", "code\n" + "".join(f"{value}\n" for value in values))


def from_query(db, query):
    return {"loader": "^sql", "params": {"url": db.url, "query": query}}


@pytest.mark.parametrize("batch_size", [1, 2, 1000])
@pytest.mark.parametrize(
    ("db", "kind"),
    [("sqlite", "text collate nocase"), ("postgres", "citext"), ("mariadb", "varchar(9)")],
    indirect=["db"],
)
def test_keys_match_as_the_database_matches_them(project, db, kind, batch_size):
    if kind == "citext":
        db.execute("create extension if not exists citext")
    people(db, kind, ("Ab", "Ann"), ("cd", "Cy"), ("a-b", "Dash"))
    codes(project, "AB", "Ab", "ab", "a_b", "CD", "A-B", "zz")
    found = joined(project, db, fields=("code", "name"), batch_size=batch_size)
    assert found == ["Ab/Ann"] * 3 + ["/", "cd/Cy", "a-b/Dash", "/"]


@pytest.mark.parametrize(
    ("db", "kind"),
    [("sqlite", "text"), ("postgres", "text"), ("mariadb", "text collate utf8mb4_bin")],
    indirect=["db"],
)
def test_keys_that_the_database_tells_apart_stay_apart(project, db, kind):
    people(db, kind, ("ab", "Ann"), ("cd", "Cy"))
    codes(project, "ab", "AB", "CD", "zz")
    assert joined(project, db) == ["Ann", "", "", ""]
    assert joined(project, db, f"{BY_KEYS} or code = 'cd'") == ["Ann", "", "", ""]


@pytest.mark.parametrize("db", ["mariadb"], indirect=True)
def test_keys_that_look_unalike_or_fit_two_rows(project, db):
    people(
        db, "varchar(9) collate utf8mb4_general_ci", ("maß", "Max"), ("é", "Eve"), ("ab", "A"), ("AB", "B")
    )
    codes(project, "mas", "x", "E", "y", "AB", "maß")
    assert joined(project, db) == ["Max", "", "Eve", "", "B", "Max"]
    codes(project, "aB")
    with pytest.raises(RunError, match="'aB'"):
        joined(project, db)
    assert joined(project, db, more={"normalize": {"index_by_key": {"on_conflict": "first"}}}) == ["A"]


@pytest.mark.parametrize("db", ["mariadb"], indirect=True)
def test_a_composite_key_of_digits_and_letters(project, db):
    people(db, "varchar(9)", ("7", "Ann"), ("8", "Bo"))
    project.write("in.csv", "code,name\n7,ANN\n8,Bo\n7,Bo\n")
    query = "select * from people where (code, name) in :keys"
    assert joined(project, db, query, key=("code", "name")) == ["Ann", "Bo", ""]


@pytest.mark.parametrize("db", ["mariadb"], indirect=True)
def test_a_row_that_two_statements_find_is_one_row(project, db):
    people(db, "varchar(9)", ("ab", "Ann"))
    project.write("in.csv", "code,name\nab,ann\n" + "".join(f"x{n},y\n" for n in range(900)) + "AB,Ann\n")
    query = "select * from people where (code, name) in :keys"
    assert joined(project, db, query, key=("code", "name")) == ["Ann", *[""] * 900, "Ann"]


@pytest.mark.parametrize("db", ["postgres"], indirect=True)
@pytest.mark.parametrize(
    ("kind", "stored", "others"),
    [("uuid", UUID, [UUID.upper(), UUID.replace("-", "")]), ("char(5)", "ab", [])],
)
def test_uuids_and_padded_keys(project, db, kind, stored, others):
    people(db, kind, (stored, "Ann"))
    codes(project, stored, "n/a", *others)
    assert joined(project, db) == ["Ann", "", *["Ann"] * len(others)]
    assert joined(project, db, "select * from people")[:2] == ["Ann", ""]
    assert joined(project, db, main=from_query(db, "select code from people")) == ["Ann"]


@pytest.mark.parametrize(
    ("db", "kind"), [*((name, "varchar(12)") for name in ALL), ("sqlite", "")], indirect=["db"]
)
def test_digits_find_a_text_column(project, db, kind):
    people(db, kind, ("7", "Ann"), ("008", "Bo"), ("3000000000", "Cy"), ("x", "X"))
    codes(project, 7, 8, 3000000000, 0)
    assert joined(project, db) == ["Ann", "", "Cy", ""]


@pytest.mark.parametrize("db", ALL, indirect=True)
def test_text_finds_an_integer_column(project, db):
    people(db, "integer", (7, "Ann"), (0, "Zero"))
    codes(project, 7, "none", 3000000000, "7x")
    assert joined(project, db) == ["Ann", "", "", ""]


@pytest.mark.parametrize("db", ALL, indirect=True)
def test_an_empty_list_fits_any_column(tmp_path, db):
    people(db, "text", ("ab", "Ann"))
    for test, rows in (
        ("code in :none", []),
        ("code NOT IN (:none)", [("Ann",)]),
        ("not code in :none", [("Ann",)]),
    ):
        query = f"select name from people where {test}"
        assert read("sql", tmp_path, "name", url=db.url, query=query, bind={"none": []}) == rows


@pytest.mark.parametrize("db", ALL, indirect=True)
def test_a_query_whose_answer_depends_on_the_batch_is_refused(project, db):
    people(db, "integer", *((n, f"p{n}") for n in range(1, 5)))
    codes(project, 1, 2, 3, 4)
    counting = "select code, count(*) over (%s) as name from people where code in :keys"
    for query in (f"{BY_KEYS} limit 3", counting % ""):
        with pytest.raises(RunError, match="would depend on the batches"):
            joined(project, db, query)
    assert joined(project, db, f"{BY_KEYS} limit 4") == ["p1", "p2", "p3", "p4"]
    assert joined(project, db, counting % "partition by code") == ["1"] * 4


class On(Hook):
    """Does something at each event of a kind."""

    def __init__(self, kind, action):
        self.event_types, self._action = {EventType(kind)}, action

    def on_event(self, event):
        self._action(event.payload)


@pytest.mark.parametrize("query", [BY_KEYS, "select * from people"])
@pytest.mark.parametrize("db", ["sqlite", "postgres"], indirect=True)
def test_all_sources_see_one_state_of_the_database(project, db, query):
    if isinstance(db, Sqlite):
        db.execute("pragma journal_mode = wal")
    people(db, "integer", (1, "old"), (2, "old"))
    change = "update people set name = 'new'; insert into people select max(code) + 1, 'new' from people"
    writer = On("loader_call", lambda _: db.execute(change))
    main = from_query(db, "select code from people")
    assert joined(project, db, query, main, batch_size=1, components=[writer]) == ["old", "old"]
    if not isinstance(db, Sqlite):
        assert db.execute("select count(*) from pg_stat_activity where state like 'idle in%'") == [(0,)]


@pytest.mark.parametrize("db", ["postgres"], indirect=True)
def test_the_workers_of_a_cluster_see_that_state_too(project, db):
    require(find_spec("distributed"), "Dask")
    people(db, "integer", (1, "old"), (2, "old"))
    writer = On("pipeline_start", lambda _: db.execute("update people set name = 'new'"))
    main = from_query(db, "select code from people")
    assert joined(project, db, main=main, cluster="local:1", components=[writer]) == ["old", "old"]


@pytest.mark.parametrize("db", ["mariadb"], indirect=True)
def test_a_mysql_lookup_keeps_its_state_from_batch_to_batch(project, db):
    people(db, "integer", (1, "old"), (2, "old"))
    codes(project, 1, 2)
    writer = On("batch_end", lambda _: db.execute("update people set name = 'new'"))
    assert joined(project, db, batch_size=1, components=[writer]) == ["old", "old"]


def test_two_sources_hold_sqlite_still_without_a_log(project, sqlite):
    people(sqlite, "integer", (1, "old"))

    def write(_):
        with pytest.raises(sqlite3.OperationalError, match="locked"):
            sqlite.execute("update people set name = 'new'")

    main = from_query(sqlite, "select code from people")
    assert joined(project, sqlite, main=main, components=[On("batch_start", write)]) == ["old"]
    sqlite.execute("update people set name = 'new'")  # The run has let go.


def test_one_source_does_not_keep_writers_out_of_sqlite(project, sqlite):
    people(sqlite, "integer", (1, "old"))
    codes(project, 1)
    writer = On("batch_start", lambda _: sqlite.execute("update people set name = 'new'"))
    assert joined(project, sqlite, "select * from people", components=[writer]) == ["old"]


RETRY = {"max_attempts": 3, "base_delay_seconds": 0}


@pytest.mark.parametrize("db", ["postgres", "mariadb"], indirect=True)
def test_what_may_pass_is_retried_and_a_wrong_password_is_not(project, db, monkeypatch):
    codes(project, 1)
    url = db.url
    for broken, code, retries in (
        (url.replace(f":{db.port}/", f":{free_port()}/"), "database_down", 2),
        (url.replace(PASSWORD, "wrong"), "login_refused", 0),
        (url + "nowhere", "login_refused", 0),
        (url + "?nonsense=1", "invalid_param", 0),
        (url, "query_failed", 0),
    ):
        monkeypatch.setattr(db, "url", broken)
        seen = []
        with pytest.raises(RunError) as caught:
            joined(project, db, loader_retry=RETRY, components=[On("loader_retry", seen.append)])
        assert (caught.value.code, len(seen)) == (code, retries)


@pytest.mark.parametrize("db", ["postgres", "mariadb"], indirect=True)
def test_a_lookup_that_loses_its_connection_is_retried(project, db):
    people(db, "integer", (1, "Ann"), (2, "Bo"))
    codes(project, 1, 2)

    def drop_connections(_):
        if db.url.startswith("postgres"):
            db.execute(
                "select pg_terminate_backend(pid, 5000) from pg_stat_activity where state like 'idle in%'"
            )
        else:
            for (thread,) in db.execute("select trx_mysql_thread_id from information_schema.innodb_trx"):
                db.execute(f"kill {thread}")
            time.sleep(0.15)  # That table is refreshed no sooner.

    warnings = []
    listeners = [On("batch_end", drop_connections), On("diagnostic_warning", warnings.append)]
    assert joined(project, db, loader_retry=RETRY, batch_size=1, components=listeners) == ["Ann", "Bo"]
    mentions(str(warnings), "connected again")
    with pytest.raises(RunError, match="lost the connection"):
        joined(project, db, batch_size=1, components=listeners)


@pytest.mark.parametrize("db", ["postgres"], indirect=True)
def test_a_main_query_that_meets_a_lock_is_retried(project, db, monkeypatch):
    people(db, "integer", (1, "Ann"))
    db.execute("create table sales as select 1 as code")
    with db.connect() as other:
        other.execute("begin; lock table sales")
        monkeypatch.setattr(db, "url", db.url + "?options=-clock_timeout%3D50")
        unlock = On("loader_retry", lambda _: other.execute("commit"))
        main = from_query(db, "select * from sales")
        assert joined(project, db, main=main, loader_retry=RETRY, components=[unlock]) == ["Ann"]


def test_the_hint_about_escapes_survives_the_mask(tmp_path):
    message = refusal("sql", tmp_path, "id", url="postgresql://me:a@b@127.0.0.1/x", query="select 1")
    mentions(mask_passwords(message), "write @ as %40 and % as %25", "USER@HOST:PORT/DATABASE")


def test_a_mysql_result_is_left_without_reading_the_rest(tmp_path, mariadb):
    params = {"url": mariadb.url, "query": "select 'x' as n from seq_1_to_1000000000000"}  # It never ends.
    mentions(refusal("sql", tmp_path, "n", types={"n": "int"}, **params), "row 1")
    mentions(refusal("sql", tmp_path, "m", **params), "no column 'm'")
    with closing(KINDS["sql"].open(request(tmp_path, "n", **params))) as reader:
        assert len(next(reader.batches(5))) == 5


def test_mysql_waits_for_a_slow_reader(tmp_path, mariadb):
    query = "select repeat('x', 1000) as text from seq_1_to_30000"
    mariadb.execute("set global net_write_timeout = 1")
    try:
        with closing(KINDS["sql"].open(request(tmp_path, "text", url=mariadb.url, query=query))) as reader:
            time.sleep(2.5)
            assert sum(len(chunk) for chunk in reader.batches(1000)) == 30_000
    finally:
        mariadb.execute("set global net_write_timeout = default")


@pytest.mark.parametrize("db", ALL, indirect=True)
def test_a_signal_stops_a_query_that_gives_no_rows_yet(project, db):
    endless = {
        "sqlite": "with recursive s(n) as (select 1 union all select n + 1 from s) select max(n) as n from s",
        "postgresql": "select pg_sleep(600) as n",
        "mariadb": "select sleep(600) as n",
    }
    # The script says when the query is about to be sent.
    script = f"""
import sqlalchemy as sa
from scalim_cli.cli.main import main

@sa.event.listens_for(sa.Engine, "before_cursor_execute")
def announce(connection, cursor, statement, *rest):
    if statement in {list(endless.values())}:
        print(flush=True)

main()
"""
    main = {"source_id": "main", **from_query(db, endless[db.url.split(":")[0]]), "fields": {"n": {}}}
    ends = {
        "resources": {"files": {"report": {"csv_file": {"path": "out"}}}},
        "outputs": [{"name": "report", "to": {"file": "report"}, "fields": ["n"]}],
    }
    demand = project.write("demand.yaml", json.dumps({"name": "report", "main_source": main, **ends}))
    with subprocess.Popen([sys.executable, "-c", script, "run", demand], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"\n"
            time.sleep(0.3)
            process.terminate()
            assert process.wait(60) == 143
        finally:
            process.kill()
