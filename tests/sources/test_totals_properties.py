"""Random tables: the hint for one with totals leaves exactly its data, and one without is seldom refused."""

import csv
import os
import random
import re
from contextlib import nullcontext
from itertools import product

import pytest
from ruamel.yaml import YAML

from scalim_cli.errors import RunError
from tests.conftest import in_arrow, seeds
from tests.sources.support import read, refusal

SEEDS = int(os.environ.get("SCALIM_TOTALS_SEEDS", "8"))
REGIONS = ["East", "West", "North", "South", "Central", "Coast", "Hills"]
SPELLINGS = [
    lambda n: str(n),
    lambda n: f"{n / 100:.2f}",
    lambda n: f"£{n / 100:,.2f}",
    lambda n: f"{n / 100:,.2f} €".translate(str.maketrans(",.", ".,")),
    lambda n: f"(${-n:,})" if n < 0 else f"${n:,}",
]


class Maker:
    """Rows of labels and an amount. Each layout gives them with True for data, and False for a total."""

    def __init__(self, seed):
        self.r = random.Random(seed)

    def amount(self):
        return self.r.randint(1000, 900_000)

    def groups(self, least=2, most=6):
        names = self.r.sample(REGIONS, self.r.randint(2, 7))
        sizes = [self.r.randint(least, most) for _ in names]
        return {
            g: [(g, f"{g} shop {n}", self.amount()) for n in range(k)]
            for g, k in zip(names, sizes, strict=True)
        }

    def grouped(self, label, grand=None, *, above=False, apart=False, sizes=(2, 6)):
        rows, totals, groups = [], [], self.groups(*sizes)
        for name, own in groups.items():
            data = [(row, True) for row in own]
            total = [((*(cell.format(name) for cell in label), sum(row[2] for row in own)), False)]
            totals += total
            rows += data if apart else total + data if above else data + total
        if apart:
            self.r.shuffle(rows)
            rows += totals
        last = [((*grand, sum(row[-1] for row, _ in totals)), False)] if grand else []
        return last + rows if above else rows + last

    def whole(self, label, *, above=False, sign=1):
        rows = [(("UK", f"Area {n}", sign * self.amount()), True) for n in range(self.r.randint(4, 30))]
        total = [(("UK", label, sign * sum(row[2] for row, _ in rows)), False)]
        return total + rows if above else rows + total

    def by_year(self):
        areas = [f"Area {letter}" for letter in "abcdefg"[: self.r.randint(3, 7)]]
        rows = []
        for year in range(2020, self.r.randint(2022, 2026)):
            own = [((year, area, self.amount()), True) for area in areas]
            rows += [((year, "Wales", sum(row[2] for row, _ in own)), False), *own]
        return rows

    def outline(self, above):
        def node(path):
            if len(path) == 3 or (len(path) == 2 and self.r.random() < 0.4):
                return [(("UK", f"Item {path}", amount := self.amount()), True)], amount
            parts = [node(path + letter) for letter in "abc"[: self.r.randint(2, 3)]]
            rows, amount = [row for part, _ in parts for row in part], sum(amount for _, amount in parts)
            own = [(("UK", f"Total land {path}".strip() if len(path) < 2 else f"Kind {path}", amount), False)]
            return own + rows if above else rows + own, amount

        return node("")[0]

    def cube(self):
        ages = [f"age {n}" for n in "abcde"[: self.r.randint(2, 5)]]
        cells = {key: self.amount() for key in product("FM", ages)}
        return [
            (
                (
                    sex,
                    age,
                    sum(n for (s, a), n in cells.items() if sex in (s, "Total") and age in (a, "Total")),
                ),
                "Total" not in (sex, age),
            )
            for sex, age in product(["Total", "F", "M"], ["Total", *ages])
        ]

    def statement(self, sign, keeps_section):
        rows, profit = [], 0
        for section, line in [("Income", None), ("Costs", "Gross profit"), ("Overheads", "Net profit")]:
            own = [self.amount() * (sign if line else 3) for _ in range(self.r.randint(1, 4))]
            rows += [((section, f"{section} {n}", amount), True) for n, amount in enumerate(own)]
            rows.append(((section if keeps_section else "", f"Total {section}", sum(own)), False))
            profit += sum(own) * (-sign if line else 1)
            rows += [(("", line, profit), False)] if line else []
        return rows


