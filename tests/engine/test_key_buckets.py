"""Keys that are equal meet in one bucket, however their rows are held and whether or not they spill."""

from collections import Counter
from datetime import date, datetime
from decimal import Decimal

import pytest

import scalim_cli
from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.columns.native_index import as_keys
from scalim_cli.engine.operators.key_buckets import KEY_BUCKETS, bucket_of

SPELLINGS = [
    [[1, -7, 0, None], [1.0, -7.0, -0.0, None], [Decimal("1.00"), Decimal(-7), Decimal("0.0"), None]],
    [[0.1, 674.61, -1234567.891], [Decimal("0.10"), Decimal("674.61"), Decimal("-1234567.891")]],
    [[2**62 + 513, 2**53 + 1], [Decimal(2**62 + 513), Decimal(f"{2**53 + 1}.000")]],
    [[True, False, None]],
    [[date(2025, 3, 1), None], [datetime(2025, 3, 1), None]],
    [["caf\u00e9", None], ["cafe\u0301", None]],
    [[datetime(1969, 3, 1, 0, 0, 0, 1), datetime(9999, 1, 1, 8, 30)]],
    [["2025-03-01T12:00Z"], ["2025-03-01T13:00+01:00"], [datetime.fromisoformat("2025-03-01T07:00-05:00")]],
]


def batch_of(values):
    return Batch(range(len(values)), columns={"key": Column(values)})


@pytest.mark.parametrize("folds", [False, True])
@pytest.mark.parametrize("spellings", SPELLINGS)
def test_equal_keys_share_a_bucket_in_lists_and_in_arrow(spellings, folds):
    batches = [held for values in spellings for held in (batch_of(values), batch_of(values).to_arrow())]
    batches += [Batch(each.row_ids, columns={"key": as_keys(each["key"])}) for each in batches]
    assert len({tuple(bucket_of(batch, folds=folds).to_list()) for batch in batches}) == 1


@pytest.mark.parametrize(
    "make", [int, str, lambda n: n * 1024, lambda n: Decimal(n).scaleb(-2), lambda n: date.fromordinal(n + 1)]
)
def test_keys_spread_over_the_buckets(make):
    keys = batch_of([make(n) for n in range(100 * KEY_BUCKETS)]).to_arrow()
    assert max(Counter(bucket_of(keys).to_list()).values()) < 200


@pytest.mark.parametrize("held_bytes", [1, 2**20])
def test_a_whole_number_and_its_decimal_are_one_key(held_bytes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SCALIM_NATIVE_CHUNK", "2")
    monkeypatch.setattr("scalim_cli.columns.buckets.HELD_BYTES", held_bytes)
    monkeypatch.setattr("scalim_cli.engine.operators.key_buckets.BYTES_AT_ONCE", held_bytes)
    monkeypatch.setattr("scalim_cli.engine.operators.distinct.CHUNK_ROWS", 2)
    (tmp_path / "a.csv").write_text("key,name\n1,a\n20,b\n")
    (tmp_path / "b.csv").write_text("key,name\n20.00,c\n1.50,d\n")
    step = {"distinct": {"by": "key", "order_by": "$row"}}
    source = {"union": ["a.csv", "b.csv"], "prepare": [step]}
    scalim_cli.run({"main_source": source, "outputs": [{"to": "r.csv", "fields": ["name"]}]})
    assert (tmp_path / "r.csv").read_text().split() == ["name", "a", "b", "d"]


@pytest.mark.parametrize("held_bytes", [1, 2**20])
def test_the_spellings_of_an_instant_are_one_key(held_bytes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SCALIM_NATIVE_CHUNK", "2")
    monkeypatch.setattr("scalim_cli.columns.buckets.HELD_BYTES", held_bytes)
    monkeypatch.setattr("scalim_cli.engine.operators.distinct.CHUNK_ROWS", 2)
    times = ["12:00Z", "13:00Z", "13:00+01:00", "15:00+01:00", "14:00Z", "12:00-01:00", "12:00:00.5Z"]
    (tmp_path / "a.csv").write_text("at,n\n" + "".join(f"2025-03-01T{t},{n}\n" for n, t in enumerate(times)))
    for types in ({}, {"at": "str"}):
        source = {
            "path": "a.csv",
            "params": {"types": types},
            "prepare": [{"distinct": {"by": "at", "order_by": "$row"}}],
        }
        scalim_cli.run({"main_source": source, "outputs": [{"to": "r.csv", "fields": ["n"]}]})
        assert (tmp_path / "r.csv").read_text().split() == ["n", "0", "1", "3", "6"]
