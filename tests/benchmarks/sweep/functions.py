"""Each family of functions and operators."""

from tests.benchmarks.sweep.case import Case, computed, report

CENTS = "price::decimal(9, 2)"

CASES = [
    computed("arithmetic", ("price * quantity - amount", f"{CENTS} * quantity - amount::decimal(9, 2)")),
    computed("whole-division", ("id // quantity", "id // quantity"), ("id % 7", "id % 7")),
    computed("power", ("quantity ** 2 + id", "quantity * quantity + id")),
    computed("roots", ("price ** (1 / quantity)", "price ** (1 / quantity)"), rows=20_000),
    computed("quotient", ("amount / quantity", "amount / quantity")),
    computed(
        "rounding",
        ("round_half_up(price * 0.21, 2)", f"round({CENTS} * 0.21, 2)"),
        ("floor(price)", "floor(price)::int"),
    ),
    Case(
        "rounded-later",
        report(
            sections={"fields": {"each": "id / quantity", "x": "round_half_up(each, 0)"}}, fields=["id", "x"]
        ),
        "select id, (2 * id + quantity) // (2 * quantity) x from 'sales.csv'",
    ),
    computed(
        "conditions",
        (
            "'large' if amount > 3000 else 'web' if channel in ['web', 'phone'] else 'other'",
            "case when amount > 3000 then 'large' when channel in ('web', 'phone') then 'web' "
            "else 'other' end",
        ),
    ),
    computed(
        "blanks",
        ("coalesce(note, channel)", "coalesce(note, channel)"),
        ("nullif(quantity, 1)", "nullif(quantity, 1)"),
    ),
    computed(
        "extremes",
        ("max(price, amount)", "greatest(price, amount)"),
        ("abs(quantity - 9)", "abs(quantity - 9)"),
    ),
    computed("letter-case", ("upper(email)", "upper(email)"), ("lower(sku)", "lower(sku)")),
    computed(
        "slices",
        ("left(sku, 3)", "left(sku, 3)"),
        ("substr(sku, 5, 5)", "substr(sku, 5, 5)"),
        ("len(trim(email))", "length(trim(email))"),
    ),
    computed("concat", ("concat(region, '/', sku, '/', id)", "concat(region, '/', sku, '/', id)")),
    computed(
        "split-replace-find",
        ("split_part(email, '@', 2)", "split_part(email, '@', 2)"),
        ("replace(sku, '-', '')", "replace(sku, '-', '')"),
        ("find(email, '@')", "strpos(email, '@')"),
    ),
    computed("like", ("like(email, '%mill%.example')", "email like '%mill%.example'")),
    computed(
        "regex",
        (r"matches(email, r'^\w+\.\d{5}@')", r"regexp_matches(email, '^\w+\.\d{5}@')"),
        (r"regex_extract(sku, r'-(\d+)-')", r"regexp_extract(sku, '-(\d+)-', 1)"),
        (r"regex_replace(email, r'\d+', '#')", r"regexp_replace(email, '\d+', '#', 'g')"),
    ),
    computed("text-to-number", ("int(substr(sku, 5, 5)) + 1", "substr(sku, 5, 5)::int + 1")),
    computed(
        "date-parts",
        ("year(day)", "year(day)"),
        ("week(day)", "week(day)"),
        ("month_end(day)", "last_day(day)"),
    ),
    computed(
        "date-steps",
        ("add_days(day, quantity)", "day + quantity::int"),
        ("days_between(day, shipped)", "shipped::date - day"),
    ),
    computed("add-months", ("add_months(day, quantity)", "(day + to_months(quantity::int))::date")),
    computed(
        "time-parts",
        ("format(ordered, '%Y-%m')", "strftime(ordered, '%Y-%m')"),
        ("hour(ordered)", "hour(ordered)"),
        ("week_start(ordered)", "date_trunc('week', ordered)::date"),
    ),
    computed(
        "fiscal",
        ("fiscal_year(ordered, 4)", "year(ordered + interval 9 month)"),
        ("quarter_start(ordered)", "date_trunc('quarter', ordered)::date"),
    ),
    computed("durations", ("hours(shipped - ordered)", "epoch(shipped - ordered) / 3600")),
    computed("zones", ("local_time(zoned, '+00:00')", "make_timestamp(epoch_us(zoned))")),
    computed(
        "guarded-quotient",
        (
            "amount / (quantity - 1) if quantity > 1 else 0",
            "case when quantity > 1 then amount / (quantity - 1) else 0 end",
        ),
    ),
    computed("clock-text", ("format(ordered, '%d/%m/%Y %H:%M')", "strftime(ordered, '%d/%m/%Y %H:%M')")),
    computed("late-shipments", ("shipped - ordered > '72:00'", "shipped - ordered > interval 72 hour")),
    computed("text-before", ("left(email, find(email, '@') - 1)", "left(email, strpos(email, '@') - 1)")),
    computed("small-text", ("split_part(email, '@', 2)", "split_part(email, '@', 2)"), rows=20_000),
]
