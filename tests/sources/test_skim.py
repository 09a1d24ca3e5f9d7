"""Columns that no field uses are left unconverted, and the guards still see all that stands in them."""

import random
from dataclasses import replace

import pyarrow as pa
import pytest

from scalim_cli.columns.switch import Native
from scalim_cli.sources.formats.native.skim import Skim
from scalim_cli.sources.layout.labels import BLANKS, NULLS, is_marked
from tests.sources.support import request
from tests.sources.test_native_csv import outcome

HEADER = ["id", "day", "region", "product", "amount", "note"]
LABELS = [
    "Total",
    " grand total: ",
    "(All)",
    " NULL",
    "null\u00a0",
    "\\N ",
    "all shops",
    "East result",
    "TTL.",
    "小计",
    "Итого",
]


def spare_columns(lines, delimiter=",", quote='"'):
    return Skim(delimiter, quote, 4, [1]).spare_columns(bytearray("".join(lines).encode()))


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("place", range(4))
def test_the_search_finds_every_label_blank_and_odd_quote(place, ending):
    def is_found(cell):
        cells = ["a", "7", '"b, ""c"""', "é"]
        plain = ",".join(cells) + ending
        cells[place] = cell
        odd = ",".join(cells) + ending
        found = {
            not spare_columns(lines) for lines in ([odd], [odd, plain], [plain, odd], [plain, odd, plain])
        }
        assert len(found) == 1
        return found.pop()

    assert all(map(is_marked, LABELS))
    for cell in [
        *LABELS,
        *(f'"{label}"' for label in LABELS),
        '"a"b',
        '5" pipe',
        '"open',
        '"a\nb"',
        "a\rb",
        "a\0",
    ]:
        assert is_found(cell), cell
    for cell in [*BLANKS, '""', '"-"']:
        assert is_found(cell) == (place != 1 or (is_marked(cell) and cell not in NULLS)), cell
    for cell in ["Summer", "small", "TotalEnergies", "-5", "NAME", '"x,,y"', '""""']:
        assert not is_found(cell), cell


def test_the_search_follows_the_delimiter_and_the_quote():
    assert spare_columns(['a,,b|1|5" pipe|c\n'], "|", "").keys() == {0, 2, 3}
    assert not spare_columns(["a|1||c\n"], "|", "")
    assert spare_columns(["a\tNULL\tb\tc\n"], "\t")
    assert not spare_columns(['a\t"\tNULL\t"\tb\tc\n'], "\t")


def test_empty_cells_are_passed_over_once_a_column_has_shown_some():
    skim = Skim(",", '"', 6, [1])
    skim.learn([pa.array(["x", cell]) for cell in ("a", "1", "", "-", "b", "")])
    for line, is_clear in {'a,1,,-,b,""': True, "a,1,-,c,b,d": False, "a,1,c,c,,d": False}.items():
        assert skim.spare_columns(bytearray(f"{line}\n".encode())).keys() == (
            {0, 2, 4, 5} if is_clear else set()
        )


ODD_ROWS = {
    "nothing": None,
    "a subtotal": "9,2025-01-01,East,Subtotal,{sum},x",
    "a name": "9,2025-01-01,East,Total Fitness,12.50,x",
    "a total in a column of dates": "9,Total,East,tea,{sum},x",
    "a rollup": "9,2025-01-01,,,{sum},x",
    "a rollup of nulls": "9,2025-01-01,NULL,NULL,{sum},x",
    "a null beside a sum": "9,2025-01-01,East,tea,{sum},NULL",
    "an empty note beside a sum": "9,2025-01-01,East,tea,{sum},",
    "a blank": "9,2025-01-01,East,,12.50,x",
    "an empty row": " , , , , , ",
    "the header": ",".join(HEADER).upper(),
    "the header, reversed": ",".join(HEADER[::-1]),
    "a ragged row": "9,2025-01-01,East,tea,12.50,x,y",
    "a stray quote": '9,2025-01-01,"East,tea,12.50,x\n9,2025-01-01,"East",tea,12.50,x',
    "two lines": '9,2025-01-01,East,tea,12.50,"x\ny"',
    "no text": "9,2025-01-01,East,t\udcffa,12.50,x",
}


@pytest.mark.parametrize("needed", ["amount $row", "note"])
@pytest.mark.parametrize("odd", ODD_ROWS)
def test_an_odd_row_deep_in_a_file_is_read_as_in_lists(tmp_path, monkeypatch, odd, needed):
    monkeypatch.setattr("scalim_cli.sources.totals.excerpt.Sampler.__init__.__defaults__", (100,))
    r, skimmed, search = random.Random(1), [], Skim.spare_columns
    monkeypatch.setattr(Skim, "spare_columns", lambda *args: skimmed.append(spare := search(*args)) or spare)
    cents = [r.randint(1000, 9999) for _ in range(1200)]
    lines = [
        f'{n},2025-01-{n % 28 + 1:02},{r.choice("EW")},"p, {n % 7}",{cent / 100:.2f},{r.choice(["", "ok"])}'
        for n, cent in enumerate(cents)
    ]
    lines[700:700] = [row.format(sum=sum(cents[:700]) / 100)] if (row := ODD_ROWS[odd]) else []
    (tmp_path / "a.csv").write_text("\n".join([",".join(HEADER), *lines]), "utf-8", "surrogateescape")
    asked = request(tmp_path, needed, path="a.csv")
    found = outcome(replace(asked.detached(), native=Native(0, 0, 50)))
    assert found == outcome(replace(asked, native=None))
    assert ("this row reads as" in found) == ("{sum}" in (row or ""))
    assert any(skimmed)
