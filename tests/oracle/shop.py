"""A random shop: its tables, a demand that joins them, and the same joins in SQL."""

import csv
import shutil
from datetime import date
from decimal import Decimal
from functools import cache

import duckdb
from hypothesis import strategies as st

import scalim_cli
from tests.conftest import in_arrow

MONEY = [Decimal(text) for text in ("0.00", "0.10", "0.20", "0.99", "-2.50", "10.00", "9.00", "1250.75")]
DAYS = [date(2024, 2, 29), date(2024, 10, 1), date(2024, 12, 31), date(2025, 1, 1)]
WORDS = ["Oslo", "oslo", "Århus", "Bern", "北京"]
VALUES = {
    "int": [0, 1, 2, 10, -3],
    "text": WORDS,
    "decimal(18,2)": MONEY,
    "date": DAYS,
    "boolean": [True, False],
}
# For each table, how many of its first columns are the key, and the columns.
TABLES = {
    "orders": (
        0,
        {"city": "text", "tier": "int", "day": "date", "qty": "int", "price": "decimal(18,2)"}
        | {"paid": "boolean", "buyer_id": "int"},
    ),
    "buyers": (1, {"id": "int", "name": "text", "area": "text", "boss_id": "int"}),
    "areas": (1, {"code": "text", "opened": "date"}),
    "costs": (2, {"town": "text", "band": "int", "cost": "decimal(18,2)"}),
}
JOINED = """
    select o.*, b.name as buyer, a.opened, boss.name as boss, c.cost,
        case when b.id is null then 'nobody' else b.name end as known,
        case when c.town is null then 0 else c.cost end as cost_or_zero,
        next.name as neighbour,
        o.qty * o.price as amount, o.price - c.cost as margin, year(o.day) as year,
        case when o.qty > 1 then 'bulk' else 'single' end as size
    from orders o
    left join buyers b on b.id = o.buyer_id
    left join areas a on a.code = b.area
    left join buyers boss on boss.id = b.boss_id
    left join buyers next on next.id = o.buyer_id + 1
    left join costs c on c.town = o.city and c.band = o.tier
"""
NUMBERS = ["qty", "price", "cost", "cost_or_zero", "amount", "margin", "tier", "year"]
FIELDS = [*NUMBERS, "city", "day", "paid", "buyer", "known", "boss", "neighbour", "opened", "size"]
FILTERS = {
    "paid": "paid",
    "not paid": "paid is not true",
    "qty > 1": "qty > 1",
    "not qty > 1": "(qty > 1) is not true",
    "qty != 1": "qty is distinct from 1",
    "price >= 0.99": "price >= 0.99",
    "price == 0.1 or cost == 0.2": "price = 0.1 or cost = 0.2",
    "buyer is None": "buyer is null",
    "boss != buyer": "boss is distinct from buyer",
    "city in ('Oslo', '北京')": "city in ('Oslo', '北京')",
    "'2024-03-01' <= day < '2025-01-01'": "day >= '2024-03-01' and day < '2025-01-01'",
    "opened <= day": "opened <= day",
    "(margin or 0) >= 0 and tier": "coalesce(margin, 0) >= 0 and tier <> 0",
}


def _rows(keys, columns):
    cells = [
        st.sampled_from(VALUES[kind] if place < keys else [*VALUES[kind], None])
        for place, kind in enumerate(columns.values())
    ]
    if keys:
        return st.lists(st.tuples(*cells), min_size=2, max_size=5 * keys**2, unique_by=lambda row: row[:keys])
    return st.integers(0, 30).flatmap(lambda size: st.lists(st.tuples(*cells), min_size=size, max_size=size))


@st.composite
def shops(draw):
    tables = {
        name: [dict(zip(columns, row, strict=True)) for row in draw(_rows(keys, columns))]
        for name, (keys, columns) in TABLES.items()
    }
    for number, order in enumerate(tables["orders"]):
        order.update(n=number, branch=draw(st.sampled_from(["east", "west"])))
    loaders = {name: draw(st.sampled_from(["asked", "preloaded", "csv"])) for name in tables}
    options = {
        "batch_size": draw(st.sampled_from([1000, 1, 2, 3, 7])),
        "parallel_mode": draw(st.sampled_from(["seq", "adaptive"])),
        "sources": {
            name: {"chunk_size": draw(st.integers(1, 4)), "parallel_chunks": draw(st.booleans())}
            for name in ("buyers", "costs")
            if loaders[name] == "asked"
        },
    }
    return Shop(tables, loaders, options)


@cache
def _database():
    return duckdb.connect(config={"threads": 1, "default_null_order": "nulls_last"})


def load(name, columns, rows):
    """DuckDB, with a table of these rows. One connection serves all tests, as it is slow to make."""
    database = _database().execute(f"create or replace table {name} ({columns})")
    if cells := [["null" if cell is None else f"'{cell}'" for cell in row] for row in rows]:
        database.execute(f"insert into {name} values " + ", ".join(f"({', '.join(c)})" for c in cells))
    return database


