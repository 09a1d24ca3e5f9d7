"""Random tables, reshaped, give what DuckDB gives: at any batch size, on disk too, in Arrow or not."""

import csv
import tempfile
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import scalim_cli
from tests.conftest import effort, on_both_paths
from tests.oracle.shop import load

AMOUNTS = st.none() | st.integers(-300, 300).map(lambda cents: Decimal(cents * 25).scaleb(-2))
ROWS = st.lists(
    st.tuples(st.sampled_from([None, *"abc"]), st.sampled_from([None, 1, 2]), AMOUNTS, AMOUNTS), max_size=12
)
COLUMNS = {"a": ["k", "g", "m1", "m2"], "b": ["k", "g", "m1", "other"]}
# A row that the other side has too gets a number of its own, and the rest are counted within their key.
NUMBERED = """(select *, if(twin, -1 - i, row_number() over (partition by k, g, twin order by i)) as nth
from (select *, exists(from {1} o where (o.i, o.k, o.g, o.m1) is not distinct from (t.i, t.k, t.g, t.m1)) twin
    from {0} t))"""


def prepared(*steps):
    return {"main_source": {"path": "a.csv", "prepare": list(steps)}}


def rollup(keys):
    figures = {"s": {"sum": "other"}, "c": {"count": "other"}, "top": {"max": "other"}}
    step = {"aggregate": {"group_by": keys, "fields": figures}}
    lookup = {"path": "b.csv", "prepare": [step], "on": keys, "fields": list(figures)}
    where = " and ".join([*(f"a.{key} = b.{key}" for key in keys), "true"])
    sql = f"select a.i, coalesce(sum(other), 0), count(other), max(other) from a left join b on {where}"
    return {"main_source": "a.csv", "sources": {"r": lookup}}, "i s c top", sql + " group by a.i order by a.i"


def join(keys, how):
    on = " and ".join([*(f"a.{key} = b.{key}" for key in keys), "true"])
    sql = f"select a.i, b.i, a.m1, b.m1, m2, other from a {how} join b on {on} order by a.i, b.i"
    return (
        prepared({"join": {"with": "b.csv", "on": keys, "how": how}}),
        "i i_right m1 m1_right m2 other",
        sql,
    )


def as_of(keys, within=None):
    firsts = [
        {"where": "k is not None and m1 is not None"},
        {"distinct": {"by": [*keys, "m1"], "order_by": "$row"}},
    ]
    limits = {"at": "m2", "from": "m1"} | ({} if within is None else {"within": within})
    lookup = {"path": "b.csv", "prepare": firsts, "on": keys, "as_of": limits, "fields": ["other"]}
    table = f"select distinct on ({', '.join([*keys, 'm1'])}) * from b where k is not null and m1 is not null"
    on = " and ".join([*(f"a.{key} = r.{key}" for key in keys), "a.m2 >= r.m1"])
    found = "other" if within is None else f"if(a.m2 - r.m1 <= {within}, other, null)"
    sql = f"select a.i, {found} from a asof left join ({table} order by i) r on {on} order by a.i"
    return {"main_source": "a.csv", "sources": {"r": lookup}}, "i other", sql


WINDOWS = {
    "sum": {"running_sum": {"field": "m1", "partition_by": ["k"]}},
    "n": {"row_number": {"partition_by": ["k", "g"]}},
    "before": {"lag": {"field": "m2", "offset": 2}},
}
ORDERED_WINDOWS = {
    "sum": {"running_sum": {"field": "m1", "partition_by": ["k"], "order_by": "m2"}},
    "n": {"row_number": {}},
    "before": {"lag": {"field": "m2", "order_by": ["-g"]}},
}
FIGURES = {
    "mid": {"median": "m1"},
    "high": {"percentile": {"field": "m1", "at": 0.75}, "where": "g == 1"},
    "s": {"sum": "m1 * 2", "where": "m2 > 0"},
    "n": {"count": {}, "where": "m2 > 0"},
    "d": {"count_distinct": {"fields": ["g", "m1"]}, "where": "m2 > 0"},
    "low": {"min": "m1", "where": "g == 2"},
}

