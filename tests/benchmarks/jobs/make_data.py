"""Saves the join's tables as CSV files and as a SQLite database."""

import csv
import sqlite3

import loaders


def save_csv(name, rows):
    rows = iter(rows)
    first = next(rows)
    with open(f"{name}.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(first), lineterminator="\n")
        writer.writeheader()
        writer.writerow(first)
        writer.writerows(rows)


save_csv("orders", loaders.orders())
save_csv("customers", loaders.customers().values())
save_csv("products", ({**row, "price": f"{row['price']:.2f}"} for row in loaders.products().values()))

with sqlite3.connect("shop.db") as database:
    database.executescript("""
        create table customers (id integer primary key, customer text, region text);
        create table products (id integer primary key, product text, price real);
    """)
    database.executemany(
        "insert into customers values (:id, :customer, :region)", loaders.customers().values()
    )
    database.executemany("insert into products values (:id, :product, :price)", loaders.products().values())
