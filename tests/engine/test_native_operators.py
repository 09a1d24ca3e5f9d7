"""Native groups, sorts and lookups give what the list forms give, on seeded random rows in tiny chunks."""

import csv
import pickle
from datetime import date, datetime, time
from decimal import Decimal
from random import Random

import pytest

from scalim_cli import api
from scalim_cli.columns import native_finder
from scalim_cli.columns.arrow import to_arrow
from scalim_cli.columns.batch import Batch, resized
from scalim_cli.columns.column import Column
from scalim_cli.columns.composite import CompositeColumn
from scalim_cli.engine import sort
from scalim_cli.engine.aggregate import native_pieces
from scalim_cli.engine.aggregate.groups import Groups
from scalim_cli.engine.context import Subject
from scalim_cli.errors import NOWHERE, ScalimError
from scalim_cli.events.fallbacks import fallback_counts
from scalim_cli.guards.double_counting import DoubleCountWatch
from scalim_cli.ir.outputs import Metric
from scalim_cli.ir.sources import SortKey
from tests.conftest import seeds

POOLS = {
    "int": [0, 1, -1, 7, 5000, -(10**9)],
    "huge": [2**62, -(2**63), 2**63 - 1, 1],
    "decimal": list(map(Decimal, ["1.5", "1.50", "-1.5", "0", "0.00", "2.125", "10", "-99999.01"])),
    "cents": list(map(Decimal, ["1.50", "-1.50", "0.00", "19.99"])),
    "long": list(map(Decimal, ["12345678901234567890.5", "1.5", "-0.000001"])),
    "float": [0.0, -0.0, 1.0, 0.1, 0.2, -2.5, 0.00001, 123456.75],
    "wild": [1e300, 1e-9, 0.1 + 0.2, 1e15, 2.0],
    "bool": [True, False],
    "text": ["a", "B", "", " ", "é", "ab", "10", "9", "\U0001f600", "\uffff"],
    "label": ["Oct 2023", "jan 2024", "2023-11", "Q1 2023", "x", "\vFeb\v2020", "2023-10-01T09:00+09:00"],
    "date": [date(2024, 1, 31), date(1900, 1, 1), date(2024, 2, 1)],
    "moment": [datetime(2024, 1, 1), datetime(2024, 1, 1, 9, 30), datetime(1960, 5, 5, 1)],
    "time": [time(0), time(9, 30), time(23, 59, 59, 5)],
}
AMOUNTS = ["int", "huge", "decimal", "cents", "long", "float", "wild", "bool"]
LISTED = {"text": ("b", "10", "zz"), "int": (7, 1), "label": ("x",)}


def chunks(random, kinds, size):
    """The same rows twice: in lists, and mostly in Arrow."""
    data = {}
    for field, kind in kinds.items():
        pool = POOLS[kind] + [None] * random.choice([0, 0, 2, 30])
        data[field] = random.choices(pool, k=size)
    step, share = random.choice([1, 3, 7, 100]), random.choice([1, 1, 0.8])
    whole = Batch(range(size), columns={field: Column(values) for field, values in data.items()})
    lists = [whole.slice(start, start + step) for start in range(0, size, step)]
    return lists, [converted(batch) if random.random() < share else batch for batch in lists]


def converted(batch):
    return Batch(
        batch.row_ids, columns={name: to_arrow(column) or column for name, column in batch.columns.items()}
    )


def spelt(batches):
    """Rows with their ids, as text, so that 1.5 differs from 1.50."""
    return [
        repr(row)
        for batch in batches
        for row in zip(batch.row_ids, *(column.to_list() for column in batch.columns.values()), strict=True)
    ]


