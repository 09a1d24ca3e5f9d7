"""What each value becomes in a workbook, read back by two other libraries."""

import random
import zipfile
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import openpyxl
import pytest
import xlsxwriter

from scalim_cli.errors import ConfigError, RunError
from scalim_cli.ir.outputs import Chart, OutputColumn
from scalim_cli.notices import Notices
from scalim_cli.writers.xlsx import book, deflated, sheet
from tests.conftest import on_both_paths
from tests.publish.support import by_calamine, by_openpyxl, feed, output, publication, publish, resource

DATE_FORMATS = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd h:mm:ss", time: "h:mm:ss", timedelta: "[hh]:mm:ss"}


def random_rows(count):
    chance = random.Random(7)
    makers = [
        lambda: chance.randrange(-(10**15) + 1, 10**15),
        lambda: round(chance.uniform(-1000, 1000), 3),
        lambda: chance.choice([1e-7, 2.5e30]),
        lambda: Decimal(chance.randrange(10**6)) / 100,
        lambda: "".join(chance.choices(" a<>&\"'=東😀\n\t", k=chance.randrange(1, 6))),
        lambda: chance.random() < 0.5,
        lambda: date(1900, 3, 1) + timedelta(chance.randrange(60_000)),
        lambda: datetime(2020, 1, 1) + timedelta(seconds=chance.randrange(10**8)),
        lambda: time(chance.randrange(1, 24), chance.randrange(60)),
        lambda: timedelta(minutes=chance.randrange(5000)),
    ]
    rows = []
    for _ in range(count):
        clean = [make() for make in makers]
        gappy = [make() if chance.random() < 0.5 else None for make in makers]
        rows.append([*clean, *gappy, *(chance.choice(makers)() for _ in range(8))])
    return rows


def write_with_xlsxwriter(path, rows):
    with xlsxwriter.Workbook(path, {"strings_to_formulas": False}) as workbook:
        worksheet = workbook.add_worksheet("detail")
        formats = {kind: workbook.add_format({"num_format": text}) for kind, text in DATE_FORMATS.items()}
        for number, row in enumerate(rows):
            for position, value in enumerate(row):
                worksheet.write(number, position, value, formats.get(type(value)))


@pytest.mark.parametrize("batch", [1, 7, 1000])
@on_both_paths
def test_cells_equal_those_that_xlsxwriter_writes(tmp_path, batch):
    rows = random_rows(150)
    header = [f"c{position}" for position in range(len(rows[0]))]
    write_with_xlsxwriter(tmp_path / "peer.xlsx", [header, *rows])
    to = resource(tmp_path, "xlsx")
    path, warnings = publish(to, output(to, header), rows, batch)
    assert by_openpyxl(path) == by_openpyxl(tmp_path / "peer.xlsx")
    assert by_calamine(path) == by_calamine(tmp_path / "peer.xlsx")
    assert openpyxl.load_workbook(path, read_only=True).active.calculate_dimension() == "A1:AB151"
    assert not warnings


def test_formats_and_widths_do_not_depend_on_the_batch_size(tmp_path):
    rows, looks = random_rows(60), []
    for batch in (1, 7, 1000):
        to = resource(tmp_path, "xlsx")
        path, _ = publish(to, output(to, [f"c{position}" for position in range(len(rows[0]))]), rows, batch)
        worksheet = openpyxl.load_workbook(path).active
        widths = {letter: column.width for letter, column in worksheet.column_dimensions.items()}
        looks.append((widths, [cell.number_format for row in worksheet.iter_rows() for cell in row]))
    assert looks[0] == looks[1] == looks[2]


