"""Saves orders as a workbook of ten columns: whole numbers, dates, texts, money, booleans and blanks."""

from datetime import date, timedelta
from random import Random

import loaders
import xlsxwriter

pick = Random(1).randrange
ROWS = [["id", "day", "customer", "region", "product", "quantity", "price", "amount", "paid", "note"]]
for n in range(1, loaders.ROWS + 1):
    day = date(2024, 1, 1) + timedelta(pick(700))
    names = f"Customer {pick(loaders.CUSTOMERS)}", loaders.WORDS[pick(10)], f"P-{pick(loaders.PRODUCTS)}"
    quantity, price = pick(1, 20), pick(100, 100_000) / 100
    note = f"call {loaders.WORDS[pick(10)]} about order {n}" if pick(3) == 0 else None
    ROWS.append([n, day, *names, quantity, price, quantity * price, pick(2) == 0, note])

with xlsxwriter.Workbook("orders.xlsx") as book:
    sheet = book.add_worksheet("Orders")
    sheet.set_column("B:B", 12, book.add_format({"num_format": "yyyy-mm-dd"}))
    sheet.set_column("G:H", 12, book.add_format({"num_format": "#,##0.00"}))
    for line, row in enumerate(ROWS):
        sheet.write_row(line, 0, row)