LAYOUTS = {
    "a word below each group": lambda m: m.grouped(("{}", "Total"), ("", "Grand total")),
    "a word above each group": lambda m: m.grouped(("{}", "Total"), ("All", "Total"), above=True),
    "named groups": lambda m: m.grouped(("{} Total", ""), ("Grand Total", "")),
    "named groups, apart": lambda m: m.grouped(("Total for {}", ""), apart=True),
    "blanks": lambda m: m.grouped(("{}", ""), sizes=(1, 6)),
    "blanks above": lambda m: m.grouped(("{}", ""), ("", ""), above=True),
    "no labels at all": lambda m: m.grouped(("", "")),
    "a rollup": lambda m: m.grouped(("{}", "NULL"), ("NULL", "NULL"), sizes=(1, 4)),
    "(All), apart": lambda m: m.grouped(("{}", "(All)"), ("(All)", "(All)"), apart=True),
    "single rows": lambda m: m.grouped(("{}", "PROGRAMME TOTAL"), sizes=(1, 1)),
    "an ordinary last row": lambda m: m.whole("Group"),
    "an ordinary first row": lambda m: m.whole("Wales", above=True),
    "an ordinary row in each year": lambda m: m.by_year(),
    "no sign": lambda m: m.whole("Total spent", sign=-1),
    "nested, above": lambda m: m.outline(above=True),
    "nested, below": lambda m: m.outline(above=False),
    "a cube": lambda m: m.cube(),
    "lines of signed amounts": lambda m: m.statement(-1, keeps_section=True),
    "lines that subtract": lambda m: m.statement(1, keeps_section=False),
}


def save(folder, header, rows):
    with (folder / "t.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


@seeds(SEEDS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_hint_leaves_exactly_the_data(tmp_path, layout, seed):
    maker = Maker(f"{layout} {seed}")
    rows, r = LAYOUTS[layout](maker), maker.r
    spell = r.choice(SPELLINGS)
    beside = {"rate": lambda: f"{r.uniform(40, 70):.1f}", "year": lambda: 2024, "unit": lambda: "GBP"}
    beside = {name: make for name, make in beside.items() if r.random() < 0.4}
    cells = [[*row[:2], spell(row[2]), *(make() for make in beside.values())] for row, _ in rows]
    save(tmp_path, ["region", "shop", "amount", *beside], cells)
    with in_arrow(3) if seed % 4 == 3 else nullcontext():
        hint = (
            refusal("csv", tmp_path, "shop", path="t.csv")
            .partition("hint: say")[2]
            .partition(" in params")[0]
        )
        params = YAML(typ="safe").load("\n".join(re.findall("`([^`]+)`", hint)))
        lines = read("csv", tmp_path, "$row shop", path="t.csv", **params)
    assert [line for line, _ in lines] == [line for line, (_, is_data) in enumerate(rows, 2) if is_data]


NAMES = ["Colgate Total", "Total Wine", "Total Fitness", "All Bran", "Sum Ltd", "Oil Total"]


def table_of_data(r):
    """Single digits add up by chance far more often than real amounts do."""
    names = [
        *r.sample(NAMES, r.randint(1, 3)),
        *(f"Brand {letter}" for letter in "abcdef"[: r.randint(2, 6)]),
    ]
    columns = {
        "region": lambda n: r.choice(REGIONS[:3]),
        "note": lambda n: r.choice(["", "gift", "web", "phone"]),
        "id": lambda n: n + 1,
        "quantity": lambda n: r.randint(1, 9),
    }
    columns = {name: make for name, make in columns.items() if r.random() < 0.3}
    columns |= {"product": lambda n: r.choice(names), "amount": lambda n: r.randint(1, 9)}
    size = r.choice([r.randint(3, 12), r.randint(10, 60)])
    return list(columns), [[make(n) for make in columns.values()] for n in range(size)]


def test_tables_with_no_totals_are_seldom_refused(tmp_path):
    r, tables, refused = random.Random(0), 75 * SEEDS, 0
    for _ in range(tables):
        save(tmp_path, *table_of_data(r))
        try:
            read("csv", tmp_path, "amount", path="t.csv")
        except RunError:
            refused += 1
    print(f"{refused} of {tables} refused")
    assert refused < tables / 100
