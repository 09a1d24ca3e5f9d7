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


def texts():
    save(pd.DataFrame(loaders.texts()), "rows.xlsx")


def join(origin):
    if origin == "python":
        orders = pd.DataFrame(loaders.orders())
        customers, products = (
            pd.DataFrame(loaders.customers().values()),
            pd.DataFrame(loaders.products().values()),
        )
    elif origin == "csv":
        orders, customers, products = (
            pd.read_csv(f"{name}.csv") for name in ("orders", "customers", "products")
        )
    else:
        import sqlite3

        orders, database = pd.read_csv("orders.csv"), sqlite3.connect("shop.db")
        customers, products = (
            pd.read_sql(f"select * from {name}", database) for name in ("customers", "products")
        )
    frame = orders.merge(customers.rename(columns={"id": "customer_id"}), how="left")
    frame = frame.merge(products.rename(columns={"id": "product_id"}), how="left")
    frame["amount"] = frame.price * frame.quantity
    frame["tax"] = frame.amount * 0.2
    save(frame[["id", "customer", "region", "product", "quantity", "amount", "tax"]], "rows.csv")
    save(frame.groupby("region", as_index=False).agg(total=("amount", "sum")), "sums.csv")


def sort():
    save(pd.DataFrame(loaders.shuffled()).sort_values("key", kind="stable"), "rows.csv")


def groups():
    save(
        pd.DataFrame(loaders.shuffled()).groupby("key", as_index=False).agg(total=("amount", "sum")),
        "sums.csv",
    )


globals()[sys.argv[1]](*sys.argv[2:])
