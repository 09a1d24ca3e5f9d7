"""A product of over 28 digits is exact when it is rounded."""

from fractions import Fraction

from tests.reports import table, written


def test_compound_interest(tmp_path):
    rows = [(100_001, 437, years) for years in range(15)]
    formula = "fields: {due: 'round_half_up(cents * 0.01 * (1 + points * 0.0001) ** years, 2)'}"
    lines = written(tmp_path, table("cents points years", *rows), "fields: [due]", formula)[0][1:]
    exact = (cents * (1 + Fraction(points, 10_000)) ** years for cents, points, years in rows)
    assert [Fraction(line) * 100 for line in lines] == [int(cents + Fraction(1, 2)) for cents in exact]