JOBS = {
    "as of": as_of(["k"]),
    "as of, within": as_of(["k"], 20.3),
    "bands": as_of([]),
    "windows": (
        {"main_source": "a.csv", "outputs": {"where": "i != 3", "order_by": ["-i"], "windows": WINDOWS}},
        "i sum n before",
        "select i, coalesce(sum(m1) over (partition by k order by i desc), 0), "
        "row_number() over (partition by k, g order by i desc), lag(m2, 2) over (order by i desc) "
        "from a where i != 3 order by i desc",
    ),
    "windows in their own order": (
        {"main_source": "a.csv", "outputs": {"order_by": ["-i"], "limit": 5, "windows": ORDERED_WINDOWS}},
        "i sum n before",
        "select i, coalesce(sum(m1) over (partition by k order by m2, i), 0), "
        "row_number() over (order by i desc), lag(m2) over (order by g desc, i) "
        "from a order by i desc limit 5",
    ),
    "medians and conditions": (
        prepared({"where": "m1 is not None"}, {"aggregate": {"group_by": ["k"], "fields": FIGURES}}),
        "k mid high s n d low",
        "select k, median(m1::double), quantile_cont(m1::double, 0.75) filter (g = 1), "
        "coalesce(sum(m1 * 2) filter (m2 > 0), 0), count(*) filter (m2 > 0), "
        "count(distinct (g, m1)) filter (m2 > 0 and g is not null), min(m1) filter (g = 2) "
        "from a where m1 is not null group by k order by k nulls first",
    ),
    "aggregate": (
        prepared({"aggregate": {"group_by": ["k"], "fields": {"s": {"sum": "m1"}, "low": {"min": "m2"}}}}),
        "k s low",
        "select k, coalesce(sum(m1), 0), min(m2) from a group by k order by k nulls first",
    ),
    "distinct": (
        prepared({"distinct": {"by": ["k", "g"], "order_by": ["-m1", "$row"]}}),
        "i m2",
        "select i, m2 from a qualify coalesce(k, g::text) is null "
        "or row_number() over (partition by k, g order by m1 desc, i) = 1 order by i",
    ),
    "unpivot": (
        prepared({"unpivot": {"keep": ["i", "k"], "drop": ["g"]}}),
        "i k name value",
        "select i, k, name, value from (unpivot a on m1, m2) order by i, name",
    ),
    "union": (
        {"main_source": {"union": ["a.csv", "b.csv"]}},
        "k m1 m2 other",
        "select k, m1, m2, other from (select 1 as t, * from a union all by name select 2 as t, * from b) "
        "order by t, i",
    ),
    "pair": (
        {"main_source": {"pair": {"left": "a.csv", "right": "b.csv", "on": ["k", "g"]}}},
        "side k g i i_right m1_right m2 other",
        "select case when r.i is null then 'left' when l.i is null then 'right' else 'both' end, "
        "coalesce(l.k, r.k), coalesce(l.g, r.g), l.i, r.i, r.m1, m2, other "
        f"from {NUMBERED.format('a', 'b')} l full join {NUMBERED.format('b', 'a')} r "
        "on l.k = r.k and l.g = r.g and l.nth = r.nth order by l.i, r.i",
    ),
    "left join": join(["k", "g"], "left"),
    "inner join": join(["k"], "inner"),
    "join on amounts": join(["m1"], "left"),
    "join to all": join([], "inner"),
    "tree": (
        prepared(
            {"compute": {"up": "None if g is None or i < g else i - g"}},
            {"tree": {"id": "i", "parent": "up", "label": "k"}},
        ),
        "i depth level_1 level_2 level_4",
        "with recursive t as (select i, k, if(i >= g, i - g, null) as up from a), "
        "walk as (select i, [k] as path from t where up is null "
        "union all select t.i, list_append(path, k) from t join walk on t.up = walk.i) "
        "select i, depth, shown[1], shown[2], shown[4] from (select i, len(path) as depth, "
        "if(exists(from t where up = walk.i), path, path[:len(path) - 1]) as shown from walk) order by i",
    ),
    "rollup": rollup(["k", "g"]),
    "rollup to one row": rollup([]),
}


def as_data(part):
    """A demand whose files hold no totals, since a random row with a blank label can add up others."""
    if isinstance(part, list):
        return list(map(as_data, part))
    if part in ("a.csv", "b.csv"):
        part = {"path": part}
    if not isinstance(part, dict):
        return part
    own = {"path": part["path"], "params": {"skip_footer": 0}} if "path" in part else {}
    return {key: as_data(value) for key, value in part.items() if key not in own} | own


def cells(row):
    texts = ["" if cell is None else str(cell) for cell in row]
    return [Decimal(text) if text.lstrip("-")[:1].isdigit() else text for text in texts]


@pytest.mark.parametrize("job", JOBS)
@effort(0.15)
@given(a=ROWS, b=ROWS, batch_size=st.sampled_from([1, 3, 1000]), spills=st.booleans())
@on_both_paths
def test_reshaped_rows_are_duckdbs(job, a, b, batch_size, spills):
    demand, fields, sql = JOBS[job]
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        if spills:
            patch.setattr("scalim_cli.columns.buckets.HELD_BYTES", 3000)
            patch.setattr("scalim_cli.engine.operators.pairing._CHUNK_CELLS", 20)
            patch.setattr("scalim_cli.engine.operators.distinct._JUDGED_ROWS", 2)
            patch.setattr("scalim_cli.columns.native_index.ROWS_AT_ONCE", 2)
            for module in ("pairing", "distinct"):
                patch.setattr(f"scalim_cli.engine.operators.{module}.CHUNK_ROWS", 2)
        for name, rows in (("a", a), ("b", b)):
            header, numbered = ["i", *COLUMNS[name]], [(i, *row) for i, row in enumerate(rows)]
            with Path(f"{name}.csv").open("w", newline="") as file:
                csv.writer(file).writerows([header, *numbered])
            types = ["int", "text", "int", "decimal(9,2)", "decimal(9,2)"]
            database = load(name, ", ".join(map('"{}" {}'.format, header, types)), numbered)
        output = {"to": "r.csv", "fields": fields.split(), **demand.get("outputs", {})}
        scalim_cli.run({**as_data(demand), "outputs": [output]}, batch_size=batch_size)
        with Path("r.csv").open(newline="") as file:
            found = list(csv.reader(file))[1:]
    assert list(map(cells, found)) == list(map(cells, database.execute(sql).fetchall()))
