"""Completed periods, moving windows, `first` and `last` over random tables give what DuckDB gives."""

import csv
import tempfile
from datetime import date, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import scalim_cli
from tests.conftest import effort, on_both_paths
from tests.oracle.shop import load
from tests.oracle.test_reshaping import AMOUNTS

DAYS = st.integers(0, 25).map(lambda number: date(2023, 11, 20) + timedelta(5 * number))
ROWS = st.lists(st.tuples(st.sampled_from([None, *"ab"]), DAYS, AMOUNTS), min_size=1, max_size=12)
STARTS = {
    "day": "day",
    "week": "week_start(day)",
    "month": "month_start(day)",
    "quarter": "quarter_start(day)",
}
GROUPS = """
with groups as (
    select k, date_trunc('{every}', day)::date p, sum(n) s, count(*) c, max(n) top,
        first(n order by day, i) opening, last(n order by day, i) closing
    from t group by all),
periods as (select unnest(generate_series(min(p), max(p), interval 1 {every}))::date p from groups),
completed as (
    select keys.k, periods.p, coalesce(s, 0) s, coalesce(c, 0) c, top, opening, closing
    from (select distinct k from t) keys cross join periods
    left join groups on groups.k is not distinct from keys.k and groups.p = periods.p)
select *, if(count(*) over w = {size}, sum(s) over w, null),
    if(count(*) over w = {size}, avg(top) over w, null)
from completed window w as (partition by k order by p rows {size} - 1 preceding) order by k nulls first, p
"""
DETAILS = """
select i, if(count(*) over w = {size}, coalesce(sum(n) over w, 0), null),
    if(count(*) over w = {size}, avg(n) over w, null)
from t window w as (partition by k order by i rows {size} - 1 preceding) qualify i % 3 > 0 order by i
"""


def cells(row):
    texts = ["" if cell is None else str(cell) for cell in row]
    return [round(float(text), 8) if text[-1:].isdigit() and "-" not in text[1:] else text for text in texts]


def outputs(every, size):
    def moving(summed, averaged, **more):
        options = {"periods": size, "partition_by": ["k"], **more}
        return {
            "total": {"moving_sum": {"field": summed, **options}},
            "mean": {"moving_avg": {"field": averaged, **options}},
        }

    fields = {"s": {"sum": "n"}, "c": {"count": {}}, "top": {"max": "n"}}
    fields |= {
        "opening": {"first": {"field": "n", "by": "day"}},
        "closing": {"last": {"field": "n", "by": "day"}},
    }
    fields |= moving("s", "top")
    aggregate = {"group_by": ["k", {"p": STARTS[every]}], "complete": {"field": "p", "every": every}}
    details = {"windows": moving("n", "n", order_by="i"), "having": "i % 3 > 0"}
    return [
        {"to": "groups.csv", "aggregate": {**aggregate, "fields": fields}, "fields": ["k", "p", *fields]},
        {"to": "details.csv", **details, "fields": ["i", "total", "mean"]},
    ]


@pytest.mark.parametrize("every", STARTS)
@effort(0.15)
@given(rows=ROWS, size=st.integers(1, 4), batch_size=st.sampled_from([1, 3, 1000]))
@on_both_paths
def test_completed_periods_and_moving_windows_are_duckdbs(every, rows, size, batch_size):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        with Path("t.csv").open("w", newline="") as file:
            csv.writer(file).writerows([["i", "k", "day", "n"], *((i, *row) for i, row in enumerate(rows))])
        source = {"path": "t.csv", "params": {"skip_footer": 0}}  # A random row can add up others.
        scalim_cli.run({"main_source": source, "outputs": outputs(every, size)}, batch_size=batch_size)
        database = load("t", "i int, k text, day date, n decimal(9,2)", [(i, *r) for i, r in enumerate(rows)])
        for name, sql in (("groups.csv", GROUPS), ("details.csv", DETAILS)):
            found = list(csv.reader(Path(name).read_text("utf-8").splitlines()))[1:]
            expected = database.execute(sql.format(every=every, size=size)).fetchall()
            assert list(map(cells, found)) == list(map(cells, expected))
