"""The slowest work that we know of. It was searched for, so it has no target and no part in the mean."""

from tests.benchmarks.sweep.case import EXPORTS, Case, by_region, grouped, report

CASES = [
    by_region("long-products", {"sum": "a * b"}, "sum(a * b)", "floats.csv", data=EXPORTS),
    by_region("long-quotients", {"avg": "a / (1 + b)"}, "avg(a / (1 + b))", "floats.csv", data=EXPORTS),
    Case(
        "many-quotients",
        report(aggregate=grouped("customer_id quantity", x={"avg": "amount / price"})),
        "select customer_id, quantity, avg(amount / price) x from 'sales.csv' group by all order by all",
    ),
]
