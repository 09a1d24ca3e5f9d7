"""The workloads as a Polars user would write them."""

import sys

import loaders
import polars as pl


def arithmetic(loader, count, name):
    frame = pl.DataFrame(list(getattr(loaders, loader)()))
    frame = frame.with_columns(**{f"c{k}": pl.col("a") * k + pl.col("b") for k in range(1, int(count) + 1)})
    (frame.write_excel if name.endswith(".xlsx") else frame.write_csv)(f"out/{name}")


def texts():
    pl.DataFrame(list(loaders.texts())).write_excel("out/rows.xlsx")


def from_book(suffix="xlsx"):
    frame = pl.read_excel(f"orders.{suffix}")  # LibreOffice saves a boolean as a number.
    frame.cast({"paid": pl.Boolean}).write_csv("out/rows.csv")


def joined(orders, customers, products):
    with_buyers = orders.join(
        customers, left_on="customer_id", right_on="id", how="left", maintain_order="left"
    )
    frame = with_buyers.join(products, left_on="product_id", right_on="id", how="left", maintain_order="left")
    return frame.with_columns(amount=pl.col("price") * pl.col("quantity"))


def save_with_sums(frame):
    frame.write_csv("out/rows.csv")
    frame.group_by("region").agg(total=pl.sum("amount")).sort("region").write_csv("out/sums.csv")


def python_join():
    tables = loaders.orders(), loaders.customers().values(), loaders.products().values()
    frame = joined(*(pl.DataFrame(list(rows)) for rows in tables))
    save_with_sums(
        frame.select("id", "customer", "region", "product", "quantity", "amount", tax=pl.col("amount") * 0.2)
    )


def orders(suffix="csv"):
    if suffix == "jsonl":
        main = pl.read_ndjson("orders.jsonl", schema_overrides={"day": pl.Date})
    else:
        main = pl.read_csv("orders.csv", try_parse_dates=True)
    frame = joined(main, pl.read_csv("customers.csv"), pl.read_csv("products.csv"))
    frame = frame.with_columns(tax=pl.col("amount") * pl.col("rate"))
    save_with_sums(
        frame.select("id", "day", "customer", "region", "product", "quantity", "amount", "tax", "note")
    )


def large_lookup():
    customers = pl.scan_csv("customers.csv")
    frame = pl.scan_csv("orders.csv").join(
        customers, left_on="customer_id", right_on="id", how="left", maintain_order="left"
    )
    frame.select("id", "customer", "region", "price").sink_csv("out/rows.csv")


def sort():
    frame = pl.read_csv("orders.csv", try_parse_dates=True)
    frame.sort("day", "price", descending=[False, True], maintain_order=True).write_csv("out/rows.csv")


def python_sort():
    pl.DataFrame(list(loaders.shuffled())).sort("key", maintain_order=True).write_csv("out/rows.csv")


def groups():
    frame = pl.scan_csv("entries.csv").group_by("account").agg(total=pl.sum("amount"))
    frame.sort("account").sink_csv("out/sums.csv")


globals()[sys.argv[1]](*sys.argv[2:])
