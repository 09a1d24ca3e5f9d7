"""The undocumented names of libraries that scalim uses. Each of these libraries has a version cap."""

import inspect
import re
import tomllib
from io import BytesIO
from pathlib import Path
from struct import pack, unpack_from
from zipfile import ZipFile

import fsspec
import pymysql
import pytest
import xlrd
from s3fs import S3FileSystem
from xlsxwriter import Workbook
from xlsxwriter.image import Image
from xlsxwriter.worksheet import FUTURE_FUNCTIONS

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("library", ["XlsxWriter", "xlrd", "fsspec", "s3fs", "PyMySQL"])
def test_the_library_has_a_cap(library):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    lines = [line for group in groups for line in group if re.match(rf"{library}\b", line)]
    assert lines
    assert all("<" in line for line in lines)


def test_xlsxwriter_writes_the_merges_and_outline_that_are_set_on_a_sheet():
    file = BytesIO()
    with Workbook(file, {"in_memory": True, "default_format_properties": {"font_name": "Arial"}}) as book:
        assert book.default_format_properties["font_name"] == "Arial"
        sheet = book.add_worksheet()
        sheet.merge += [[0, 0, 0, 2]]
        sheet.outline_row_level = 2
    xml = ZipFile(file).read("xl/worksheets/sheet1.xml")
    for part in (b'<mergeCell ref="A1:C1"/>', b'outlineLevelRow="2"', b"<sheetData/>", b"<dimension "):
        assert part in xml


def test_xlsxwriter_lists_the_functions_that_need_a_prefix():
    assert FUTURE_FUNCTIONS["SORT"] == FUTURE_FUNCTIONS["FILTER"] == 2 != FUTURE_FUNCTIONS["XLOOKUP"]
    assert "SUM" not in FUTURE_FUNCTIONS


def test_xlsxwriter_measures_an_image():
    png = b"\x89PNG\r\n\x1a\n" + pack(">I4sII9x", 13, b"IHDR", 30, 20) + pack(">I4s4x", 0, b"IEND")
    image = Image(BytesIO(png))
    assert (image.width, image.height, image.x_dpi, image.y_dpi) == (30, 20, 96, 96)


def test_xlrd_tells_where_each_sheet_starts_what_it_holds_and_whether_it_is_hidden():
    content = (ROOT / "tests/cases/xls-file/in.xls").read_bytes()
    book = xlrd.open_workbook(file_contents=content, on_demand=True)
    assert (len(book._sheet_visibility), book._sheet_visibility[0]) == (book.nsheets, 0)
    assert unpack_from("<H", book.mem, book._sh_abs_posn[0]) == (0x809,)  # The record that starts a sheet.
    sheet = xlrd.open_workbook(file_contents=content, formatting_info=True).sheet_by_index(0)
    cell = [table[1][0] for table in (sheet._cell_types, sheet._cell_values, sheet._cell_xf_indexes)]
    assert cell == [sheet.cell_type(1, 0), sheet.cell_value(1, 0), sheet.cell_xf_index(1, 0)]
    assert xlrd.compdoc.CompDoc(content).get_named_stream("Workbook").startswith(b"\x09\x08")


def test_xlrd_fails_past_the_last_shared_text():
    table = [pack("<iiHB", 1, 1, 2, 0) + b"ab"]
    assert xlrd.book.unpack_SST_table(table, 1)[0] == ["ab"]
    with pytest.raises((AssertionError, IndexError)):
        xlrd.book.unpack_SST_table(table, 2)


def test_fsspec_takes_a_url_apart():
    kind, url = fsspec.get_filesystem_class("ftp"), "ftp://ann@example.com/in/a.csv"
    assert kind._get_kwargs_from_urls(url) == {"host": "example.com", "username": "ann"}
    assert kind._strip_protocol(url) == "/in/a.csv"


def test_s3fs_downloads_through_the_method_that_we_override():
    assert inspect.iscoroutinefunction(S3FileSystem._call_s3)
    assert list(inspect.signature(S3FileSystem._call_s3).parameters)[:2] == ["self", "method"]
    assert re.search(r'self\._call_s3\(\s*"get_object"', inspect.getsource(S3FileSystem._get_file))


def test_pymysql_keeps_its_result_on_the_connection_and_the_cursor():
    connection = pymysql.Connection(defer_connect=True)
    assert connection._result is connection.cursor()._result is None
    result = pymysql.connections.MySQLResult(connection)
    assert result.unbuffered_active is False
    assert "self.fields" in inspect.getsource(type(result))
