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


def from_book():
    pl.read_excel("orders.xlsx").write_csv("out/rows.csv")


def join(origin):
    if origin == "python":
        tables = loaders.orders(), loaders.customers().values(), loaders.products().values()
        orders, customers, products = (pl.DataFrame(list(rows)) for rows in tables)
    else:
        orders, customers, products = (
            pl.read_csv(f"{name}.csv") for name in ("orders", "customers", "products")
        )
    frame = (
        orders.join(customers, left_on="customer_id", right_on="id", how="left", maintain_order="left")
        .join(products, left_on="product_id", right_on="id", how="left", maintain_order="left")
        .with_columns(amount=pl.col("price") * pl.col("quantity"))
        .with_columns(tax=pl.col("amount") * 0.2)
    )
    frame.select("id", "customer", "region", "product", "quantity", "amount", "tax").write_csv("out/rows.csv")
    frame.group_by("region").agg(total=pl.sum("amount")).sort("region").write_csv("out/sums.csv")


def sort():
    pl.DataFrame(list(loaders.shuffled())).sort("key", maintain_order=True).write_csv("out/rows.csv")


def groups():
    frame = pl.DataFrame(list(loaders.shuffled()))
    frame.group_by("key").agg(total=pl.sum("amount")).sort("key").write_csv("out/sums.csv")


globals()[sys.argv[1]](*sys.argv[2:])
