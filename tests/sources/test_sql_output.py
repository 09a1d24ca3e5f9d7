"""A table as an output, on SQLite, PostgreSQL and MariaDB."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, date, datetime, time
from decimal import Decimal
from time import sleep

import pytest

from scalim_cli import api
from scalim_cli.publish.targets.database.target import DatabaseTarget
from tests.sources.conftest import PASSWORD

SALES = "month,region,amount\n2025-01,North,10.25\n2025-02,South,0.10\n2025-02,,7.00\n"
OLD = [("2024-12", "East", 1), ("2025-02", "West", 2)]
NEW = [("2025-01", "North", 10.25), ("2025-02", "South", 0.1), ("2025-02", None, 7)]
FIELDS = "fields: [month, region, amount]"
SOURCE = "{path: sales.csv, params: {types: {month: str}}}"


class Sqlite:
    def __init__(self, path):
        self.path, self.url = path, f"sqlite:///{path}"

    def execute(self, statement):
        with closing(sqlite3.connect(self.path, isolation_level=None)) as connection:
            return connection.execute(statement).fetchall()


class Mart:
    def __init__(self, kind, server, project):
        self.kind, self.server, self.project, self.sql = kind, server, project, server.execute
        self.clear()
        project.write("sales.csv", SALES)

    def clear(self):
        self.sql("drop view if exists mart_view")
        for name in ("revenue", "other"):
            self.sql(f"drop table if exists {name}")

    def with_old_rows(self, more=""):
        self.sql(f"create table revenue (month varchar(7), region varchar(9), amount decimal(8, 2)) {more}")
        self.sql("insert into revenue values ('2024-12', 'East', 1), ('2025-02', 'West', 2)")
        return self

    def rows(self, table="revenue"):
        found = self.sql(f"select month, region, amount from {table} order by month, amount")
        return [(month, region, float(amount)) for month, region, amount in found]

    def has(self, table):
        if self.kind == "sqlite":
            return bool(self.sql(f"select 1 from sqlite_master where name = '{table}'"))
        return bool(self.sql(f"select 1 from information_schema.tables where table_name = '{table}'"))

    def demand(self, keys="mode: replace", more="", source=SOURCE, name="d.yaml", fields=FIELDS):
        output = f"{{name: t, to: {{url_env: MART}}, table: revenue, {fields}, {keys}}}"
        return self.project.write(name, f"main_source: {source}\noutputs:\n- {output}\n{more}")

    def read(self, query):
        return f"{{loader: ^sql, params: {{url_env: MART, query: {json.dumps(query)}}}}}"


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def mart(request, project, monkeypatch):
    kind = request.param
    server = Sqlite(project / "mart.db") if kind == "sqlite" else request.getfixturevalue(kind)
    monkeypatch.setenv("MART", server.url)
    yield (made := Mart(kind, server, project))
    made.clear()


def only(*kinds):
    return pytest.mark.parametrize("mart", kinds, indirect=True)


def failure(file, action=api.run):
    with pytest.raises(api.ScalimError) as caught:
        action(file)
    assert PASSWORD not in str(caught.value)
    return str(caught.value)


A_FILE = f"- {{to: out/copy.csv, {FIELDS}}}\n"


def test_replace_append_and_replace_by(mart):
    mart.with_old_rows().sql("create index by_month on revenue (month)")
    for _ in range(2):
        api.run(mart.demand("mode: replace, replace_by: [month]"))
        assert mart.rows() == [OLD[0], *NEW]
    api.run(mart.demand("mode: replace, replace_by: [month, region]"))  # A blank matches a blank.
    assert mart.rows() == [OLD[0], *NEW]
    api.run(mart.demand("mode: replace, replace_by: month, where: amount > 99"))
    assert mart.rows() == [OLD[0], *NEW]
    api.run(mart.demand())
    assert mart.rows() == NEW
    api.run(mart.demand("mode: append"))
    assert mart.rows() == [row for row in NEW for _ in range(2)]
    mart.sql("drop index by_month" + " on revenue" * (mart.kind == "mariadb"))  # It has stayed.


def test_replace_by_warns_when_no_rows_replace_the_old_ones(mart):
    assert not api.run(mart.with_old_rows().demand("mode: replace, replace_by: month")).warnings
    [warning] = api.run(mart.demand("mode: replace, replace_by: month, where: amount > 99")).warnings
    assert warning.startswith("table 'revenue': ") and "deleted none of the old ones" in warning


def night(mart, project, *keys):
    project.write("k.csv", "k,v\n" + "".join(f"{key},1\n" for key in keys))
    return mart.demand("mode: replace, replace_by: k", source="k.csv", fields="fields: [k, v]")


@only("sqlite")
def test_replace_by_follows_a_key_between_text_and_numbers_in_a_table_made_from_no_rows(mart, project):
    api.run(night(mart, project))
    for keys in (["10", "A1", "007"], ["10", "7"], ["10", "A1"]):
        api.run(night(mart, project, *keys))
    assert sorted(str(k) for (k,) in mart.sql("select k from revenue")) == ["007", "10", "7", "A1"]


def test_replace_by_finds_a_date_that_a_text_column_spells_with_a_time(mart, project):
    mart.sql("create table revenue (k varchar(30), v integer)")
    mart.sql("insert into revenue values ('2025-01-01 00:00:00', 5), ('2025-01-01 09:00:00', 6), ('x', 7)")
    api.run(night(mart, project, "2025-01-01"))
    assert sorted(v for (v,) in mart.sql("select v from revenue")) == [1, 6, 7]


def test_replace_by_refuses_a_number_that_a_text_column_spells_another_way(mart, project):
    api.run(night(mart, project, "1.5", "2.0", "007", "A1"))
    api.run(night(mart, project, "1.5", "2.0"))
    api.run(night(mart, project, "7"))
    for keys in (["1.5", "2.25"], ["2"]):
        assert "for two codes" in failure(night(mart, project, *keys))
    assert sorted(k for (k,) in mart.sql("select k from revenue")) == ["007", "1.5", "2.0", "7", "A1"]


@only("postgres", "mariadb")
@pytest.mark.parametrize("action", ["cascade", "set null"])
def test_replace_never_empties_another_table_through_a_foreign_key(mart, project, action):
    mart.sql("create table revenue (k integer primary key, v integer)")
    mart.sql(f"create table other (k integer, foreign key (k) references revenue (k) on delete {action})")
    try:
        api.run(night(mart, project, 1, 2))
        mart.sql("insert into other values (1)")
        api.run(night(mart, project, 2))
        assert "rows of 'other'" in failure(night(mart, project, 1))
        keys = {"source": "k.csv", "fields": "fields: [k, v]"}
        assert "rows of 'other'" in failure(mart.demand(**keys))
        assert [k for (k,) in mart.sql("select k from other")] == [1]
        child = "- {to: {url_env: MART}, table: other, mode: replace, fields: [k]}"
        api.run(mart.demand(more=child, **keys))
        assert [k for (k,) in mart.sql("select k from other")] == [1]
    finally:
        mart.sql("drop table other")


@only("postgres")
def test_a_table_in_a_schema_through_the_command(mart, project):
    mart.sql("create schema mart")
    output = f"{{to: {{url_env: MART}}, table: mart.revenue, mode: replace, replace_by: [month], {FIELDS}}}"
    project.write("d.yaml", f"main_source: {SOURCE}\noutputs: [{output}]")
    said = project.scalim("run", "d.yaml").stderr
    assert "Wrote mart.revenue in $MART: 3 rows" in said and mart.rows("mart.revenue") == NEW
    mart.sql("drop schema mart cascade")


def test_an_sqlite_file_by_its_path_beside_a_file(project):
    project.write("sales.csv", SALES)
    output = f"{{to: ['{{folder}}/mart.db', out/a.csv], table: revenue, mode: replace, {FIELDS}}}"
    head = f"vars: {{folder: {{default: out}}}}\nmain_source: {SOURCE}\noutputs: [{output}]\n"
    failure(project.write("d.yaml", head + "checks: [{output: output_1, min_rows: 9}]"))
    assert not (project / "out/mart.db").exists()
    project.write("d.yaml", head)
    assert "Wrote revenue in out/mart.db: 3 rows" in project.scalim("run", "d.yaml").stderr
    assert Sqlite(project / "out/mart.db").execute("select * from revenue") == NEW
    assert len(project.csv("out/a.csv")) == 4


@pytest.mark.parametrize("in_arrow", [False, True])
def test_a_new_table_gives_back_every_value_under_any_name(mart, project, in_arrow, request):
    import pyarrow as pa
    import pyarrow.parquet as pq

    if in_arrow:
        request.getfixturevalue("native")
    texts = ["007", "", "'); drop table other; --", 'a "b",\n\\.\n\\N\t%s ? :x', "=1+1 😀 "]
    values = {
        "text": texts,
        "whole": [2**62, -1, 0, 7, None],
        "exact": [Decimal("1234567890123.45"), Decimal("-0.10"), Decimal(0), Decimal(3), None],
        "near": [0.1, 1e300, -2.5, 1 / 3, None],
        "day": [date(2025, 1, 31)] * 4 + [None],
        "moment": [datetime(2025, 1, 31, 1, 2, 3, 456789)] * 4 + [None],
        "instant": [datetime(2025, 1, 31, 1, tzinfo=UTC)] * 4 + [None],
        "clock": [time(1, 2, 3)] * 4 + [None],
        "flag": [True, False, True, False, None],
    }
    pq.write_table(pa.table(values), project / "in.parquet")
    name, header = "a\"b`c'; -- %s :x ?", 'drop" `%(x)s values (%s) %'
    fields = {key: {"name": header} if key == "text" else {} for key in values}
    output = {"to": {"url_env": "MART"}, "table": name, "mode": "replace", "fields": list(values)}
    demand = {
        "main_source": {"path": str(project / "in.parquet"), "fields": fields},
        "outputs": [output | {"replace_by": list(values)}],
    }
    for _ in range(2):
        api.run(demand)
    mark = "`" if mart.kind == "mariadb" else '"'
    quoted = mark + name.replace(mark, mark * 2) + mark
    if mart.kind == "mariadb":  # Its helper splits statements at each semicolon.
        import pymysql

        login = {"user": "tester", "password": PASSWORD, "database": "shop", "autocommit": True}
        with pymysql.connect(host="127.0.0.1", port=mart.server.port, **login) as connection:
            connection.cursor().execute(f"rename table {quoted} to other")
    else:
        mart.sql(f"alter table {quoted} rename to other")
    back = mart.read("select * from other")
    rows = api.run(
        project.write("back.yaml", f"main_source: {back}\noutputs: [{{to: b.jsonl, fields: [whole]}}]")
    )
    assert rows.total_rows == 5
    found = dict(zip(values, map(list, zip(*mart.sql("select * from other"), strict=True)), strict=True))
    for key in ("text", "whole", "near", "flag"):
        assert found[key] == values[key]
    assert [Decimal(str(value)) for value in found["exact"][:4]] == values["exact"][:4]
    for key in ("day", "moment", "clock"):
        assert str(found[key][0]).zfill(8) == str(values[key][0]) and found[key][4] is None
    if mart.kind == "mariadb":
        assert mart.sql("select max(unix_timestamp(instant)) from other") == [(1738285200,)]
    else:
        assert datetime.fromisoformat(str(found["instant"][0])) == values["instant"][0]


@pytest.mark.parametrize(
    ("declared", "bad", "good", "words"),
    [
        ("decimal(8, 2)", "1.005", "1.500", "would round"),
        ("integer", "1.5", "2.00", "would round"),
        ("varchar(3)", "'abc '", "'äöü'", "would cut"),
        ("integer", "'007'", "'7'", "cannot hold"),
        ("double precision", "amount / 3", "amount / 4", "would round"),
        ("date", "moment", "date(moment)", "would drop the time"),
    ],
)
def test_a_value_that_its_column_would_change_fails(mart, project, declared, bad, good, words):
    mart.sql(f"create table revenue (X {declared}, extra integer default 4)")
    project.write("sales.csv", "amount,moment\n10.25,2025-01-31 10:00:00\n")

    def demand(formula):
        more = f"fields: {{x: {json.dumps(formula)}}}"
        return mart.demand(source="sales.csv", fields="fields: [x]", more=more)

    api.run(demand(good))
    before = mart.sql("select * from revenue")
    assert words in failure(demand(bad))
    assert mart.sql("select * from revenue") == before and [row[1] for row in before] == [4]


def test_a_failed_check_or_load_leaves_the_old_rows_and_no_new_table(mart, project):
    mart.with_old_rows()
    new = f"- {{to: {{url_env: MART}}, table: other, mode: append, {FIELDS}}}\n" + A_FILE
    assert "9" in failure(mart.demand(more=new + "checks: [{output: t, min_rows: 9}]"))
    message = failure(mart.demand(more=new + "fields: {cost: amount}", fields="fields: [month, cost]"))
    assert "has no column 'cost'" in message
    assert mart.rows() == OLD and not mart.has("other") and not (project / "out/copy.csv").exists()


def test_a_file_that_cannot_be_replaced_leaves_the_old_rows(mart, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("scalim_cli.publish.targets.local.replace", refuse)
    assert "cannot replace" in failure(mart.with_old_rows().demand(more=A_FILE))
    assert mart.rows() == OLD


KILLED = """
import os, signal
from scalim_cli import api
from scalim_cli.publish.targets.local import LocalFiles
LocalFiles.commit = lambda self: os.kill(os.getpid(), signal.SIGKILL)  # With all the rows loaded.
api.run("d.yaml")
"""


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL")
def test_a_kill_leaves_the_old_rows(mart, project):
    mart.with_old_rows().demand(more=A_FILE)
    assert subprocess.run([sys.executable, "-c", KILLED], cwd=project.folder).returncode == -signal.SIGKILL
    assert mart.rows() == OLD
    api.run(project / "d.yaml")
    assert mart.rows() == NEW


@pytest.mark.parametrize("moment", ["load", "commit"])
def test_a_dropped_connection_leaves_the_old_rows_and_the_old_files(mart, project, monkeypatch, moment):
    from scalim_cli.publish.targets.database.dialects import SESSIONS

    kind = SESSIONS[mart.kind.replace("postgres", "postgresql")]
    real = getattr(kind, moment)

    def dropping(session, *arguments):
        if mart.kind == "postgres":
            mart.sql(f"select pg_terminate_backend({session._driver.info.backend_pid}, 5000)")
        elif mart.kind == "mariadb":
            mart.sql(f"kill {session._driver.thread_id()}")
        else:
            session._driver.close()
        real(session, *arguments)

    monkeypatch.setattr(kind, moment, dropping)
    old = project.write("out/copy.csv", "old\n")
    assert "revenue in $MART" in failure(mart.with_old_rows().demand(more=A_FILE))
    assert mart.rows() == OLD and old.read_text() == "old\n"


@only("postgres", "mariadb")
def test_two_runs_at_once_do_not_double_the_rows(mart, project, monkeypatch):
    real, others = DatabaseTarget.commit, []
    waits = {
        "postgres": "select 1 from pg_locks where not granted",
        "mariadb": "select 1 from information_schema.processlist where info like 'delete%'",
    }

    def commit(target):
        code = "from scalim_cli import api; api.run('d.yaml')"
        others.append(subprocess.Popen([sys.executable, "-c", code], cwd=project.folder))
        while others[0].poll() is None and not mart.sql(waits[mart.kind]):
            sleep(0.05)
        real(target)

    monkeypatch.setattr(DatabaseTarget, "commit", commit)
    api.run(mart.with_old_rows().demand())
    assert others[0].wait() == 0 and mart.rows() == NEW


@only("mariadb")
@pytest.mark.parametrize("engine", ["MyISAM", "Aria", "MEMORY"])
def test_an_engine_without_transactions_is_refused(mart, engine):
    assert "cannot take back" in failure(mart.with_old_rows(f"engine = {engine}").demand())
    assert mart.rows() == OLD


def test_a_table_that_the_run_reads_is_refused_but_its_name_elsewhere_is_not(mart):
    mart.with_old_rows().sql("create table other as select month, region, amount as revenue from revenue")
    mart.sql("create view mart_view as select * from revenue")
    for query in ("select * from revenue", "select r.* from other o, revenue r", "select * from mart_view"):
        assert "which this run also writes" in failure(mart.demand(source=mart.read(query)))
    query = (
        "select month, region, revenue * 2 as amount from other /* from revenue */ order by month, revenue"
    )
    api.run(mart.demand(source=mart.read(query)))
    assert mart.rows() == [("2024-12", "East", 2), ("2025-02", "West", 4)]


def test_a_workflow_loads_all_its_runs_or_none_beside_its_snapshot(mart, project):
    mart.with_old_rows().sql("create table other as select * from revenue")
    mart.demand(source=mart.read("select * from other where amount = 1"), name="a.yaml")
    mart.demand(source=mart.read("select * from other where amount = 1"), name="sub/b.yaml")
    runs = "[{id: a, demand: a.yaml}, {id: b, demand: sub/b.yaml}, {id: c, demand: c.yaml}]"
    workflow = project.write("w.yaml", f"workflow: {{runs: {runs}}}")
    mart.demand(name="c.yaml", more="checks: [{output: t, min_rows: 9}]")
    failure(workflow, api.run_workflow)
    mart.demand(name="c.yaml", source=mart.read("select * from revenue"))
    assert "which this run also writes" in failure(workflow, api.run_workflow)
    mart.demand("mode: append", name="c.yaml")
    assert "differ in mode" in failure(workflow, api.run_workflow)
    assert mart.rows() == OLD
    mart.demand(name="c.yaml")
    assert "revenue in $MART: 5 rows" in project.scalim("workflow", "w.yaml").stderr
    assert mart.rows() == [OLD[0], OLD[0], *NEW]


def test_select_publishes_only_the_chosen_table_or_file(project, monkeypatch):
    monkeypatch.delenv("MART", raising=False)
    mart = Mart("sqlite", Sqlite(project / "mart.db"), project)
    mart.demand(more=f"- {{to: mart.db, table: other, mode: append, {FIELDS}}}\n" + A_FILE)
    workflow = project.write("w.yaml", "workflow: {runs: [{id: a, demand: d.yaml}]}")
    for chosen in ("other", "mart.db"):
        api.run_workflow(workflow, select=[chosen])
    assert len(mart.rows("other")) == 6 and not (project / "out/copy.csv").exists()
    api.run_workflow(workflow, select=["out/copy.csv"])
    assert len(mart.rows("other")) == 6 and (project / "out/copy.csv").exists()


@only("postgres")
def test_no_rows_make_no_table_of_guessed_types(mart):
    result = api.run(mart.demand("mode: replace, where: amount > 99"))
    assert not mart.has("revenue") and any("not created yet" in text for text in result.warnings)


@only("postgres", "mariadb")
def test_a_bad_url_is_never_shown(mart, monkeypatch):
    url = mart.server.url
    for bad in (
        url.replace("tester", "nobody"),
        url.replace(PASSWORD, f"a@{PASSWORD}"),
        f"{url}?x={PASSWORD}",
    ):
        monkeypatch.setenv("MART", bad)
        assert bad not in failure(mart.demand())
    monkeypatch.delenv("MART")
    assert "MART, the `url_env` of table 'revenue', is not set" in failure(mart.demand())


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("to: m.db, table: t", "'mode' is missing"),
        ("to: m.db, mode: append", "'table' is missing"),
        ("to: m.db, table: t, mode: append, replace_by: month", "append deletes no rows"),
        ("to: m.db, table: t, mode: replace, replace_by: mnth", "did you mean 'month'"),
        ("to: m.db, table: t, mode: replace, totals: {fields: [amount]}", "cannot have totals"),
        ("to: m.db, table: t, mode: replace, title: T", "only an output to a book"),
        ("to: m.db, table: 't{month}', mode: replace", "would not be filled in"),
        ("to: m.csv, table: t, mode: replace", "only an output to a database"),
        (f"to: 'postgresql://u:{PASSWORD}@127.0.0.1/m', table: t, mode: replace", "url_env"),
    ],
)
def test_keys_that_do_not_fit_are_refused(project, keys, words):
    file = project.write("d.yaml", f"main_source: sales.csv\noutputs: [{{{keys}, {FIELDS}}}]")
    assert words in failure(file)


def test_a_database_is_no_attachment(project):
    mail = "mail: [{from: a@example.com, to: b@example.com, subject: S, attach: m.db}]"
    output = f"{{to: m.db, table: t, mode: append, {FIELDS}}}"
    file = project.write("d.yaml", f"main_source: sales.csv\noutputs: [{output}]\n{mail}")
    assert "unknown resource 'm.db'" in failure(file)


def test_a_missing_import_is_the_only_fault_of_a_table_output(project):
    demand = """
imports: {c: common.yaml}
main_source: {$import: c.orders}
outputs:
  - {to: mart.db, table: t, mode: replace, replace_by: [day], aggregate: {$import: c.by_day}}
"""
    done = project.scalim("validate", project.write("d.yaml", demand), status=1)
    assert "there is no file 'common.yaml'" in done.stderr
    assert "unknown column" not in done.stderr
