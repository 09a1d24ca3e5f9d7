"""Saves sales as a warehouse, a database and a script export them, and as an application logs them."""

import os

import duckdb

ROWS = int(os.environ["ROWS"])
duckdb.execute(f"""
create macro pick(n, salt, size) as (hash(n, salt) % size)::int;
set timezone = 'UTC';
create table sales as
with timed as (select range n, timestamp '2024-01-01' + to_seconds(pick(n, 0, 63000000)) t from range({ROWS}))
select (n + 1)::int id, t ordered, t::timestamptz paid, 'Region ' || chr(65 + pick(n, 1, 12)) region,
    ['web', 'shop', 'phone'][pick(n, 2, 3) + 1] channel, (pick(n, 3, 20) + 1)::smallint quantity,
    ((pick(n, 4, 500000) + 100) / 100)::decimal(18, 2) amount,
    case when pick(n, 5, 3) = 0 then (pick(n, 6, 3000) / 100)::decimal(38, 9) end discount,
    (pick(n, 7, 9000) / 100)::float weight,
    case when pick(n, 8, 4) > 0 then 'ref "' || pick(n, 9, 999999) || '", café' end note
from timed;
copy sales to 'typed.parquet';
copy (
    select id, strftime(ordered, '%Y-%m-%dT%H:%M:%SZ') "at", region, amount, note,
        {{'channel': channel, 'quantity': quantity}} basket, [channel, region] tags
    from sales
) to 'events.jsonl';
copy sales to 'dump.tsv' (delimiter '\t', nullstr '\\N');
copy (select region, amount::double * 1.0371 a, weight::double / 7 b from sales) to 'floats.csv';
""")
for part in range(200):
    rows = f"select id, ordered, region, channel, quantity, amount, note from sales where id % 200 = {part}"
    duckdb.execute(f"copy ({rows}) to 'part-{part:03}.csv'")
