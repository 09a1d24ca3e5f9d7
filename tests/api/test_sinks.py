"""Write layouts, callers' sinks, and the optimisations that must not show."""

from collections import Counter
from datetime import date
from decimal import Decimal as D

import pytest

import scalim_cli
from scalim_cli import ConfigError, MemoryColumnSink, MemoryRowSink, RowSink, RunError
from tests.engine.test_lookups import lookup, named
from tests.reports import demand, run, table, written

ROWS = table("k day", *[(n % 3, date(2025, 1, n)) for n in range(1, 8)], (None, None))
FIELDS = lookup() + "fields: {half: {compute: dec(k) / 2}, label: {compute: \"concat(name, '!')\"}}"
LOADERS = {"names": lambda: named(1, 2)}


def test_all_layouts_give_the_same_cells(project):
    def cells(layout):
        text = (
            FIELDS
            + f"""
        resources: {{books: {{out: {{xlsx: {{path: '{project.folder}'}}}}}}}}
        outputs: [{{name: out, to: {{book: out}}, fields: [label, k, day, half]}}]
        """
        )
        sink = MemoryColumnSink()
        run(ROWS, text, loaders=LOADERS, write_layout=layout, batch_size=3, sink=sink)
        return project.sheets("out.xlsx"), sink.row_ids, sink.columns

    sheets, row_ids, columns = cells("row_stream")
    assert (len(sheets["out"]), row_ids, columns["half"][:2]) == (9, list(range(8)), [D("0.5"), D(1)])
    assert cells("column_buffered") == cells("column_chunked") == (sheets, row_ids, columns)
    as_csv = [
        written(
            project.folder,
            ROWS,
            "fields: [label, half]",
            FIELDS,
            loaders=LOADERS,
            write_layout=layout,
            batch_size=3,
        )[0]
        for layout in ("row_stream", "column_buffered")
    ]
    assert as_csv[0] == as_csv[1]


@pytest.mark.parametrize(
    ("layout", "output", "options", "obstacle"),
    [
        ("column_buffered", "fields: [k]\nwhere: k", {}, "where"),
        ("column_buffered", "aggregate: {group_by: [k], fields: {n: {count: {}}}}", {}, "aggregate"),
        ("column_buffered", "fields: [k]", {"capture_rows": True}, "captured rows"),
        ("column_chunked", "fields: [k]", {}, "anything but xlsx"),
    ],
)
def test_a_column_layout_is_refused_where_rows_are_needed(tmp_path, layout, output, options, obstacle):
    with pytest.raises(ConfigError, match=f"cannot be used with {obstacle}"):
        written(tmp_path, ROWS, output, write_layout=layout, **options)


class Diary(RowSink):
    def __init__(self, fails_on=None):
        self.calls = []
        self.fails_on = fails_on

    def note(self, call):
        self.calls.append(call)
        if call == self.fails_on:
            raise OSError("full")

    def write_row(self, row):
        self.note(row["a"])

    def close(self):
        self.note("close")

    def discard(self):
        self.note("discard")


@pytest.mark.parametrize(("fails_on", "calls"), [(2, [1, 2, "discard"]), ("close", [1, 2, "close"])])
def test_a_sink_that_fails_stops_publishing_and_ends_once(tmp_path, fails_on, calls):
    sink = Diary(fails_on)
    with pytest.raises(RunError, match="the sink Diary raised OSError: full"):
        written(tmp_path, table("a", 1, 2), "fields: [a]", sink=sink)
    assert sink.calls == calls
    assert not (tmp_path / "out.csv").exists()


def test_a_sink_gets_every_row_beside_a_file(tmp_path):
    sink = Diary()
    assert written(tmp_path, table("a", 1, 2), "fields: [a]\nwhere: a > 1", sink=sink)[0] == ["a", "2"]
    assert sink.calls == [1, 2, "close"]


def test_compiled_ir_runs_into_memory():
    sink = MemoryRowSink()
    scalim_cli.run(
        scalim_cli.compile(demand(table("a", 1))), builtins={"main": lambda: table("a", 1, 2)}, sink=sink
    )
    assert sink.rows == [{"a": 1}, {"a": 2}]


def test_late_fields_and_fusion_change_neither_values_nor_call_counts(tmp_path):
    text = "fields: {x: {call_by: '^f(a, 1)'}, y: {call_by: '^f(a, 2)'}, z: {call_by: '^f(x, 3)'}}"

    def outcome(where):
        calls = Counter()
        loaders = {"f": lambda value, n: calls.update([n]) or value * 10 + n}
        lines, result = written(
            tmp_path, table("a", 1, 2, 3), f"fields: [x, y, z]\nwhere: {where}", text, loaders=loaders
        )
        return lines, calls, [item.id for item in result.plan.late], result.plan.fusion_groups

    lines, calls = ["x,y,z", "21,22,213", "31,32,313"], {1: 3, 2: 3, 3: 3}
    assert outcome("a > 1") == (lines, calls, ["x", "y", "z"], ())
    assert outcome("a > 1 and y and z") == (lines, calls, [], (("x", "y"),))
