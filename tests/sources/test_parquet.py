import pickle
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from decimal import Decimal as D
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scalim_cli.columns.native_coded import CodedColumn
from scalim_cli.columns.nested import followed
from scalim_cli.columns.switch import Native
from scalim_cli.errors import RunError
from scalim_cli.sources.registry import KINDS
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
    reader = KINDS["parquet"].open(request(tmp_path, "n", path="*.parquet"))
    parts = pickle.loads(pickle.dumps(reader.parts()))
    assert [part.row_count for part in parts] == [2, 2, 1, 1]
    assert [row for part in parts for row in rows_of(part.batches(9))] == [(n,) for n in range(6)]
    counting = KINDS["parquet"].open(request(tmp_path, [], path="*.parquet"))
    assert [len(chunk) for chunk in counting.batches(4)] == [4, 2]


def test_faults(tmp_path):
    pq.write_table(pa.table({"id": [1]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"id": ["2"]}), tmp_path / "b.parquet")
    (tmp_path / "c.txt").write_text("id\n1\n")
    mentions(refusal("parquet", tmp_path, "idd", path="a.parquet"), "a.parquet", "did you mean 'id'")
    mentions(refusal("parquet", tmp_path, "id", path="*.parquet"), "a.parquet", "b.parquet", "text", "number")
    mentions(refusal("parquet", tmp_path, "id", path="c.txt"), "c.txt", "as Parquet")


def save(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def test_int96_timestamps_keep_their_year(tmp_path):
    moments = [datetime(9999, 12, 31, 23, 59, 59, 999999), datetime(1, 1, 1), datetime(2025, 1, 31, 8)]
    table = pa.table({"until": moments, "all": [[moment] for moment in moments]})
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert read("parquet", tmp_path, "until all", path="t.parquet") == [(at, [at]) for at in moments]


def test_nanoseconds_and_short_floats_at_any_depth(tmp_path):
    inner = pa.struct({"took": pa.duration("ns"), "rates": pa.list_(pa.float32())})
    save(
        tmp_path / "t.parquet",
        took=pa.array([1_000_001_999, None], pa.duration("ns")),
        clock=pa.array([1_000_001_999, None], pa.time64("ns")),
        inner=pa.array([{"took": 1999, "rates": [0.1]}, None], inner),
        seen=pa.array([[("a", 1999)], None], pa.map_(pa.string(), pa.timestamp("ns"))),
        id=pa.array([UUID(int=10).bytes, None], pa.uuid()),
    )
    expected = (
        timedelta(seconds=1, microseconds=1),
        time(0, 0, 1, 1),
        {"took": timedelta(microseconds=1), "rates": [0.1]},
        {"a": datetime(1970, 1, 1, microsecond=1)},
        str(UUID(int=10)),
    )
    assert read("parquet", tmp_path, "took clock inner seen id", path="t.parquet") == [expected, (None,) * 5]


def test_a_date_out_of_range_fails_only_where_it_is_needed(tmp_path):
    save(tmp_path / "t.parquet", id=[1], until=pa.array([2**31 - 1], pa.date32()))
    assert read("parquet", tmp_path, "id", path="t.parquet") == [(1,)]
    mentions(refusal("parquet", tmp_path, "until", path="t.parquet"), "'until'", "9999")


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["2024", "2025", "__HIVE_DEFAULT_PARTITION__"], [2024, 2025, None]),
        (["01", "12"], ["01", "12"]),
        (["1.5", "2"], [D("1.5"), D("2")]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["2025-01-31"], [date(2025, 1, 31)]),
        (["2025-01-31 08%3A00%3A00"], [datetime(2025, 1, 31, 8)]),
        (["false", "true"], [False, True]),
        (["7", "a%2Fb=c+d"], ["7", "a/b=c+d"]),
    ],
)
def test_folders_are_columns(tmp_path, texts, values):
    for text in texts:
        save(tmp_path / f"data/Part={text}/a.parquet", n=[1])
    reader = KINDS["parquet"].open(request(tmp_path, "part", path="data/**/*.parquet"))
    parts = pickle.loads(pickle.dumps(reader.parts()))
    assert exactly(row[0] for part in parts for row in rows_of(part.batches(9))) == exactly(values)


def test_which_folders_count(tmp_path):
    home = tmp_path / "owner=me"
    save(home / "year=2024/month=01/a.parquet", n=[1], Year=[1999])
    save(home / "b.parquet", n=[2])
    path = "year=2024/*/*.parquet"
    assert KINDS["parquet"].column_names(request(home, [], path=path)) == ["n", "Year", "month"]
    assert read("parquet", home, "year month", path=path, types={"month": "int"}) == [(1999, 1)]
    mentions(refusal("parquet", home, "n", path=path, types={"mnth": "int"}), "did you mean 'month'")
    mentions(refusal("parquet", home, "month", path="**/*.parquet"), "b.parquet", "no column 'month'")