def _columns(table):
    return TABLES[table][1] | ({"n": "int", "branch": "text"} if table == "orders" else {})


class Shop:
    def __init__(self, tables, loaders, options):
        self.tables, self.loaders, self.options = tables, loaders, options

    def __repr__(self):
        return f"Shop({self.tables}, {self.loaders}, {self.options})"

    def database(self):
        """DuckDB, with every field of every order in the table `joined`."""
        for name, rows in self.tables.items():
            columns = ", ".join(f"{column} {kind}" for column, kind in _columns(name).items())
            database = load(name, columns, [row.values() for row in rows])
        return database.execute(f"create or replace table joined as {JOINED}")

    def report(self, folder, output, order_by=(), split=False):
        """The rows of each file that scalim writes, by the file's stem. Both paths write the same bytes."""
        file = {"path": str(folder / "out")} | (
            {"split_by": "branch", "filename": "{branch}.csv"} if split else {}
        )
        demand = self._demand(folder) | {
            "resources": {"files": {"all": {"csv_file": file}}},
            "outputs": [{"name": "all", "to": {"file": "all"}, **output}],
        }
        if order_by:
            demand["main_source"]["order_by"] = order_by
        builtins = {name: self._loader(name) for name in self.tables}
        scalim_cli.run(demand, builtins=builtins, **self.options)
        files = {path.stem: path.read_bytes() for path in (folder / "out").glob("*.csv")}
        shutil.rmtree(folder / "out", ignore_errors=True)
        with in_arrow(len(self.tables["orders"]) % 7 + 2):
            scalim_cli.run(demand, builtins=builtins, **self.options)
        assert {path.stem: path.read_bytes() for path in (folder / "out").glob("*.csv")} == files
        return {stem: list(csv.reader(data.decode().splitlines())) for stem, data in files.items()}

    def _loader(self, name):
        def load(keys=None):
            for row in self.tables[name]:
                key = tuple(row.values())[: TABLES[name][0]]
                if keys is None or (key[0] if len(key) == 1 else key) in keys:
                    yield row

        return load

    def _source(self, name, folder):
        if self.loaders[name] == "csv":
            with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows([_columns(name), *(row.values() for row in self.tables[name])])
            # Drawn rows may well have a blank label beside the sum of the others.
            return {"loader": "^csv", "params": {"path": file.name, "skip_footer": 0}}
        if name == "orders":
            return {"loader": "^orders"}
        if self.loaders[name] == "asked":
            return {"loader": f"^{name}", "params": {"keys": {"$keys": {}}}}
        return {"loader": f"^{name}", "cache_mode": "preload_forever"}

    def _demand(self, folder):
        def step(start, end):
            return {"from": start, "to": end}

        def otherwise(value):
            return {"default": [{"when": "relation_miss", "literal": value}]}

        buyer = step("orders.buyer_id", "buyers.id")
        lookups = {
            "buyers": {
                "key": "id",
                "fields": {
                    "buyer": {"extract": "name", "relation": "buyer"},
                    "known": {"extract": "name", "relation": "buyer", **otherwise("nobody")},
                    "boss": {"extract": "name", "relation": "boss"},
                    "neighbour": {
                        "extract": "name",
                        "relation": {"steps": [step("orders.next", "buyers.id")]},
                    },
                    "area": {"relation": "buyer"},
                    "boss_id": {"relation": "buyer"},
                },
            },
            "areas": {"key": "code", "fields": {"opened": {"relation": "area"}}},
            "costs": {
                "key": ["town", "band"],
                "fields": {
                    "cost": {"counted": "each_row"},
                    "cost_or_zero": {
                        "extract": "cost",
                        "relation": "cost",
                        "counted": "each_row",
                        **otherwise(0),
                    },
                },
            },
        }
        return {
            "name": "shop",
            "main_source": {
                "source_id": "orders",
                "fields": {name: {} for name in _columns("orders")} | {"city": {"match": "exact"}},
                **self._source("orders", folder),
            },
            "sources": {name: source | self._source(name, folder) for name, source in lookups.items()},
            "relations": {
                "buyer": {"steps": [buyer]},
                "boss": {"steps": [buyer, step("buyers.boss_id", "buyers.id")]},
                "area": {"steps": [buyer, step("buyers.area", "areas.code")]},
                "cost": {"steps": [step(["orders.tier", "orders.city"], ["costs.band", "costs.town"])]},
            },
            "fields": {
                "next": {"compute": "buyer_id + 1"},
                "amount": {"compute": "None if qty is None or price is None else qty * price"},
                "margin": {"compute": "None if price is None or cost is None else price - cost"},
                "year": {"compute": "year(day)"},
                "size": {"compute": "'bulk' if (qty or 0) > 1 else 'single'"},
            },
        }
