"""Each metric, rank and window."""

from tests.benchmarks.sweep.case import Case, by_region, grouped, report

SOLD = {"sum": "amount"}
CUSTOMERS = "select customer_id, sum(amount::decimal(9, 2)) sold from 'sales.csv' group by 1"

CASES = [
    by_region("sum", SOLD, "sum(amount)"),
    by_region("sum-small", SOLD, "sum(amount)", rows=20_000),
    by_region("sum-medium", SOLD, "sum(amount)", rows=200_000),
    by_region("sum-where", {**SOLD, "where": "channel == 'web'"}, "sum(amount) filter (channel = 'web')"),
    by_region("count", {"count": "note"}, "count(note)"),
    by_region("count-true", {"count_true": "quantity > 5"}, "count_if(quantity > 5)"),
    by_region("count-distinct", {"count_distinct": "email"}, "count(distinct email)"),
    by_region("avg", {"avg": "price"}, "avg(price)"),
    by_region("avg-of-ratio", {"avg": "amount / price"}, "avg(amount / price)"),
    by_region("sum-of-quotients", {"sum": "amount / rate"}, "sum(amount / rate)"),
    by_region(
        "sum-of-hours",
        {"sum": "hours(shipped - ordered) * price"},
        "sum(epoch(shipped - ordered) / 3600 * price)",
    ),
    by_region(
        "compound-interest",
        {"sum": "round_half_up(amount * (1 + rate / 20) ** quantity, 2)"},
        "sum(round(amount * (1 + rate / 20) ** quantity, 2))",
    ),
    by_region("min-time", {"min": "ordered"}, "min(ordered)"),
    by_region("max-text", {"max": "email"}, "max(email)"),
    by_region("median", {"median": "amount"}, "median(amount)"),
    by_region("percentile", {"percentile": {"field": "price", "at": 0.9}}, "quantile_cont(price, 0.9)"),
    by_region("first", {"first": {"field": "amount", "by": "day"}}, "first(amount order by day, id)"),
    by_region("last", {"last": {"field": "amount", "by": "day"}}, "last(amount order by day, id)"),
    Case(
        "complete-and-moving-avg",
        report(
            aggregate={
                **grouped(
                    "region day",
                    sold=SOLD,
                    x={"moving_avg": {"field": "sold", "periods": 8, "partition_by": ["region"]}},
                ),
                "complete": {"field": "day", "every": "day"},
            }
        ),
        "with g as (select region, day, sum(amount::decimal(9, 2)) sold from 'sales.csv' group by all), "
        "d as (select unnest(generate_series(min(day), max(day), interval 1 day))::date as day from g), "
        "c as (select region, day, coalesce(sold, 0) sold from (select distinct region from g) "
        "cross join d left join g using (region, day)) "
        "select *, if(count(*) over w = 8, avg(sold) over w, null) x from c "
        "window w as (partition by region order by day rows 7 preceding) order by 1, 2",
    ),
    Case(
        "moving-sum",
        report(
            order_by=["id"],
            windows={"x": {"moving_sum": {"field": "amount", "periods": 7, "partition_by": ["region"]}}},
            fields=["id", "x"],
        ),
        "select id, if(count(*) over w = 7, sum(amount::decimal(9, 2)) over w, null) x from 'sales.csv' "
        "window w as (partition by region order by id rows 6 preceding) order by id",
    ),
    Case(
        "many-groups",
        report(aggregate=grouped("customer_id channel", sold=SOLD, times={"count": {}})),
        "select customer_id, channel, sum(amount) sold, count(*) times from 'sales.csv' group by "
        "all order by all",
    ),
    Case(
        "many-medians",
        report(
            aggregate=grouped(
                "customer_id", x={"median": "amount"}, y={"last": {"field": "price", "by": "day"}}
            )
        ),
        "select customer_id, median(amount) x, last(price order by day, id) y from 'sales.csv' "
        "group by 1 order by 1",
    ),
    Case(
        "rank-and-share",
        report(
            aggregate=grouped(
                "customer_id", sold=SOLD, place={"rank": {"by": "sold"}}, part={"share": {"of": "sold"}}
            ),
            order_by=["customer_id"],
            fields=["customer_id", "sold", "place", "part"],
        ),
        f"select *, rank() over (order by sold desc) place, sold / sum(sold) over () part "
        f"from ({CUSTOMERS}) order by 1",
    ),
    Case(
        "top-k",
        report(
            aggregate=grouped(
                "region customer_id",
                sold=SOLD,
                place={"rank": {"by": "sold", "partition_by": ["region"], "top_k": 3}},
            ),
            order_by=["region", "customer_id"],
        ),
        "select region, customer_id, sum(amount::decimal(9, 2)) sold, rank() over (partition "
        "by region order by sold desc) place "
        "from 'sales.csv' group by 1, 2 qualify place <= 3 order by 1, 2",
    ),
    Case(
        "lag",
        report(
            aggregate=grouped(
                "day", sold=SOLD, before={"lag": {"field": "sold", "order_by": ["day"], "every": "group"}}
            )
        ),
        'select day, sum(amount) sold, lag(sold) over (order by day) "before" from '
        "'sales.csv' group by 1 order by 1",
    ),
    Case(
        "running-sum",
        report(
            order_by=["id"],
            windows={"x": {"running_sum": {"field": "amount", "partition_by": ["region"]}}},
            fields=["id", "x"],
        ),
        "select id, sum(amount) over (partition by region order by id) x from 'sales.csv' order by id",
    ),
    Case(
        "many-balances",
        report(
            windows={"x": {"running_sum": {"field": "amount", "partition_by": ["customer_id"]}}},
            order_by=["id"],
            fields=["id", "x"],
        ),
        "select id, sum(amount) over (partition by customer_id order by id) x from 'sales.csv' order by id",
    ),
    Case(
        "pivot",
        report(
            aggregate=grouped("customer_id channel", sold=SOLD),
            pivot={"columns": "channel", "values": "sold"},
        ),
        "pivot (select customer_id, channel, amount from 'sales.csv') on channel in ('phone', "
        "'shop', 'web') using sum(amount) order by 1",
    ),
]