@pytest.mark.parametrize("batch", [1, 1000])
def test_text_stays_text(tmp_path, batch):
    texts = [
        "=1+1",
        "#N/A",
        "007",
        " a ",
        "mailto:a@b.c",
        "<r>x</r>",
        "a\0\x01\r\n",
        "_x0041_x0042_",
        "_x0041\x02",
    ]
    texts += ["None", "\uffff", "😀" * 16_383, "x" * 32_767]
    to = resource(tmp_path, "xlsx")
    path, _ = publish(to, output(to, ["=header"]), [[text] for text in texts], batch)
    assert by_calamine(path) == {"detail": [[text] for text in ["=header", *texts]]}
    assert {cell.data_type for [cell] in openpyxl.load_workbook(path).active.iter_rows()} == {"s"}


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ('=IFS(A1>1,concat ("IFS(",A1),TRUE,0)', '=_xlfn.IFS(A1>1,_xlfn.CONCAT ("IFS(",A1),TRUE,0)'),
        ("=XLOOKUP(1,'IFS(x'!A:A,T[DAYS(x)])", "=_xlfn.XLOOKUP(1,'IFS(x'!A:A,T[DAYS(x)])"),
        ("=SORT(A:A)+STDEV.S(B:B)", "=_xlfn._xlws.SORT(A:A)+_xlfn.STDEV.S(B:B)"),
        (
            "=LET(a, 1, b, a, SUM(A:A, $A$1, a!A1, b, c))+a",
            "=_xlfn.LET(_xlpm.a, 1, _xlpm.b, _xlpm.a, SUM(A:A, $A$1, a!A1, _xlpm.b, c))+a",
        ),
        ("=MAP({1,2},LAMBDA(n,n*2))", "=_xlfn.MAP({1,2},_xlfn.LAMBDA(_xlpm.n,_xlpm.n*2))"),
        *((same, same) for same in ["=_xlfn.LET(_xlpm.a,1,_xlpm.a)", "=SUMIFS(days,A:A,1)", '=)"IFS(']),
    ],
)
def test_newer_functions_are_stored_under_their_prefix(tmp_path, typed, stored):
    to = resource(tmp_path, "xlsx", allow_formulas=True)
    path, _ = publish(to, output(to, ["h"]), [[typed]])
    assert openpyxl.load_workbook(path).active["A2"].value == stored


def test_libreoffice_calculates_newer_functions(tmp_path, libreoffice):
    to = resource(tmp_path, "xlsx", allow_formulas=True)
    path, _ = publish(to, output(to, ["h"]), [['=IFS(1>2,"a",TRUE,"b")'], ['=concat("x",A2)']])
    libreoffice([path], "csv", tmp_path)
    assert (tmp_path / "report.csv").read_text().split() == ["h", "b", "xb"]


def test_formulas_only_where_allowed_and_with_no_made_up_result(tmp_path):
    to = resource(tmp_path, "xlsx", allow_formulas=True)
    path, _ = publish(to, output(to, ["=h"]), [['=IF(1<2,"a&b")'], ["+1"], ["="]])
    cells = [(cell.data_type, cell.value) for [cell] in openpyxl.load_workbook(path).active.iter_rows()]
    assert cells == [("s", "=h"), ("f", '=IF(1<2,"a&b")'), ("s", "+1"), ("s", "=")]
    assert openpyxl.load_workbook(path, data_only=True).active["A2"].value is None


@pytest.mark.parametrize(
    ("value", "cell", "warning"),
    [
        (999_999_999_999_999, 999_999_999_999_999, None),
        (-(10**15), "-1000000000000000", "number_as_text"),
        (Decimal("12345678901234.56"), "12345678901234.56", "number_as_text"),
        (Decimal("12345678901234.50"), 12345678901234.5, None),
        (Decimal("0.1234567890123456789"), 0.12345678901234568, None),
        (Decimal("1E+400"), "1" + "0" * 400, "number_as_text"),
        (Decimal("1E-400"), 0, None),
        (1e300, 1e300, None),
        (float("inf"), "inf", "infinity"),
        (Decimal("-Infinity"), "-inf", "infinity"),
        (date(1900, 2, 28), "1900-02-28", "date_as_text"),
        (date(1900, 3, 1), datetime(1900, 3, 1), None),
        (date.max, datetime(9999, 12, 31), None),
        (datetime(9999, 12, 31, 23, 59, 59), "9999-12-31T23:59:59", "date_as_text"),
        (datetime(2025, 1, 2, tzinfo=UTC), "2025-01-02T00:00:00+00:00", None),
        (time(0, 0, tzinfo=UTC), "00:00:00+00:00", None),
        (timedelta(minutes=-90), "-1:30:00", "date_as_text"),
        ({"a": [1]}, '{"a": [1]}', None),
        ("", None, None),
    ],
)
def test_values_at_the_limits(tmp_path, value, cell, warning):
    to = resource(tmp_path, "xlsx")
    path, warnings = publish(to, output(to, ["v", "n"]), [[None, 1], [value, 2], [value, 3]])
    assert by_openpyxl(path)["detail"][1:] == [[None, 1], [cell, 2], [cell, 3]]
    assert [(each.code, each.count_of_rows) for each in warnings] == ([(warning, 2)] if warning else [])