def test_what_a_writer_left_behind_is_not_data(tmp_path):
    save(tmp_path / "t/a b.parquet", n=[1])
    save(tmp_path / "t/_temporary/0/a.parquet", n=[1])
    save(tmp_path / "t/_delta_log/0.checkpoint.parquet", add=[1])
    (tmp_path / "t/_SUCCESS").touch()
    (tmp_path / "t/_delta_log/0.json").write_text('{"add": {"path": "a%20b.parquet"}}\n')
    assert read("parquet", tmp_path, "n", path="t/**/*") == [(1,)]
    (tmp_path / "t/_delta_log/1.json").write_text('{"remove": {"path": "a%20b.parquet"}}\n')
    mentions(refusal("parquet", tmp_path, "n", path="t/**/*"), "a b.parquet", "Delta")
    assert read("parquet", tmp_path, "n", path="t/a b.parquet") == [(1,)]


@pytest.mark.parametrize(
    ("values", "arrow", "is_native"),
    [
        ([1, -2], pa.int8(), True),
        ([1, 2**64 - 1], pa.uint64(), False),
        ([0.1, -0.0], pa.float32(), True),
        ([Decimal("1.50"), Decimal("0.00")], pa.decimal128(9, 2), True),
        ([Decimal("1.5"), Decimal(10**40)], pa.decimal256(50, 1), False),
        (["é", ""], pa.large_string(), True),
        (["a", "b"], pa.dictionary(pa.int8(), pa.string()), True),
        ([True, False], pa.bool_(), True),
        ([0, 2_932_896], pa.date32(), True),
        ([-1_500, 1_999], pa.timestamp("ns"), True),
        ([0, 5], pa.timestamp("ms", "UTC"), True),
        ([0, 5], pa.timestamp("ms", "Europe/Berlin"), False),
        ([0, 5], pa.time32("ms"), True),
        ([0, 5], pa.duration("s"), True),
        ([[1], []], pa.list_(pa.int8()), False),
    ],
)
def test_a_large_file_stays_in_arrow_where_that_gives_the_same_values(tmp_path, values, arrow, is_native):
    pq.write_table(pa.table({"x": pa.array([*values, None], arrow)}), tmp_path / "a.parquet")
    asked = request(tmp_path, "x", path="a.parquet")
    lists, native = (
        next(KINDS["parquet"].open(replace(asked, native=way)).read())["x"] for way in (None, Native(0, 0))
    )
    assert (exactly(native.to_list()), native.is_arrow_backed) == (exactly(lists.to_list()), is_native)


def both_ways(folder, read_column, **params):
    """What lists and Arrow make of the column x of a.parquet: its values, or the refusal."""
    for way in (None, Native(0, 0)):
        try:
            asked = replace(request(folder, "x", path="a.parquet", **params), native=way)
            yield exactly(
                [value for each in KINDS["parquet"].open(asked).read() for value in read_column(each["x"])]
            )
        except RunError as error:
            yield str(error)


@pytest.mark.parametrize(
    "declared", ["decimal", "float", "int", "str", "bool", "date", "datetime", "duration"]
)
@pytest.mark.parametrize(
    "values",
    [
        *(
            [1, 0],
            [2**63 - 1],
            [2.0, 0.1, 1e-5],
            [-0.0],
            [1e22],
            [float("nan")],
            [Decimal("1.50"), Decimal(2)],
            [True],
        ),
        *(
            ["1.50", " 2"],
            ["", "x"],
            ["2025-01-31"],
            ["2025-02-30"],
            ["2025-01-31T08:00:00.25+01:00"],
            ["1:30"],
        ),
        *([datetime(2025, 1, 31, 8)], [{"a": 1}], ["2025-01-31 08:00:00", "2025-01-31T08:00:00Z"]),
    ],
    ids=str,
)
def test_declared_types_are_the_same_in_arrow(tmp_path, values, declared):
    save(tmp_path / "a.parquet", x=[*values, None])
    lists, native = both_ways(tmp_path, lambda column: column.to_list(), types={"x": declared})
    assert native == lists


def test_few_texts_stay_coded(tmp_path):
    pq.write_table(pa.table({"x": ["é", "b", ""] * 3000}), tmp_path / "a.parquet", row_group_size=4000)
    batch = next(
        KINDS["parquet"].open(replace(request(tmp_path, "x", path="a.parquet"), native=Native(0, 0))).read()
    )
    assert (type(batch["x"]), batch["x"].to_list()) == (CodedColumn, ["é", "b", ""] * 3000)


def test_members_of_a_struct_are_taken_in_arrow(tmp_path):
    save(
        tmp_path / "a.parquet",
        x=[{"to": {"n": 1}}, None, {"to": None}, {"to": {"n": None}}, {"to": {"n": 5}}],
    )
    batch = next(
        KINDS["parquet"].open(replace(request(tmp_path, "x", path="a.parquet"), native=Native(0, 0))).read()
    )
    column, rest = followed(batch["x"], ("to", "n"))
    assert (column.is_native, column.to_list(), rest) == (True, [1, None, None, None, 5], ())
    assert followed(batch["x"], ("to", "misspelt"))[1] == ("misspelt",)
