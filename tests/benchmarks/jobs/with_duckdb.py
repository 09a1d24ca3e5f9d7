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


JOINS = "left join customers c on c.id = customer_id left join products p on p.id = product_id"


def read(*names):
    for name in names:
        duckdb.read_csv(f"{name}.csv").create_view(name)


def save_with_sums(columns):
    duckdb.sql(f"create table joined as select o.id, {columns} from orders o {JOINS}")
    duckdb.sql("from joined order by id").write_csv("out/rows.csv")
    duckdb.sql("select region, sum(amount) as total from joined group by 1 order by 1").write_csv(
        "out/sums.csv"
    )


def python_join():
    register("orders", loaders.orders())
    register("customers", loaders.customers().values())
    register("products", loaders.products().values())
    save_with_sums("customer, region, product, quantity, price * quantity as amount, amount * 0.2 as tax")


def orders():
    read("orders", "customers", "products")
    save_with_sums(
        "day, customer, region, product, quantity, price * quantity as amount, amount * rate as tax, note"
    )


def rollup():
    duckdb.sql("""
        select c.id, customer, coalesce(sum(price * quantity), 0) as spent, max(day) as last_order
        from 'customers.csv' c left join 'orders.csv' on c.id = customer_id group by all order by 1
    """).write_csv("out/rows.csv")


def as_of():
    duckdb.sql("""
        select id, day, price, list_price from 'orders.csv' o
        asof left join 'prices.csv' p on o.product_id = p.product_id and day >= since order by id
    """).write_csv("out/rows.csv")


def tpch_1():
    duckdb.sql("""
        select l_returnflag, l_linestatus, sum(l_quantity) as sum_qty, sum(l_extendedprice) as sum_base_price,
            sum(l_extendedprice * (1 - l_discount)) as sum_disc_price,
            sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) as sum_charge,
            avg(l_quantity) as avg_qty, avg(l_extendedprice) as avg_price, avg(l_discount) as avg_disc,
            count(*) as count_order
        from 'lineitem.csv' where l_shipdate <= date '1998-09-02' group by all order by 1, 2
    """).write_csv("out/result.csv")


def tpch_3():
    duckdb.sql("""
        select l_orderkey, o_orderdate, o_shippriority, sum(l_extendedprice * (1 - l_discount)) as revenue
        from 'lineitem.csv' join 'orders.csv' on l_orderkey = o_orderkey
            join 'customer.csv' on o_custkey = c_custkey
        where c_mktsegment = 'BUILDING' and o_orderdate < date '1995-03-15' and l_shipdate > date '1995-03-15'
        group by all order by revenue desc, o_orderdate limit 10
    """).write_csv("out/result.csv")


def tpch_6():
    duckdb.sql("""
        select sum(l_extendedprice * l_discount) as revenue from 'lineitem.csv'
        where year(l_shipdate) = 1994 and l_discount between 0.05 and 0.07 and l_quantity < 24
    """).write_csv("out/result.csv")


globals()[sys.argv[1]](*sys.argv[2:])
