"""Each kind of source, the spellings that exports use, and each format of output."""

from tests.benchmarks import demands
from tests.benchmarks.sweep.case import EXPORTS, OTHER_FORMATS, RESULT, Case, by_region, grouped, report

SOLD = {"sum": "amount"}
SHOWN = ["id", "day", "region", "quantity", "amount", "note"]
DETAIL = f"select {', '.join(SHOWN)} from 'sales.csv'"
SQLITE = {
    "loader": "^sql",
    "params": {"url": "sqlite:///shop.db", "query": "select region, quantity from sales"},
}

CASES = [
    by_region("read-parquet", SOLD, "sum(amount)", "sales.parquet", data=OTHER_FORMATS),
    by_region(
        "read-floats", {"sum": "weight * factor"}, "sum(weight * factor)", "sales.parquet", data=OTHER_FORMATS
    ),
    by_region("many-files", SOLD, "sum(amount)", "part-*.csv", data=EXPORTS),
    by_region("read-jsonl", SOLD, "sum(amount)", "sales.jsonl", data=OTHER_FORMATS),
    by_region("read-gzip", SOLD, "sum(amount)", "sales.csv.gz", data=OTHER_FORMATS),
    by_region("read-glob", SOLD, "sum(amount)", "month-*.csv", data=OTHER_FORMATS),
    by_region(
        "read-commas",
        SOLD,
        "sum(amount)",
        "european.csv",
        "read_csv('european.csv', delim = ';', decimal_separator = ',')",
        data=OTHER_FORMATS,
    ),
    by_region(
        "read-sqlite", {"sum": "quantity"}, "sum(quantity)", SQLITE, "python_database", data=OTHER_FORMATS
    ),
    by_region("read-us-times", {"max": "us_time"}, "max(strptime(us_time, '%m/%d/%Y %I:%M %p'))"),
    by_region("read-money", {"sum": "billed"}, "sum(replace(billed[2:], ',', '')::decimal(9, 2))"),
    Case(
        "read-book",
        demands.from_book(),
        "",
        rows=100_000,
        data="data make_book.py",
        peer="polars with_polars.py from_book",
    ),
    *(
        Case(
            f"read-{suffix}",
            demands.from_book(suffix),
            "",
            rows=60_000,  # An .xls sheet holds 65,536.
            data="data make_other_books.py",
            peer=f"polars with_polars.py from_book {suffix}",
            most=4 if suffix == "xlsb" else 8,
        )
        for suffix in ("xls", "ods", "xlsb")
    ),
    Case(
        "read-typed",
        report(
            "typed.parquet",
            aggregate=grouped(
                "region channel", latest={"max": "ordered"}, net={"sum": "amount - coalesce(discount, 0)"}
            ),
        ),
        "select region, channel, max(ordered) latest, sum(amount - coalesce(discount, 0)) net "
        "from 'typed.parquet' group by all order by all",
        data=EXPORTS,
    ),
    by_region("read-events", SOLD, "sum(amount)", "events.jsonl", data=EXPORTS),
    by_region(
        "read-declared",
        {"max": "at"},
        "strftime(max(\"at\"), '%Y-%m-%dT%H:%M:%S+00:00')",
        {"path": "events.jsonl", "params": {"types": {"at": "datetime"}}},
        "'events.jsonl'",
        data=EXPORTS,
    ),
    by_region(
        "read-text-times",
        {"max": "at"},
        "strftime(max(\"at\"), '%Y-%m-%dT%H:%M:%SZ')",
        "events.jsonl",
        data=EXPORTS,
    ),
    by_region(
        "read-nulls", SOLD, "sum(amount)", "dump.tsv", "read_csv('dump.tsv', nullstr = '\\N')", data=EXPORTS
    ),
    Case(
        "read-nested",
        report(
            {"path": "events.jsonl", "fields": {"amount": {}, "channel": {"extract": "basket.channel"}}},
            aggregate=grouped("channel", x=SOLD),
        ),
        "select basket.channel, sum(amount) x from 'events.jsonl' group by 1 order by 1",
        data=EXPORTS,
    ),
    Case("write-csv", report(fields=SHOWN), DETAIL),
    Case(
        "write-jsonl", report(to="out/result.jsonl", fields=SHOWN), f"copy ({DETAIL}) to 'out/result.jsonl'"
    ),
    Case(
        "write-parquet",
        report(to="out/result.parquet", fields=["id", "day", "region", "note"]),
        "copy (select id, day, region, note from 'sales.csv') to 'out/result.parquet'",
    ),
    Case(
        "write-html",
        report(to=[RESULT, "out/result.html"], aggregate=grouped("day", x=SOLD)),
        "select day, sum(amount) x from 'sales.csv' group by 1 order by 1",
    ),
    Case(
        "write-split",
        report(
            sections={"fields": {"part": "customer_id % 500"}}, to="out/{part}.csv", fields=["id", "amount"]
        ),
        "copy (select id, amount, customer_id % 500 part from 'sales.csv') to 'out' (format "
        "csv, partition_by part)",
        is_compared=False,  # DuckDB names the files in another way, and does not keep the order of rows.
    ),
]
