"""The workloads as a DuckDB user would write them. Rows made in Python reach it through a pandas frame."""

import sys

import duckdb
import loaders


def register(name, rows):
    import pandas as pd

    duckdb.register(name, pd.DataFrame(rows))


def arithmetic(loader, count, name):
    register("numbers", getattr(loaders, loader)())
    computed = ", ".join(f"a * {k} + b as c{k}" for k in range(1, int(count) + 1))
    duckdb.sql(f"select *, {computed} from numbers").write_csv(f"out/{name}")


def join(origin):
    for name in ("orders", "customers", "products"):
        if origin == "csv":
            duckdb.read_csv(f"{name}.csv").create_view(name)
        else:
            rows = getattr(loaders, name)()
            register(name, rows if name == "orders" else rows.values())
    duckdb.sql("""
        create table joined as
        select o.id, customer, region, product, quantity, price * quantity as amount, amount * 0.2 as tax
        from orders o left join customers c on c.id = customer_id left join products p on p.id = product_id
    """)
    duckdb.sql("from joined order by id").write_csv("out/rows.csv")
    duckdb.sql("select region, sum(amount) as total from joined group by 1 order by 1").write_csv(
        "out/sums.csv"
    )


globals()[sys.argv[1]](*sys.argv[2:])
