"""The slowest work that we know of. It was searched for, so it has no target and no part in the mean."""

from tests.benchmarks.sweep.case import EXPORTS, Case, by_region, computed, grouped, report

CASES = [
    by_region("many-files", {"sum": "amount"}, "sum(amount)", "part-*.csv", data=EXPORTS),
    by_region("long-products", {"sum": "a * b"}, "sum(a * b)", "floats.csv", data=EXPORTS),
    computed("roots", ("price ** (1 / quantity)", "price ** (1 / quantity)"), rows=20_000),
    Case(
        "many-quotients",
        report(aggregate=grouped("customer_id quantity", x={"avg": "amount / price"})),
        "select customer_id, quantity, avg(amount / price) x from 'sales.csv' group by all order by all",
    ),
]
