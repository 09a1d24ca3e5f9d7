"""The Python loaders and functions of the sweep."""

import os
import sqlite3
from decimal import Decimal

ROWS = int(os.environ["ROWS"])
CENT = Decimal("0.01")


def sales():
    return (
        {"id": n, "customer_id": n * 7 % 20_000, "region": f"Region {n % 12}", "quantity": n % 9 + 1}
        for n in range(ROWS)
    )


def priced():
    return ({"id": n, "region": f"Region {n % 12}", "price": CENT * (n * 37 % 9900)} for n in range(ROWS))


def customers(ids=range(20_000)):
    return [{"customer_id": n, "customer": f"Customer {n}"} for n in ids]


def database():
    rows = sqlite3.connect("shop.db").execute("select region, quantity from sales").fetchall()
    return dict(zip(("region", "quantity"), zip(*rows, strict=True), strict=True))


def fee(quantity):
    return quantity * 3 + 1


def frame():
    import numpy as np
    import pandas as pd

    n = np.arange(ROWS)
    regions = np.array([f"Region {at}" for at in range(12)], object)
    return pd.DataFrame(
        {
            "region": regions[n * 7 % 12],
            "channel": pd.Categorical.from_codes(n % 11 % 3, ["phone", "shop", "web"]),
            "quantity": n % 9 + 1,
            "day": np.datetime64("2024-01-01", "s") + n * 37 % 63_000_000,
        }
    )
