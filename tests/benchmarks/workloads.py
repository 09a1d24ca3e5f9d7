"""What is measured, with which tools, and against which targets."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tests.benchmarks import demands

ORDERS = "data make_data.py orders"
OLD = "scalim 0.20.1"
RUN = "scalim run demand.yaml --allow-module loaders --quiet"
WORKFLOW = "scalim workflow workflow.yaml --allow-module loaders --quiet"


class Target(NamedTuple):
    """The first entrant is at least `speedup` times as fast as `rival`."""

    rival: str
    speedup: float


@dataclass
class Workload:
    """`entrants` maps a label to a command, whose first word names its environment. Ours comes first."""

    name: str
    about: str
    rows: int
    demand: dict | None
    entrants: dict[str, str]
    target: Target | None = None
    most_seconds: float | None = None
    most_mib: int | None = None
    is_headline: bool = False  # Charted.
    flat_from: int | None = None  # Run again at this many rows, and at ten times as many.
    data: str | None = None  # The command that saves its input.
    same_output: bool = True
    is_second_run: bool = False  # Ours is run once before it is timed.
    other_yaml: dict[str, dict] = field(default_factory=dict)


def against(job, *peers):
    scripts = {
        OLD: "old with_scalim_0_20.py",
        "pandas": f"pandas with_pandas.py {job}",
        "Polars": f"polars with_polars.py {job}",
        "DuckDB": f"duckdb with_duckdb.py {job}",
    }
    return {"scalim": RUN, **{peer: scripts[peer] for peer in peers}}


def arithmetic(name, about, rows, shape, *peers, **settings):
    job = "arithmetic " + " ".join(map(str, shape))
    return Workload(name, about, rows, demands.arithmetic(*shape), against(job, *peers), **settings)


def beside_clean(name, about, loader, **settings):
    entrants = {"scalim": RUN, "clean columns": RUN.replace("demand.yaml", "clean.yaml")}
    clean = {"clean.yaml": demands.arithmetic("numbers", 4, "rows.csv")}
    demand = demands.arithmetic(loader, 4, "rows.csv")
    return Workload(name, about, 500_000, demand, entrants, other_yaml=clean, same_output=False, **settings)


def tpch(query, **settings):
    job = f"tpch_{query}"
    return Workload(
        f"tpch-{query}",
        f"TPC-H query {query} from CSV, at scale 0.25",
        1_500_000,
        getattr(demands, job)(),
        against(job, "DuckDB"),
        Target("DuckDB", 1 / 2.5),
        most_mib=240,
        data="data make_data.py tpch",
        **settings,
    )


EVERYONE = (OLD, "pandas", "Polars", "DuckDB")

WORKLOADS = [
    arithmetic(
        "wide",
        "Wide xlsx: 10,000 rows by 103 columns",
        10_000,
        ("numbers", 100, "rows.xlsx"),
        *EVERYONE[:3],
        target=Target("Polars", 8),
        most_mib=160,
        is_headline=True,
        flat_from=10_000,
    ),
    Workload(
        "orders",
        "3 million orders from CSV, two lookups, detail and summary",
        3_000_000,
        demands.orders("csv"),
        against("orders", "Polars", "DuckDB"),
        Target("Polars", 1 / 2.5),
        most_mib=160,
        is_headline=True,
        flat_from=1_000_000,
        data=ORDERS,
    ),
    Workload(
        "jsonl",
        "The same 3 million orders from JSONL",
        3_000_000,
        demands.orders(
            "csv", {"loader": "^jsonl", "params": {"path": "orders.jsonl", "types": {"day": "date"}}}
        ),
        against("orders jsonl", "Polars"),
        flat_from=300_000,
        data="data make_data.py jsonl",
    ),
    tpch(1, is_headline=True),
    tpch(3),
    tpch(6),
    Workload(
        "tpch-cached",
        "TPC-H query 1 at scale 1, second run with `--cache`",
        6_000_000,
        demands.tpch_1(),
        against("tpch_1", "DuckDB") | {"scalim": f"{RUN} --cache cache"},
        Target("DuckDB", 1),
        most_mib=240,
        data="data make_data.py tpch",
        is_second_run=True,
    ),
    Workload(
        "rollup",
        "3 million orders rolled up for 20,000 customers",
        3_000_000,
        demands.rollup(),
        against("rollup", "DuckDB"),
        Target("DuckDB", 1 / 3),
        data=ORDERS,
    ),
    Workload(
        "as-of",
        "3 million orders with their prices as of the day",
        3_000_000,
        demands.as_of(),
        against("as_of", "DuckDB"),
        Target("DuckDB", 1 / 3),
        data=ORDERS,
    ),
    arithmetic(
        "long",
        "Long CSV from a Python loader: 500,000 rows by 7 columns",
        500_000,
        ("numbers", 4, "rows.csv"),
        *EVERYONE,
        target=Target(OLD, 9),
        most_mib=160,
        is_headline=True,
        flat_from=500_000,
    ),
    Workload(
        "join",
        "Join from Python loaders: 300,000 orders",
        300_000,
        demands.python_join(),
        against("python_join", *EVERYONE),
        Target(OLD, 5.8),
        most_mib=160,
        flat_from=300_000,
    ),
    Workload(
        "groups",
        "2 million groups of 4 million rows from CSV",
        4_000_000,
        demands.groups(),
        against("groups", "Polars"),
        most_mib=512,
        data="data make_data.py accounts",
    ),
    Workload(
        "lookup",
        "A lookup of 2 million keys, for as many orders from CSV",
        2_000_000,
        demands.large_lookup(),
        against("large_lookup", "Polars"),
        most_mib=300,
        data="data make_data.py many_customers",
    ),
    Workload(
        "sort",
        "`order_by` a date and a price, over 5 million orders from CSV",
        5_000_000,
        demands.sort(),
        against("sort", "Polars"),
        Target("Polars", 1 / 2),
        most_mib=256,
        data=ORDERS,
    ),
    Workload(
        "sort-python",
        "`order_by` over 5 million rows from a Python loader",
        5_000_000,
        demands.python_sort(),
        against("python_sort", "Polars"),
        Target("Polars", 1 / 2),
        most_mib=256,
    ),
    beside_clean(
        "none", "Long CSV with a column half None", "half_none", target=Target("clean columns", 1 / 1.5)
    ),
    beside_clean("decimal", "Long CSV of Decimals with floats", "decimal_and_float"),
    arithmetic("digits", "Wide xlsx of 17-digit floats", 10_000, ("long_floats", 100, "rows.xlsx"), "Polars"),
    arithmetic(
        "columns", "xlsx of 2,000 rows by 600 columns", 2_000, ("numbers", 597, "rows.xlsx"), "Polars"
    ),
    Workload(
        "text",
        "xlsx of 100,000 rows by 10 text columns",
        100_000,
        demands.texts(),
        against("texts", "Polars"),
    ),
    Workload(
        "template",
        "200,000 orders into the table of a template",
        200_000,
        demands.filled_book(template="brand.xlsx", into="Orders"),
        {"template": RUN, "plain workbook": RUN.replace("demand.yaml", "plain.yaml")},
        Target("plain workbook", 1 / 1.5),
        flat_from=100_000,
        data="data make_data.py template",
        same_output=False,
        other_yaml={"plain.yaml": demands.filled_book()},
    ),
    Workload(
        "highlights",
        "200,000 orders in a workbook, with highlighted rows and totals",
        200_000,
        demands.filled_book(
            highlight=[{"when": "price > 500", "color": "red"}], totals={"fields": ["quantity"]}
        ),
        {"highlighted": RUN, "plain workbook": RUN.replace("demand.yaml", "plain.yaml")},
        Target("plain workbook", 1 / 1.3),
        data="data make_data.py template",
        same_output=False,
        other_yaml={"plain.yaml": demands.filled_book()},
    ),
    Workload(
        "read-xlsx",
        "From xlsx to CSV: 100,000 rows by 10 mixed columns",
        100_000,
        demands.from_book(),
        against("from_book", "Polars"),
        Target("Polars", 1 / 3.5),
        most_mib=160,
        flat_from=30_000,
        data="data make_book.py",
    ),
    Workload(
        "sqlite",
        "300,000 orders from CSV, with `$keys` lookups in SQLite",
        300_000,
        demands.orders("sqlite"),
        against("sqlite", "pandas"),
        data=ORDERS,
    ),
    arithmetic(
        "start", "Start-up: 10 rows to CSV", 10, ("numbers", 4, "rows.csv"), *EVERYONE, most_seconds=0.35
    ),
    Workload(
        "adaptive",
        "Four lookups that wait 100 ms, ten batches",
        10_000,
        demands.slow_lookups(),
        {"adaptive": f"{RUN} --parallel-mode adaptive", "seq": RUN},
        Target("seq", 2.7),
    ),
    Workload(
        "cluster",
        "About 12 seconds of `call_by`",
        11_000,
        demands.heavy_calls(),
        {"local:2": f"{RUN} --cluster local:2", "one process": RUN},
        Target("one process", 1.4),
    ),
    Workload(
        "cluster-light",
        "The join from Python loaders, on a cluster",
        300_000,
        demands.python_join(),
        {"local:2": f"{RUN} --cluster local:2", "one process": RUN},
    ),
    Workload(
        "stream",
        "A stream of 500,000 records, with keyed state",
        500_000,
        None,
        {"scalim": "scalim records.py stream", "plain loop": "scalim records.py loop"},
        Target("plain loop", 0.42),
    ),
    Workload(
        "branches",
        "A stream of 5 million records into two branches",
        5_000_000,
        None,
        {"scalim": "scalim records.py branches"},
        most_mib=64,
    ),
    Workload(
        "book",
        "A workflow: 3 runs of 500,000 rows into one book",
        500_000,
        None,
        {"scalim": WORKFLOW},
        most_mib=160,
        other_yaml=demands.shared_book(),
    ),
    Workload(
        "statements",
        "500 one-page PDF statements, drafted as mail",
        10_000,
        demands.mailed_statements(),
        {"scalim": RUN},
        most_seconds=60,
    ),
    Workload(
        "chain",
        "A workflow that is a chain of runs",
        10,
        demands.arithmetic("numbers", 4, "rows.csv"),
        {"1,000 runs": WORKFLOW, "250 runs": WORKFLOW.replace("workflow.yaml", "short.yaml")},
        Target("250 runs", 1 / 4.4),
        same_output=False,
        other_yaml={"workflow.yaml": demands.chain(1000), "short.yaml": demands.chain(250)},
    ),
    Workload(
        "validate",
        "`validate` of the join",
        0,
        demands.python_join(),
        {"scalim": "scalim validate demand.yaml", OLD: "old yaml-dsl validate demand.yaml"},
        Target(OLD, 1),
        same_output=False,
    ),
    Workload(
        "validate-many",
        "`validate` of a folder",
        0,
        demands.python_join(),
        {"200 files": "scalim validate many", "one file": "scalim validate demand.yaml"},
        Target("one file", 1 / 10),
        same_output=False,
        other_yaml={f"many/{n}.yaml": demands.python_join() | {"name": f"report {n}"} for n in range(200)},
    ),
]
