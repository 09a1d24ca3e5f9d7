"""One chain of record steps as a stream and as plain loops, and a stream that feeds two branches."""

import sys
from pathlib import Path

import loaders

total = 0


def priced(order):
    return {**order, "amount": order["quantity"] * 3}


def is_large(order):
    return order["amount"] > 3


def product(order):
    return order["product_id"]


def add(result):
    global total
    total += result[1]


class Count:
    def __init__(self):
        self.count = 0

    def execute(self, order):
        self.count += 1
        return order["product_id"], self.count


def stream():
    from scalim_cli.stream import Flow, StatefulFunction

    class StatefulCount(Count, StatefulFunction):
        pass

    Flow().source(loaders.orders()).map(priced).filter(is_large).key_by(product).map(StatefulCount).sink(
        add
    ).run()


def loop():
    counters = {}
    for order in loaders.orders():
        order = priced(order)
        if is_large(order):
            key = product(order)
            if key not in counters:
                counters[key] = Count()
            add(counters[key].execute(order))


def branches():
    from scalim_cli.stream import Flow

    orders = Flow().source(loaders.orders())
    orders.map(lambda order: (None, order["id"])).sink(add)
    orders.key_by(product).map(lambda order: (None, order["id"])).sink(add).run()
    assert total == loaders.ROWS * (loaders.ROWS - 1)


globals()[sys.argv[1]]()
Path("out/total.csv").write_text(f"total\n{total}\n")