@pytest.mark.parametrize(
    ("header", "text", "where"),
    [("h", "x" * 32_768, "row 1"), ("h", "😀" * 16_384, "row 1"), ("x" * 32_768, "", "header")],
    ids=["long", "emoji", "header"],
)
def test_text_that_a_cell_cannot_hold_fails(tmp_path, header, text, where):
    to = resource(tmp_path, "xlsx")
    with pytest.raises(RunError, match=rf"{where}, field 'note'.* 32,768 .*\n.*CSV"):
        publish(to, output(to, [OutputColumn("note", header)]), [[text]])


def test_strings_stay_right_after_the_table_forgets_them(tmp_path, monkeypatch):
    monkeypatch.setattr(book, "_STRING_MEMORY", 1000)
    rows = [[f"a{number % 40}", f"a{number % 7}"] for number in range(200)]
    to = resource(tmp_path, "xlsx")
    path, _ = publish(to, output(to, "xy"), rows, batch=9)
    assert by_openpyxl(path)["detail"][1:] == rows
    assert zipfile.ZipFile(path).read("xl/sharedStrings.xml").count(b">a1<") > 1


@pytest.mark.parametrize("zip64_limit", [deflated.ZIP64_LIMIT, 1000])
def test_rows_compressed_in_many_pieces_make_one_sound_zip(tmp_path, monkeypatch, zip64_limit):
    monkeypatch.setattr(deflated, "_CHUNK", 700)
    monkeypatch.setattr(deflated, "ZIP64_LIMIT", zip64_limit)
    rows = [[number, f"text {number}"] for number in range(200)]
    to = resource(tmp_path, "xlsx")
    path, _ = publish(to, output(to, "xy"), rows, batch=3)
    assert zipfile.ZipFile(path).testzip() is None
    assert by_openpyxl(path)["detail"][1:] == by_calamine(path)["detail"][1:] == rows


def test_a_full_sheet_continues_under_a_free_name(tmp_path, monkeypatch):
    monkeypatch.setattr(sheet, "MAX_ROWS", 4)
    name = "A name that is thirty-one long."
    to, notices = resource(tmp_path, "xlsx"), Notices()
    long = output(to, "n", sheet=name, chart=Chart("line", "n", ("n",)))
    rival = output(to, "n", "rival", sheet=name[:27].upper() + " (2)")
    with publication([to], [long, rival], notices=notices) as staged:
        feed(staged.destination("main").open(rival), [])
        feed(staged.destination("main").open(long), [[n] for n in range(6)], batch=4, totals=[15])
        staged.publish()
    assert list(by_openpyxl(tmp_path / "out/report.xlsx").items()) == [
        (name, [["n"], [0], [1], [2]]),
        (name[:27] + " (3)", [["n"], [3], [4], [5]]),
        (name[:27] + " (4)", [["n"], [15]]),
        (rival.sheet, [["n"]]),
    ]
    assert [notice.code for notice in notices] == ["sheet_continued"]


def test_the_column_limit(tmp_path):
    to = resource(tmp_path, "xlsx")
    names = [f"c{number}" for number in range(16_385)]
    with pytest.raises(ConfigError, match="16,385 columns"):
        publication([to], [output(to, names)])
    path, _ = publish(to, output(to, names[1:]), [list(range(16_384))])
    assert by_calamine(path)["detail"][1] == list(range(16_384))
