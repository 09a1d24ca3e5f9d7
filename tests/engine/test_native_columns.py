"""The edges of the columns that hold decimals as units, and texts as codes."""

import pickle
from decimal import Decimal
from itertools import product
from random import Random

import pyarrow as pa
import pytest

from scalim_cli.columns.arrow import ArrowColumn, UnitColumn, to_arrow
from scalim_cli.columns.column import Column
from scalim_cli.columns.native_coded import CodedColumn, spread
from scalim_cli.columns.native_keys import numbered
from scalim_cli.expr.native_numbers import Fixed, calculate
from scalim_cli.writers.native import csv_lines, guarded, spelt

MOST = 2**63 - 1


def decimals(*texts):
    return to_arrow(Column([text and Decimal(text) for text in texts]))


def written(column):
    return [None if value is None else f"{value:f}" for value in column.to_list()]


def coded(texts):
    encoded = pa.array(texts, pa.string()).dictionary_encode("encode")
    column = spread(ArrowColumn(encoded.dictionary), encoded.indices)
    assert isinstance(column, CodedColumn)
    return column


@pytest.mark.parametrize("scale", [0, 2, 6, 7, 18, 19, 28, 38])
@pytest.mark.parametrize("units", [[MOST, None, -MOST - 1], [0, 1, None], [-1, 10**18], [MOST, -MOST]])
def test_units_stand_for_the_same_decimals_in_every_form(units, scale):
    column = UnitColumn(pa.array(units, pa.int64()), scale)
    texts = [None if unit is None else f"{Decimal(f'{unit}E-{scale}'):f}" for unit in units]
    assert written(Column([column.at(at) for at in range(len(units))])) == texts
    assert spelt(column).to_pylist() == texts
    assert written(pickle.loads(pickle.dumps(column.slice(1)))) == texts[1:]
    assert written(column) == texts
    column.array.validate(full=True)


@pytest.mark.parametrize(
    ("symbol", "other", "result"),
    [
        ("+", "0.01", "92233720368547758.08"),
        ("-", "-1", "92233720368547759.07"),
        ("+", "0.001", "92233720368547758.071"),
        ("*", "0.10", "9223372036854775.8070"),
        ("*", "0", "0.00"),
        ("-", "1000000000000000000", "-907766279631452241.93"),
    ],
)
def test_a_result_beyond_64_bits_keeps_its_digits(symbol, other, result):
    column = UnitColumn(pa.array([MOST, None]), 2)
    for side in (Fixed(Decimal(other), 2), decimals(other, other)):
        assert written(calculate(symbol, column, side)) == [result, None]


def test_chunks_of_other_scales_keep_their_places_when_joined():
    parts = decimals("1.50", None), decimals("2.125"), decimals("7")
    assert all(isinstance(part, UnitColumn) for part in parts)
    assert written(Column.concat(parts)) == ["1.50", None, "2.125", "7"]


def test_decimals_that_python_spells_with_an_exponent_are_lifted():
    texts = ["0.00000000", None, "-0.00000012", "3.5"]
    assert written(decimals(*texts)) == texts
    assert [decimals(odd, "1E-7") for odd in ("-0E-8", "1E+3", "1E-39", "1E-999999", "NaN")] == [None] * 5


@pytest.mark.parametrize("sizes", [(250,), (15, 17), (16, 16), (2, 128), (1, 250), (3, 5, 17), (4, 4, 16)])
def test_coded_keys_are_numbered_as_their_remaining_rows_first_appear(sizes):
    rows = list(product(*([None, *map(str, range(size - 1))] for size in sizes)))
    kept = [*range(len(rows) - 1, 0, -1), 5, 1]
    numbers, count = numbered([coded(texts).take(kept) for texts in zip(*rows, strict=True)], len(kept))
    first = {}
    assert numbers.to_pylist() == [first.setdefault(at, len(first)) for at in kept]
    assert count == len(rows) - 1


def test_a_coded_column_forgets_the_values_that_a_filter_drops():
    column = coded(["a", None, "b", "a"]).filter([0, 0, 1, 1])
    assert (column.distinct(), column.null_count) == (["b", "a"], 0)
    assert column.take([1, None]).to_list() == ["a", None]
    assert pickle.loads(pickle.dumps(column)).to_list() == ["b", "a"]


def test_values_that_trimming_made_equal_are_one_key():
    column = spread(ArrowColumn(pa.array(["a", "b", "a"])), pa.array([0, 1, 2], pa.int32()))
    assert numbered([column], 3)[0].to_pylist() == [0, 1, 0]


def test_coded_texts_are_guarded_and_quoted():
    column = coded(["=1", None, 'a,"b"', "-5"] * 2)
    assert bytes(csv_lines([guarded(column)[0]], ",")) == b'\'=1\r\n""\r\n"a,""b"""\r\n-5\r\n' * 2
    assert bytes(csv_lines([column, column], ";")) == b'=1;=1\r\n;\r\n"a,""b""";"a,""b"""\r\n-5;-5\r\n' * 2


@pytest.mark.parametrize("spans", [[70_000], [300, 300], [2**31 - 2, 2**31 - 2, 2**40, 3], [7, 2**62]])
def test_keys_are_numbered_as_they_first_appear(spans):
    random = Random(0)
    pools = [[random.randrange(span) - span // 2 for _ in range(30_000)] for span in spans]
    rows = random.choices(list(zip(*pools, strict=True)), k=30_000)
    numbers, count = numbered([to_arrow(Column(list(part))) for part in zip(*rows, strict=True)], len(rows))
    firsts = {row: at for at, row in enumerate(dict.fromkeys(rows))}
    assert (numbers.to_pylist(), count) == ([firsts[row] for row in rows], len(firsts))


def test_coded_texts_stay_so_when_they_are_joined_or_set_aside():
    whole = pickle.loads(pickle.dumps(Column.concat([coded(["b", None, "b"]), coded(["a", "b"]).slice(1)])))
    assert isinstance(whole, CodedColumn)
    assert (whole.to_list(), whole.null_count) == (["b", None, "b", "b"], 1)
