"""The rows of an .ods file that bypass the XML parser are read as that parser reads them."""

import random

import pytest

from scalim_cli.sources.excel import markup, ods
from scalim_cli.sources.excel.opening import open_book
from scalim_cli.sources.files import DataFile
from tests.sources.support import mentions, refusal
from tests.sources.workbooks import save_parts

STYLES = (
    '<number:number-style style:name="N"><number:number number:decimal-places="2"/></number:number-style>'
    '<style:style style:name="money" style:family="table-cell" style:data-style-name="N"/>'
)
COLUMNS = '<table:table-column/><table:table-column table:default-cell-style-name="money"/>'
NUMBER = 'office:value-type="float" office:value="{}"'


def cell(attributes, text=None):
    end = "/>" if text is None else f"><text:p>{text}</text:p></table:table-cell>"
    return f"<table:table-cell {attributes}".rstrip() + end


PLAIN = [
    cell(""),
    cell('table:number-columns-repeated="3"'),
    cell(NUMBER.format(5), "5"),
    cell(NUMBER.format("1.5e3")),
    cell(NUMBER.format(7) + ' table:number-columns-repeated="2"', "7"),
    cell(NUMBER.format(2.5) + ' table:style-name="money"', "2.50"),
    cell('table:formula="of:=TRUE()" ' + NUMBER.format(1), "TRUE"),
    cell('table:formula="of:=SUM([.B1:.B2])" ' + NUMBER.format(9), "9"),
    cell('table:formula="of:=&quot;a&quot;"'),
    cell('table:formula="of:=1/0" calcext:value-type="error" office:value-type="string"', "#DIV/0!"),
    cell('office:value-type="date" office:date-value="2025-01-31"', "31.01.25"),
    cell('office:value-type="string" office:string-value="a&amp;b"', "shown"),
    cell('office:value-type="string"', "a &lt;b&gt; &#233;"),
    cell('office:value-type="string"', ""),
]
OTHERS = [
    cell('office:value-type="string"', 'a<text:s text:c="2"/>b'),
    cell('office:value-type="string"', "a</text:p><text:p>b"),
    cell('office:value-type="string" office:string-value="a>b\tc"', "x"),
    cell(NUMBER.format(1) + ' table:number-rows-spanned="2"', "1") + "<table:covered-table-cell/>",
    cell(NUMBER.format(1) + ' table:number-columns-repeated="150"', "1"),
    cell("office:value-type='float' office:value='3'", "3"),
]
STARTS = ['table:number-rows-repeated="2"', 'table:default-cell-style-name="money"']


def save(folder, rows):
    sheets = (f'<table:table table:name="{name}">{columns}{rows}</table:table>' for name, columns in SHEETS)
    save_parts(folder / "t.ods", {"content.xml": f"<body>{STYLES}{''.join(sheets)}</body>"})


SHEETS = [("A", COLUMNS), ("B", "")]


def contents(folder):
    with open_book(DataFile.as_it_is(folder / "t.ods", "t.ods")) as book:
        return [list(book.batches(name)) for name in book.sheets]


@pytest.mark.parametrize("seed", range(3))
def test_plain_rows_among_others(tmp_path, monkeypatch, seed):
    r, taken, take_plain = random.Random(seed), [], ods._ContentParser.take_plain

    def row():
        start = r.choice(STARTS) if r.random() < 0.02 else 'table:style-name="ro1"'
        cells = (r.choice(OTHERS if r.random() < 0.02 else PLAIN) for _ in range(r.randrange(5)))
        return f"<table:table-row {start}>{''.join(cells)}</table:table-row>"

    save(tmp_path, "".join(row() for _ in range(400)))
    monkeypatch.setattr(markup.Parser.steps, "__defaults__", (1500,))
    monkeypatch.setattr(ods._ContentParser, "take_plain", lambda *_: False)
    expected = contents(tmp_path)
    monkeypatch.setattr(
        ods._ContentParser, "take_plain", lambda *at: taken.append(take_plain(*at)) or taken[-1]
    )
    assert contents(tmp_path) == expected
    assert 0.3 < sum(taken) / len(taken) < 1


def test_plain_rows_count_towards_the_limit_of_repeats(tmp_path, monkeypatch):
    monkeypatch.setattr(ods, "MOST_REPEATS", 5000)
    repeated = cell(NUMBER.format(7) + ' table:number-columns-repeated="11"', "7")
    save(tmp_path, f"<table:table-row>{repeated}</table:table-row>" * 600)
    mentions(refusal("xlsx", tmp_path, "x", path="t.ods"), "limit of 5,000")
