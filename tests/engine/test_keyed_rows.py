"""Splits, lookups and steps give the right rows when their input is in Arrow, in many chunks."""

import random
import sys
from contextlib import nullcontext
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pytest

import scalim_cli
from scalim_cli.errors import RunError


@pytest.fixture(autouse=True)
def in_arrow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SCALIM_NATIVE_CHUNK", "7")


def save(name, header, rows):
    Path(name).write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")


def lines(name):
    return Path(name).read_text().splitlines()[1:]


@pytest.mark.parametrize("held_bytes", [1, 500, 2**20])
def test_each_part_has_its_rows_in_order_under_its_first_spelling(held_bytes, monkeypatch):
    monkeypatch.setattr("scalim_cli.engine.report.outputs._HELD_BYTES", held_bytes)
    parts = ["1.5", "2", "1.50", "3.25"] * 15
    save("a.csv", "id,part", enumerate(parts))
    source = {"path": "a.csv", "params": {"types": {"part": "decimal"}}}
    scalim_cli.run({"main_source": source, "outputs": [{"to": "out/{part}.csv", "fields": ["id"]}]})
    assert {path.stem: lines(path) for path in Path("out").glob("*.csv")} == {
        name: [str(at) for at, part in enumerate(parts) if Decimal(part) == Decimal(name)]
        for name in ("1.5", "2", "3.25")
    }


@pytest.mark.parametrize("held_bytes", [2000, 3000, 2**20])
@pytest.mark.parametrize("unit", ["1", "0.25", "0.000000000001", "1000000000"])
def test_near_pairs_lone_and_crowded_keys_alike(unit, held_bytes, monkeypatch):
    monkeypatch.setattr("scalim_cli.columns.buckets.HELD_BYTES", held_bytes)
    monkeypatch.setattr("scalim_cli.engine.operators.key_buckets.BYTES_AT_ONCE", (held_bytes - 2000) * 100)
    pick, unit = random.Random(5).randrange, Decimal(unit)
    lefts, rights = ([(at, pick(40), pick(-4, 5) * unit) for at in range(50)] for _ in range(2))
    save("a.csv", "i,k,x", ((i, k, f"{x:f}") for i, k, x in lefts))
    save("b.csv", "j,k,y", ((j, k, f"{y:f}") for j, k, y in rights))
    expected = {}
    for distance, i, j in sorted((abs(x - y), i, j) for i, k, x in lefts for j, key, y in rights if k == key):
        if distance <= 2 * unit and i not in expected and j not in expected.values():
            expected[i] = j
    pair = {
        "left": "a.csv",
        "right": "b.csv",
        "on": "k",
        "near": {"on": {"x": "y"}, "within": float(2 * unit)},
    }
    output = {"to": "r.csv", "fields": ["i", "j"], "where": "side == 'both'"}
    scalim_cli.run({"main_source": {"pair": pair}, "outputs": [output]})
    assert lines("r.csv") == [f"{i},{j}" for i, j in sorted(expected.items())]


MORNING, MIDNIGHT = datetime(2025, 3, 1, 9), datetime(2025, 3, 1)


@pytest.mark.parametrize("as_step", [False, True])
@pytest.mark.parametrize(
    ("theirs", "ours", "found"),
    [
        ([7, 20], [Decimal("20.00"), Decimal("7.00"), None, Decimal("2000")], "b,a,,"),
        ([7, 20], [Decimal("7.5"), Decimal("7.0")], ",a"),
        ([7, 2**60], [7.0, 0.5, float(2**60)], "a,,"),
        ([7, 2**60], [7.0, float(2**60)], "a,"),
        ([Decimal("0.10"), Decimal("7")], [7, 10, 0], "b,,"),
        ([Decimal("0.10"), Decimal("7")], [0.1, 7.0], "a,b"),
        ([Decimal("0.10"), Decimal("7")], [Decimal("0.100"), Decimal("1" * 30)], "a,"),
        ([MORNING, MIDNIGHT], [MIDNIGHT, None, MORNING], "b,,a"),
        ([MORNING, MIDNIGHT], [date(2025, 3, 1)], "b"),
    ],
)
def test_keys_of_other_types_match_by_value(theirs, ours, found, as_step):
    other = {"loader": lambda: [{"k": key, "name": name} for key, name in zip(theirs, "ab", strict=True)]}
    main = {"loader": lambda: [{"n": at, "k": key} for at, key in enumerate(ours)]}
    demand = {"main_source": main, "outputs": [{"to": "r.csv", "fields": ["n", "name"]}]}
    if as_step:
        main["prepare"] = [{"join": {"with": other, "on": "k", "how": "left"}}]
    else:
        demand["sources"] = {"other": other | {"on": "k", "fields": ["name"]}}
    scalim_cli.run(demand)
    assert ",".join(line.partition(",")[2] for line in lines("r.csv")) == found


@pytest.mark.parametrize(
    ("theirs", "ours", "found"),
    [
        (["7", "007", "x", "-3"], [7, -3, 0], "0,3,"),
        ([7, 0, -3], ["7", "007", "x", "-3", "-0", "0", "+7", "9" * 30], "0,,,2,,1,,"),
    ],
)
def test_a_files_whole_number_finds_its_digits(theirs, ours, found):
    save("a.csv", "n,k", enumerate(ours))
    save("b.csv", "place,k", enumerate(theirs))
    sources = {"b": {"path": "b.csv", "on": "k", "fields": ["place"]}}
    output = {"to": "r.csv", "fields": ["n", "place"]}
    scalim_cli.run({"main_source": "a.csv", "sources": sources, "outputs": [output]})
    assert ",".join(line.partition(",")[2] for line in lines("r.csv")) == found


def test_explode_trims_and_skips_in_arrow_as_python_does():
    spaces = "".join(filter(str.isspace, map(chr, range(sys.maxunicode))))
    texts = [f"{spaces}a{spaces};;b c", None, "", " ; ", "\u200bé;", "x", ";x"] * 2
    source = {
        "loader": lambda: [{"n": at, "t": text} for at, text in enumerate(texts)],
        "prepare": [{"explode": {"field": "t", "separator": ";"}}],
    }
    result = scalim_cli.run({"main_source": source, "outputs": [{"name": "r", "fields": ["n", "t"]}]})
    parts = [["a", "b c"], [None], [None], [None], ["\u200bé"], ["x"], ["x"]] * 2
    assert result.tables["r"].to_pylist() == [{"n": at, "t": t} for at, own in enumerate(parts) for t in own]


@pytest.mark.parametrize(("theirs", "is_refused"), [("4.10", False), ("4.15", False), ("4.1", True)])
def test_a_pair_refuses_a_number_that_two_files_spell_differently(theirs, is_refused, monkeypatch):
    monkeypatch.setattr("scalim_cli.guards.near.codes._LEAST_WAITING", 5)
    save("a.csv", "i,k", ((n, f"{n // 2}.10") for n in range(40)))
    save("b.csv", "j,k", [(1, theirs)])
    pair = {"left": "a.csv", "right": "b.csv", "on": "k"}
    demand = {"main_source": {"pair": pair}, "outputs": [{"to": "r.csv", "fields": ["i", "j"]}]}
    with pytest.raises(RunError, match=r"4\.10 and 4\.1 from") if is_refused else nullcontext():
        scalim_cli.run(demand)
        assert ("8,1" in lines("r.csv")) == (theirs == "4.10")
