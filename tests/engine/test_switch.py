"""Many rows of a loader or a query go into Arrow midway, which changes no byte and no message."""

import sqlite3
from contextlib import closing
from decimal import Decimal
from random import Random

import pytest

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.switch import Native
from scalim_cli.engine import context, native_sort, sort
from scalim_cli.errors import RunError
from scalim_cli.events import EventType, Recorder
from scalim_cli.events.fallbacks import fallback_counts
from tests.conftest import seeds
from tests.engine.test_chunks import Tally
from tests.engine.test_native_operators import POOLS
from tests.reports import table, written

NOT_FOR_ARROW = {
    "mixed": [1, 2.5, Decimal(3)],
    "vast": [2**70, 1],
    "odd": [Decimal("1E+3"), Decimal("-0"), Decimal(5)],
    "blank": [None],
}
OUTPUTS = [
    "fields: [n, a, b]",
    "fields: [n, a, b]\norder_by: [a]",
    "fields: [n, a, b]\norder_by: [-b, a]\nlimit: 150",
    "fields: [a, n, b]\ntotals: {fields: [n]}",
]


@pytest.fixture
def switch(monkeypatch):
    monkeypatch.setattr(sort, "RUN_BYTES", 20_000)

    def to(after_cells, **sizes):
        native = (
            None
            if after_cells is None
            else Native(from_cells=after_cells, needs_work=False, least_batch_size=1, **sizes)
        )
        monkeypatch.setattr(context, "native_path", lambda engine: native)

    return to


def drifting(random, size):
    """Values whose type may change along the way."""
    pools = {**POOLS, **NOT_FOR_ARROW}
    first, other = (
        random.choice(list(pools.values())),
        random.choice(["blank", "mixed", "vast", "odd", "int"]),
    )
    start = random.randrange(2 * size)
    odd = range(start, start + random.choice([1, 40, size]))
    return [random.choice([*(pools[other] if at in odd else first), None]) for at in range(size)]


@seeds(100)
def test_rows_that_go_into_arrow_midway_give_the_same(seed, switch, tmp_path):
    random = Random(seed)
    rows = table("n a b", *zip(range(300), drifting(random, 300), drifting(random, 300), strict=True))
    text, size = random.choice(["", "", "main_source: {order_by: [b]}"]), random.choice([3, 20])

    def outcome(after_cells):
        switch(after_cells, most_rows=random.choice([2, 50]))
        try:
            lines, _ = written(
                tmp_path, iter(rows), OUTPUTS[seed % 4], text, columns="n a b", batch_size=size
            )
        except RunError as error:
            return error.message
        return lines

    assert outcome(random.choice([100, 500])) == outcome(None)


@pytest.mark.parametrize("value", [1.5, Decimal(1), None])
@pytest.mark.parametrize(("given", "sizes"), [(iter, [10, 10, 30, 30, 20]), (list, [30, 30, 30, 10])])
def test_a_large_source_travels_in_chunks_unless_a_listener_could_tell(value, given, sizes, switch, tmp_path):
    switch(90, most_rows=35)
    rows = table("n a", *((n, value) for n in range(100)))
    for listener, expected in (Tally, sizes), (Recorder, [10] * 10):
        seen = listener({EventType.BATCH_END})
        written(tmp_path, given(rows), "fields: [n, a]", columns="n a", batch_size=10, components=[seen])
        assert [event.payload.row_count for event in seen.events] == expected


def test_a_query_is_sorted_in_arrow_but_for_a_column_of_mixed_types(switch, tmp_path, monkeypatch):
    rows = [(n * 7 % 500, n if n % 3 else f"t{n}") for n in range(500)]
    with closing(sqlite3.connect(tmp_path / "a.db")) as database, database:
        database.execute("create table t (a, b)")
        database.executemany("insert into t values (?, ?)", rows)
    sorted_natively, row_order = [], native_sort.row_order
    monkeypatch.setattr(native_sort, "row_order", lambda keys: sorted_natively.append(1) or row_order(keys))
    switch(100)
    params = f"{{url: 'sqlite:///{tmp_path}/a.db', query: select * from t}}"
    text, before = f"main_source: {{loader: ^sql, params: {params}}}", fallback_counts()
    lines, _ = written(tmp_path, [], "fields: [a, b]\norder_by: [a]", text, columns="a b", batch_size=50)
    assert lines[1:] == [f"{a},{b}" for a, b in sorted(rows)]
    assert sorted_natively
    assert fallback_counts() - before == {("field 'b'", "its values do not fit one Arrow type"): 10}


def test_a_short_sort_of_a_loader_never_imports_arrow(project):
    project.write("loaders.py", "def rows():\n    return ({'a': -n, 'b': n / 2} for n in range(30_000))\n")
    project.write(
        "demand.yaml",
        """
        name: short
        main_source: {source_id: main, loader: "loaders:rows", fields: {a: {}, b: {}}}
        resources: {files: {rows: {csv_file: {path: out}}}}
        outputs: [{name: rows, to: {file: rows}, fields: [a, b], order_by: [a]}]
        """,
    )
    flags = ["--allow-module", "loaders"]
    done = project.scalim("run", "demand.yaml", *flags, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "scalim_cli.engine.sort" in done.stderr
    assert "pyarrow" not in done.stderr
    assert project.csv("out/rows.csv")[1] == ["-29999", "14999.5"]


@pytest.mark.parametrize(
    ("output", "goes"),
    [
        ("fields: [a]", False),
        ("aggregate: {group_by: [a], fields: {n: {count: {}}}}", False),
        ("fields: [c]", False),
        ("fields: [c]\nwhere: a > 1", True),
        ("fields: [a]\norder_by: [a]", True),
    ],
)
def test_a_loaders_rows_go_into_arrow_only_for_formulas_and_sorts(output, goes, tmp_path, monkeypatch):
    monkeypatch.setattr(context, "native_path", lambda engine: Native(from_cells=1))
    converted, to_arrow = [], Batch.to_arrow
    monkeypatch.setattr(Batch, "to_arrow", lambda batch: converted.append(1) or to_arrow(batch))
    written(tmp_path, table("a b", (1, 2), (3, 4)), output, "fields: {c: {compute: a + b}}")
    assert bool(converted) == goes


@pytest.mark.parametrize("order", ["", "\norder_by: [-a]"])
def test_a_lost_number_is_found_at_the_end_of_a_long_chain(order, switch, tmp_path):
    switch(100)
    chain = "".join(f", c{n + 1}: {{compute: c{n} + 1}}" for n in range(300))
    rows = table("a b", *((n, None if n == 90 else 1) for n in range(200)))
    output, text = "fields: [a, c300]\ntotals: {fields: [c300]}", f"fields: {{c0: {{compute: a + b}}{chain}}}"
    with pytest.raises(RunError, match=r"row 91.*`a \+ b` in field 'c0'"):
        written(tmp_path, rows, output + order, text, batch_size=20)


@pytest.mark.parametrize("fan_in", [3, 64])
@pytest.mark.parametrize("distinct", [2, 50, 10**6])
def test_many_runs_in_arrow_merge_stably(fan_in, distinct, switch, tmp_path, monkeypatch):
    switch(1000, most_rows=400)
    monkeypatch.setattr(sort, "_FAN_IN", fan_in)
    random = Random(distinct)
    pairs = [(random.randrange(distinct), n) for n in range(12_000)]
    lines, _ = written(tmp_path, table("a n", *pairs), "fields: [a, n]\norder_by: [a]", batch_size=100)
    assert lines[1:] == [f"{a},{n}" for a, n in sorted(pairs)]
