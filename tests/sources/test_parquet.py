import pickle
import sys
from datetime import date, datetime
from decimal import Decimal as D

import pyarrow as pa
import pyarrow.parquet as pq

from scalim_cli.sources import open_reader
from tests.sources.support import exactly, mentions, read, refusal, request, rows_of


def test_values_arrive_as_plain_python(tmp_path):
    columns = {
        "Unit Price": pa.array([D("1.50")], pa.decimal128(10, 2)),
        "day": [date(2025, 1, 31)],
        "at": pa.array([1_000_001_999], pa.timestamp("ns")),
        "rate": pa.array([0.1], pa.float32()),
        "kind": pa.array(["a"]).dictionary_encode(),
        "tags": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int64())),
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    rows = read(
        "parquet", tmp_path, "unit_price day at rate kind tags gone", optional=["gone"], path="t.parquet"
    )
    expected = (D("1.50"), date(2025, 1, 31), datetime(1970, 1, 1, 0, 0, 1, 1), 0.1, "a", {"k": 1}, None)
    assert exactly(rows) == exactly([expected])


def test_row_groups_are_the_parts(tmp_path):
    pq.write_table(pa.table({"n": range(5)}), tmp_path / "a.parquet", row_group_size=2)
    pq.write_table(pa.table({"n": [5]}), tmp_path / "b.parquet")
    reader = open_reader("parquet", request(tmp_path, "n", path="*.parquet"))
    parts = pickle.loads(pickle.dumps(reader.parts()))
    assert [part.row_count for part in parts] == [2, 2, 1, 1]
    assert [row for part in parts for row in rows_of(part.chunks(9))] == [(n,) for n in range(6)]
    counting = open_reader("parquet", request(tmp_path, [], path="*.parquet"))
    assert [chunk.size for chunk in counting.chunks(4)] == [4, 2]


def test_faults(tmp_path):
    pq.write_table(pa.table({"id": [1]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"id": ["2"]}), tmp_path / "b.parquet")
    (tmp_path / "c.txt").write_text("id\n1\n")
    mentions(refusal("parquet", tmp_path, "idd", path="a.parquet"), "a.parquet", "did you mean 'id'")
    mentions(refusal("parquet", tmp_path, "id", path="*.parquet"), "a.parquet", "b.parquet", "text", "number")
    mentions(refusal("parquet", tmp_path, "id", path="c.txt"), "c.txt", "as Parquet")


def test_without_pyarrow_the_install_command_is_shown(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    monkeypatch.delitem(sys.modules, "scalim_cli.sources.parquet", raising=False)
    mentions(refusal("parquet", tmp_path, "id", path="a.parquet"), "pip install '.[parquet]'")
