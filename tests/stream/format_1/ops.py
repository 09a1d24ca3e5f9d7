from scalim_cli.stream import StatefulFunction


class Visits(StatefulFunction):
    def __init__(self):
        self.days = set()

    def execute(self, order):
        self.days.add(order["day"])
        return {**order, "visit": len(self.days)}


def sized(orders):
    return [{**order, "batch": len(orders)} for order in orders]
