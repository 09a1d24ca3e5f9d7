"""The other ways in: Python loaders and functions, the API, workflows, streams and `init`."""

from tests.benchmarks.sweep.case import CSV, EXPORTS, OTHER_FORMATS, Case, by_region, grouped, report

SALES, PRICED = {"loader": "sweep_loaders:sales"}, {"loader": "sweep_loaders:priced"}
PER_BATCH = {
    "loader": "sweep_loaders:customers",
    "params": {"ids": {"$keys": {"as": "list"}}},
    "on": "customer_id",
    "fields": ["customer"],
}
GROUPS = ["region", "channel", "day", "quantity", "customer_id"]


def stream(name, steps, shown, sql, rows=200_000, data=CSV):
    sink = {"sink": {"file": "result", "fields": shown}}
    steps = [{"id": f"s{n}", **step} for n, step in enumerate([*steps, sink])]
    content = {
        "name": name,
        "resources": {"files": {"result": {"csv_file": {"path": "out"}}}},
        "steps": steps,
    }
    return Case(name, {"stream": content}, sql, rows, data, "scalim stream demand.yaml --quiet", most=8)


def records(path):
    return {"source": {"loader": "^" + path.rpartition(".")[2], "params": {"path": path}}}


CASES = [
    by_region("loader-groups", {"sum": "quantity"}, "sum(quantity)", SALES, "python_sales", data=None),
    Case(
        "loader-decimals",
        report(PRICED, {"fields": {"x": "price * 3"}}, fields=["id", "price", "x"]),
        "select id, price::decimal(9, 2) price, price::decimal(9, 2) * 3 x from python_priced",
        data=None,
    ),
    by_region("loader-decimal-groups", {"sum": "price"}, "sum(price)", PRICED, "python_priced", data=None),
    Case(
        "call-by",
        report(
            SALES, {"fields": {"x": {"call_by": "sweep_loaders:fee(quantity)"}}}, fields=["id", "region", "x"]
        ),
        "select id, region, quantity * 3 + 1 x from python_sales",
        data=None,
    ),
    Case(
        "per-batch-lookup",
        report(SALES, {"sources": {"customers": PER_BATCH}}, fields=["id", "customer"]),
        "select id, customer from python_sales join python_customers using (customer_id) order by id",
        data=None,
    ),
    Case(
        "api",
        None,
        "select region, sum(weight * factor) x from 'sales.parquet' group by 1 order by 1",
        data=OTHER_FORMATS,
        command="scalim with_api.py",
    ),
    Case(
        "api-frame",
        None,
        "select region, channel, max(day) latest, sum(quantity) sold from python_frame "
        "where quantity > 2 group by all order by all",
        data=None,
        command="frames with_frame.py",
    ),
    Case(
        "workflow",
        {"workflow": {"runs": [{"id": key, "demand": f"{key}.yaml"} for key in GROUPS]}},
        f"create table sales as select amount, {', '.join(GROUPS)} from 'sales.csv';"
        + "".join(
            f"copy (select {key}, sum(amount) x from sales group by 1 order by 1) to 'out/{key}.csv';"
            for key in GROUPS
        ),
        command="scalim workflow demand.yaml --quiet",
        files={
            f"{key}.yaml": report(to=f"out/{key}.csv", aggregate=grouped(key, x={"sum": "amount"}))
            for key in GROUPS
        },
    ),
    Case(
        "init", None, "from (summarize from 'sales.csv')", command="scalim init sales.csv", is_compared=False
    ),
    stream(
        "stream-running-sum",
        [records("narrow.csv"), {"key_by": "region"}, {"map": {"fields": {"x": {"running_sum": "amount"}}}}],
        ["id", "x"],
        "select id, sum(amount) over (partition by region order by id) x from 'narrow.csv' order by id",
    ),
    stream(
        "stream-filter",
        [records("narrow.csv"), {"filter": "amount > 1000"}],
        ["id", "amount"],
        "select id, amount from 'narrow.csv' where amount > 1000",
    ),
    stream(
        "stream-million",
        [
            records("narrow.csv"),
            {"filter": "channel != 'phone'"},
            {"key_by": "customer_id"},
            {"map": {"fields": {"value": "quantity * price", "x": {"running_sum": "value"}}}},
        ],
        ["id", "day", "value", "x"],
        'select id, day, quantity * price::decimal(9, 2) "value", '
        'sum("value") over (partition by customer_id order by id) x '
        "from 'narrow.csv' where channel != 'phone' order by id",
        rows=1_000_000,
    ),
    stream(
        "stream-join",
        [
            records("narrow.csv"),
            {"key_by": "id"},
            records("payments.csv"),
            {"key_by": "id"},
            {"from": ["s1", "s3"], "join": {"misses": "expected"}},
        ],
        ["id", "region", "amount", "paid"],
        "select id, region, amount, paid from 'narrow.csv' join 'payments.csv' using (id) order by id",
        rows=1_000_000,
    ),
    stream(
        "stream-lookup",
        [
            records("narrow.csv"),
            {"key_by": "customer_id"},
            records("customers.csv"),
            {"key_by": "customer_id"},
            {"from": ["s1", "s3"], "join": {}},
        ],
        ["id", "customer", "amount"],
        "select id, customer, amount from 'narrow.csv' join 'customers.csv' using (customer_id) "
        "order by greatest(id - 1, customer_id), customer_id >= id - 1, id",  # As they are paired.
        rows=1_000_000,
    ),
    stream(
        "stream-explode",
        [records("events.jsonl"), {"flat_map": {"explode": "tags"}}],
        ["id", "tags"],
        "select id, unnest(tags) tags from 'events.jsonl'",
        rows=1_000_000,
        data=EXPORTS,
    ),
    stream(
        "stream-jsonl",
        [records("sales.jsonl"), {"key_by": "region"}, {"map": {"fields": {"x": {"running_sum": "amount"}}}}],
        ["id", "x"],
        "select id, sum(amount) over (partition by region order by id) x from 'sales.jsonl' order by id",
        rows=1_000_000,
        data=OTHER_FORMATS,
    ),
]