@seeds(200)
def test_groups_totals_and_merges(seed, monkeypatch):
    random = Random(seed)
    monkeypatch.setattr(native_pieces, "WAITING_ROWS", random.choice([0, 10**6]))
    monkeypatch.setattr(native_pieces, "FEW_GROUPS", random.choice([0, 32]))
    kinds = {field: random.choice(list(POOLS)) for field in "abc"} | {"n": random.choice(AMOUNTS)}
    by = tuple("ab"[: random.randrange(3)])
    orders = {"a": LISTED.get(kinds["a"], ())} if seed % 2 else {}
    metrics = [
        Metric("rows", "count"),
        Metric("pairs", "count_distinct", ("c", "n")),
        Metric("large", "count_true_gte", ("n",), Decimal("1.5")),
        *(Metric(kind, kind, ("n",)) for kind in ("sum", "avg", "min", "max", "median")),
        Metric("high", "percentile", ("n",), Decimal("0.9")),
        *(Metric(kind, kind, ("c", "n")) for kind in ("first", "last")),
        *(Metric(kind, kind, ("c",)) for kind in ("count", "count_true", "count_distinct")),
    ]
    if kinds["c"] != "label":
        metrics += [Metric("latest", "max", ("c",)), Metric("closing", "last", ("n", "c"))]
    metrics = random.sample(metrics, random.choice([2, 4, len(metrics)]))  # One that falls back hides others.

    def gathered(batches):
        groups, later = (Groups(by, metrics, "the test", orders) for _ in range(2))
        for at, batch in enumerate(batches):
            (later if seed % 3 == 0 and at >= len(batches) // 2 else groups).add(batch)
        groups.merge(pickle.loads(pickle.dumps(later)))
        table = groups.table()
        totals, went_to = groups.regrouped(by[1:], list(table.row_ids)[::-2])
        return spelt([table]), spelt([totals.table()]), went_to, repr(groups.shown), spelt([groups.table()])

    lists, arrays = chunks(random, kinds, random.choice([1, 25]))
    assert gathered(arrays) == gathered(lists)


@pytest.mark.parametrize("seed", range(40))
def test_values_that_count_once(seed):
    random = Random(seed)
    pool = [*POOLS[random.choice(["int", "cents", "float"])], None]
    values = {key: random.choice(pool) for key in range(6)} | {None: random.choice([None, None, pool[1]])}
    keys = random.choices(list(values), k=30)
    amounts = [values[key] for key in keys[:-1]] + [random.choice([values[keys[-1]], pool[2]])]
    columns = {"a": Column(random.choices("xyz", k=30)), "hop": Column(keys), "n": Column(amounts)}
    metrics = [Metric(kind, kind, ("n",), once=(("hop",),)) for kind in ("sum", "avg", "median")]

    def outcome(batches):
        groups = Groups(("a",), metrics, "the test", {})
        try:
            for batch in batches:
                groups.add(batch)
            table = groups.table()
            totals = groups.regrouped((), table.row_ids)[0]
        except ScalimError as error:
            return str(error)
        return spelt([table]), spelt([totals.table()]), groups.overlapping(totals, table.row_ids)

    batches = list(resized([Batch(range(30), columns=columns)], random.choice([4, 30])))
    assert outcome(map(converted, batches)) == outcome(batches)


def test_ordinary_groups_and_their_totals_stay_in_arrow():
    columns = {"k": Column(["b", None, "a"]), "n": Column([Decimal("1.5"), None, Decimal("2.25")])}
    metrics = [Metric(kind, kind, ("n",)) for kind in ("sum", "min", "count", "count_distinct")]
    metrics.append(Metric("last", "last", ("k", "n")))
    groups, before = Groups(("k",), metrics, "the test", {}), fallback_counts()
    for _ in range(2):
        groups.add(converted(Batch(range(3), columns=columns)))
    table = groups.table()
    totals = groups.regrouped((), table.row_ids)[0].table()
    assert all(column.is_native for batch in (table, totals) for column in batch.columns.values())
    assert [str(total) for batch in (table, totals) for total in batch["sum"].to_list()] == [
        "0",
        "4.50",
        "3.0",
        "7.50",
    ]
    assert fallback_counts() == before


@seeds(120)
def test_sorts(seed, monkeypatch, tmp_path):
    random = Random(seed)
    monkeypatch.setattr(sort, "RUN_BYTES", random.choice([5000, 10**9]))
    monkeypatch.setattr(sort, "_SPARE_ROWS", 2)
    monkeypatch.setattr(sort, "_FAN_IN", 3 if seed % 3 else 64)
    kinds = {field: random.choice(list(POOLS)) for field in "abc"}
    keys = [SortKey(field, random.random() < 0.5) for field in "abc"[: random.randint(1, 3)]]
    orders = {"a": LISTED[kinds["a"]]} if seed % 2 and kinds["a"] in LISTED else {}
    limit = random.choice([None, None, 1, 4])
    lists, arrays = chunks(random, kinds, 40)
    rules = sort.SortRules(keys, Subject("order_by", "the test", NOWHERE), orders)
    sorter = sort.Sorter(rules, lambda: tmp_path, limit)
    for batch in arrays:
        sorter.add(batch)
    whole = Batch(
        range(40), columns={name: Column.concat([batch[name] for batch in lists]) for name in kinds}
    )
    assert spelt(sorter.batches())[:limit] == spelt([whole.take(rules.order(whole))])[:limit]


DEMAND = """
name: joined
main_source:
  source_id: main
  loader: ^csv
  params: {{path: main.csv}}
  fields: {{a: {{}}, b: {{}}}}
sources:
  near:
    loader: ^csv
    params: {{path: near.csv}}
    key: {key}
    normalize: {{index_by_key: {{{rules}}}}}
    fields:
      next: {{relation: short}}
      fee: {{relation: short, default: [{{when: relation_miss, literal: {default}}}]}}
  far:
    loader: ^csv
    params: {{path: far.csv}}
    key: id
    fields: {{name: {{relation: long}}}}
relations:
  short: {{steps: [{{from: {ours}, to: {theirs}}}]}}
  long: {{steps: [{{from: {ours}, to: {theirs}}}, {{from: near.next, to: far.id}}]}}
resources: {{files: {{rows: {{csv_file: {{path: out}}}}}}}}
outputs:
  - {{name: rows, to: {{file: rows}}, fields: [a, b, fee, name]{totals}}}
"""
KEYS = [
    [str(number) for number in range(-3, 27)],
    [str(number**11) for number in range(30)],
    [f"k{number}" for number in range(30)],
    [f"2024-01-{day:02}" for day in range(1, 31)],
    [f"{number}.5" for number in range(30)],
    ["x", *map(str, range(29))],
]


def write_csv(path, *rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


@seeds(48)
def test_lookups_with_their_misses_and_guards(seed, project, native, monkeypatch):
    random = Random(seed)
    monkeypatch.setattr(native_finder, "HASHED_KEYS", random.choice([0, 100]))
    keys, is_composite = KEYS[seed % len(KEYS)], random.random() < 0.5
    near = [
        [key, random.choice("pq"), random.choice([1, 2, 3, ""]), random.choice(["1.5", "2.25", "0", ""])]
        for key in random.sample(keys, 20)
    ]
    near += random.choice([[], [], [[*row[:2], 2, 9] for row in near[:9]], [["", "p", 1, 1]]])
    main = [[key, random.choice("pppq")] for key in random.sample([*keys, "", ""], 15)]
    write_csv(project / "near.csv", ["x", "y", "next", "fee"], *near)
    write_csv(project / "far.csv", ["id", "name"], [1, "one"], [2, "two"])
    write_csv(project / "main.csv", ["a", "b"], *main, *random.choice([[], main[3:9]]))
    words = ("[x, y]", "[main.a, main.b]", "[near.x, near.y]") if is_composite else ("x", "main.a", "near.x")
    text = DEMAND.format(
        **dict(zip(("key", "ours", "theirs"), words, strict=True)),
        rules=random.choice(["", "on_none: skip", "on_conflict: first", "on_conflict: last, on_none: skip"]),
        default=random.choice(["0", "0.5", "null"]),
        totals=random.choice(["", ", totals: {fields: [fee]}"]),
    )
    demand = project.write("demand.yaml", text)

    def outcome():
        try:
            result = api.run(demand)
        except ScalimError as error:
            assert "twice" in str(error) or "again" in str(error) or "empty x" in str(error)
            return str(error)
        return result.outputs[0].path.read_bytes(), result.warnings

    monkeypatch.delenv("SCALIM_NATIVE_CHUNK", raising=False)
    expected = outcome()
    native(random.choice([1, 4, 50]))
    assert outcome() == expected


@pytest.mark.parametrize("seed", range(40))
def test_the_double_counting_guard_names_the_same_key(seed):
    random = Random(seed)
    grain, split_by = ("pair", "lone")[: random.randint(1, 2)], random.choice([(), ("file",)])
    keys = random.sample(range(100), 20)
    keys += random.choices(keys, k=random.choice([0, 0, 3]))
    misses = set(random.sample(keys, 4))
    columns = {
        "tens": Column([None if key in misses else key // 10 for key in keys]),
        "ones": Column([None if key in misses else str(key % 10) for key in keys]),
        "lone": Column([None if key % 3 else key for key in keys]),
        "file": Column(random.choices([None, "a", "b"], k=len(keys))),
        "n": Column(random.choices([*POOLS[random.choice(AMOUNTS)], None], k=len(keys))),
    }
    metric = Metric("m", random.choice(["sum", "avg"]), ("n",))
    batches = list(resized([Batch(range(len(keys)), columns=columns)], random.choice([1, 3])))

    def outcome(batches):
        watch = DoubleCountWatch(metric, grain, "the problem", "the hint", split_by, None)
        try:
            for batch in batches:
                batch.put("pair", CompositeColumn([batch["tens"], batch["ones"]]))
                watch.see(batch)
            watch.finish()
        except ScalimError as error:
            return str(error)
        return watch.seen

    arrays = list(map(converted, batches))
    assert outcome(arrays) == outcome(batches)


def test_composite_keys_stay_in_arrow_when_chunks_are_joined():
    keys = CompositeColumn([to_arrow(Column([1, 2])), to_arrow(Column(["a", None]))])
    whole = Column.concat([keys, keys.slice(0, 1)])
    assert all(part.is_native for part in whole.parts)
    assert whole.to_list() == [(1, "a"), None, (1, "a")]
