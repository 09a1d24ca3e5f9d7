"""The workloads as a pandas user would write them."""

import sys

import loaders
import pandas as pd


def save(frame, name):
    if name.endswith(".xlsx"):
        frame.to_excel(f"out/{name}", index=False, engine="xlsxwriter")
    else:
        frame.to_csv(f"out/{name}", index=False)


def arithmetic(loader, count, name):
    frame = pd.DataFrame(getattr(loaders, loader)())
    computed = pd.DataFrame({f"c{k}": frame.a * k + frame.b for k in range(1, int(count) + 1)})
    save(pd.concat([frame, computed], axis=1), name)


def joined(orders, customers, products):
    frame = orders.merge(customers.rename(columns={"id": "customer_id"}), how="left")
    frame = frame.merge(products.rename(columns={"id": "product_id"}), how="left")
    return frame.assign(amount=frame.price * frame.quantity)


def save_with_sums(frame):
    save(frame, "rows.csv")
    save(frame.groupby("region", as_index=False).agg(total=("amount", "sum")), "sums.csv")


def python_join():
    frame = joined(
        *map(pd.DataFrame, (loaders.orders(), loaders.customers().values(), loaders.products().values()))
    )
    frame["tax"] = frame.amount * 0.2
    save_with_sums(frame[["id", "customer", "region", "product", "quantity", "amount", "tax"]])


def sqlite():
    import sqlite3

    database = sqlite3.connect("shop.db")
    lookups = (pd.read_sql(f"select * from {name}", database) for name in ("customers", "products"))
    frame = joined(pd.read_csv("orders.csv"), *lookups)
    frame["tax"] = frame.amount * frame.rate
    save_with_sums(frame[["id", "day", "customer", "region", "product", "quantity", "amount", "tax", "note"]])


globals()[sys.argv[1]](*sys.argv[2:])
