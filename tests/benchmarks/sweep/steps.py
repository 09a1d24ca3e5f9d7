"""Each step of `prepare`, each kind of lookup, and what an output does with detail rows."""

from tests.benchmarks.sweep.case import EXPORTS, Case, by_region, grouped, report


def prepared(*steps, path="sales.csv"):
    return {"path": path, "prepare": list(steps)}


def looked_up(name, source, shown, sql, **settings):
    demand = report(sections={"sources": {"other": {**source, "fields": [shown]}}}, fields=["id", shown])
    return Case(name, demand, f"select id, {shown} from 'sales.csv' s {sql} order by id", **settings)


CUSTOMERS = {"path": "customers.csv", "on": "customer_id"}

CASES = [
    Case(
        "where",
        report(where="amount > 4000 and day >= '2025-01-01'", fields=["id", "email", "amount"]),
        "select id, email, amount from 'sales.csv' where amount > 4000 and day >= '2025-01-01'",
    ),
    by_region(
        "prepare",
        {"sum": "net"},
        "sum(price * quantity) filter (channel <> 'web')",
        prepared(
            {"where": "channel != 'web'"},
            {"compute": {"gross": "price * quantity"}},
            {"rename": {"net": "gross"}},
        ),
        "'sales.csv'",
    ),
    by_region(
        "distinct",
        {"count": {}},
        "count(*)",
        prepared({"distinct": {}}, path="narrow.csv"),
        "(select distinct * from 'narrow.csv')",
    ),
    by_region(
        "distinct-instants",
        {"count": {}},
        "count(*)",
        prepared({"distinct": {"by": ["at", "region"]}}, path="events.jsonl"),
        "(select distinct \"at\", region from 'events.jsonl')",
        data=EXPORTS,
    ),
    Case(
        "latest",
        report(
            prepared({"distinct": {"by": "customer_id", "order_by": "-id"}}),
            fields=["customer_id", "amount"],
            order_by=["customer_id"],
        ),
        "select customer_id, arg_max(amount, id) amount from 'sales.csv' group by 1 order by 1",
    ),
    Case(
        "unpivot",
        report(
            prepared({"unpivot": {"keep": ["id"]}}, path="budget.csv"),
            aggregate=grouped("name", x={"sum": "value"}),
        ),
        "select name, sum(value) x from (unpivot 'budget.csv' on north, south, east, west) "
        "group by 1 order by 1",
    ),
    by_region(
        "union",
        {"sum": "amount"},
        "sum(amount)",
        {"union": ["sales.csv", "narrow.csv"]},
        "(select region, amount from 'sales.csv' union all select region, amount from 'narrow.csv')",
    ),
    Case(
        "pair",
        report(
            {"pair": {"left": "narrow.csv", "right": "payments.csv", "on": "id"}},
            fields=["id", "amount", "paid"],
        ),
        "select id, amount, paid from 'narrow.csv' full join 'payments.csv' using (id) order by id",
    ),
    looked_up("join-csv", CUSTOMERS, "customer", "left join 'customers.csv' using (customer_id)"),
    looked_up(
        "join-medium", CUSTOMERS, "customer", "left join 'customers.csv' using (customer_id)", rows=200_000
    ),
    looked_up(
        "join-loose",
        {"path": "regions.csv", "on": "region", "match": "loose"},
        "manager",
        "left join 'regions.csv' r on lower(s.region) = r.region",
    ),
    looked_up(
        "join-as-of",
        {"path": "rates.csv", "as_of": {"at": "day", "from": "since"}},
        "fx",
        "asof left join 'rates.csv' on day >= since",
    ),
    looked_up(
        "join-rollup",
        {
            **prepared(
                {"aggregate": grouped("customer_id channel", spent={"sum": "amount"})}, path="narrow.csv"
            ),
            "on": ["customer_id", "channel"],
        },
        "spent",
        "join (select customer_id, channel, sum(amount::decimal(9, 2)) spent from 'narrow.csv' group by all) "
        "using (customer_id, channel)",
    ),
    Case(
        "sort-text",
        report(fields=["sku", "id"], order_by=["sku", "id"]),
        "select sku, id from 'sales.csv' order by all",
    ),
    Case(
        "subtotals",
        report(fields=["region", "id", "amount"], subtotals={"by": ["region"], "fields": ["amount"]}),
        "select if(id is null, 'Total ' || s.region, s.region) region, id, sum(amount::decimal(9, 2)) amount "
        "from 'sales.csv' s group by grouping sets ((s.region, id), (s.region)) order by s.region, id",
    ),
    Case(
        "limit",
        report(fields=["id", "amount"], order_by=["-amount", "id"], limit=100),
        "select id, amount from 'sales.csv' order by amount desc, id limit 100",
    ),
    Case(
        "checks",
        report(
            sections={
                "checks": [{"output": "result", "unique": ["id"]}, {"output": "result", "each": "amount > 0"}]
            },
            fields=["id", "amount"],
        ),
        "create table t (id int primary key, amount double check (amount > 0));"
        "insert into t select id, amount from 'sales.csv'; copy t to 'out/result.csv'",
    ),
]
