"""A product of over 28 digits is exact when it is rounded."""

from datetime import date
from decimal import Decimal
from fractions import Fraction
from itertools import product

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.expr.codegen import Scope
from scalim_cli.expr.kernel import Kernel
from tests.reports import table, written


def test_compound_interest(tmp_path):
    rows = [(100_001, 437, years) for years in range(15)]
    formula = "fields: {due: 'round_half_up(cents * 0.01 * (1 + points * 0.0001) ** years, 2)'}"
    lines = written(tmp_path, table("cents points years", *rows), "fields: [due]", formula)[0][1:]
    exact = (cents * (1 + Fraction(points, 10_000)) ** years for cents, points, years in rows)
    assert [Fraction(line) * 100 for line in lines] == [int(cents + Fraction(1, 2)) for cents in exact]


def test_a_long_product_changes_no_other_row():
    numbers = list(
        map(Decimal, ["1.2345678901234567", "0.00", "-2.50", "1E+3", "1E-20", "123456789012345678.5"])
    )
    kernel = Kernel("a * b - a * a + a * a", Scope({}, date(2025, 1, 1)))

    def results(pairs):
        columns = dict(zip("ab", map(Column, map(list, zip(*pairs, strict=True))), strict=True))
        return list(map(repr, kernel.run(Batch(range(len(pairs)), columns=columns)).column.to_list()))

    long = (numbers[0], numbers[0])
    for pair in product(numbers, numbers):
        assert results([pair, long]) == results([pair]) + results([long])
        assert results([pair]) == [repr(kernel._run_checked([pair], False).column.at(0))]
