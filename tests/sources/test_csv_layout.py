"""Finding the table in a CSV file."""

import csv
import gzip
import io
import pickle
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scalim_cli.errors import RunError
from scalim_cli.sources.registry import KINDS
from tests.conftest import on_both_paths
from tests.sources.support import exactly, mentions, read, refusal, request, rows_of

COLUMNS = "id name day unit_price"
TABLE = [
    (1, "Lee, Bo", date(2025, 1, 31), Decimal("1234.50")),
    (2, "Åsa", date(2025, 2, 3), Decimal("-0.75")),
]
HEADER, ONE, TWO = "id,name,day,unit_price", '1,"Lee, Bo",2025-01-31,1234.50', "2,Åsa,2025-02-03,-0.75"
CLEAN = f"{HEADER}\n{ONE}\n{TWO}\n"

SAME = {
    "clean": CLEAN,
    "no last line break": CLEAN.rstrip(),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "BOM before a quote": '\ufeff"id"' + CLEAN[2:],
    "semicolons": "id;name;day;unit_price\n1;Lee, Bo;31.01.2025;1.234,50\n2;Åsa;03.02.2025;-0,75\n",
    "tabs": "id\tname\tday\tunit_price\n1\tLee, Bo\t1/31/2025\t1,234.50\n2\tÅsa\t2/3/2025\t(0.75)\n",
    "pipes": "id|name|day|unit_price\n1|Lee, Bo|31 Jan 2025|1\u00a0234,50\n2|Åsa|3 Feb 2025|−0,75\n",
    "sep line": "sep=,\n" + CLEAN,
    "titles": 'Orders by "day\nExported,2025-03-01\n\n' + CLEAN,
    "padded titles": "Orders,,,\n,,,\n" + CLEAN,
    "loose names": f'ID, Name ,DAY,"Unit\nPrice"\n{ONE}\n{TWO}\n',
    "other order": 'UnitPrice,x,name,id,day\n1234.50,,"Lee, Bo",1,2025/01/31\n-0.75,,Åsa,2,2025/2/3\n',
    "blank rows": f"{HEADER}\n\n{ONE}\n,,,\n , ,,\n,\n{TWO}\n\n\n",
    "trailing column": f"{HEADER},\n{ONE},\n{TWO},\n",
    "trailing cells": f"{HEADER}\n{ONE},,\n{TWO}\n",
    "trailing header cell": f"{HEADER},\n{ONE}\n{TWO}\n",
    "index column": f",{HEADER}\n0,{ONE}\n1,{TWO}\n",
    "spaces": f'{HEADER}\n 1 , "Lee, Bo" , 2025-01-31 ,1234.50\u00a0\n2, Åsa, 2025-02-03, -0.75\n',
    "repeated header": f"{HEADER}\n{ONE}\n\ufeff{HEADER}\n{TWO}\n",
}


def save(folder, text, name="t.csv"):
    (folder / name).write_text(text, encoding="utf-8", newline="")


@pytest.mark.parametrize("declared", [{}, {"id": "int", "Day": "date", "Unit Price": "decimal"}])
@pytest.mark.parametrize("form", SAME)
def test_one_table_however_it_is_saved(tmp_path, form, declared):
    save(tmp_path, SAME[form])
    assert exactly(read("csv", tmp_path, COLUMNS, path="t.csv", types=declared)) == exactly(TABLE)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", ["t.csv", "empty"]),
        (
            "Orders\nid,name,day,unit_prize\n",
            ["t.csv:2", "'unit_price'", "did you mean 'unit_prize'", "'day'"],
        ),
        (f"{HEADER},id\n", ["t.csv:1", "'id' occurs more than once", "column 5"]),
        ("id,name,day,Unit Price,UnitPrice\n", ["'Unit Price'", "'UnitPrice'"]),
        (f"{CLEAN}3,Cy,2025-01-01,12,50\n{TWO}\n", ["t.csv:4", "5 cells", "needs quotes"]),
        (f'{HEADER}\n1,"two\nlines",2025-01-01,1\n3,Cy\n{TWO}\n', ["t.csv:4", "2 cells"]),
        (f"{HEADER},note\n{ONE},ok\n3,Cy,2025-01-01,12,50,\n", ["t.csv:3", "6 cells"]),
        (f'{CLEAN}3,"Cy,2025-01-01,1\n{TWO}\n', ["t.csv:4", "never closed"]),
        (f'{HEADER}\n3,"Cy,2025-01-01,1\n{ONE}\n', ["t.csv:2", "not closed"]),
        (f"{CLEAN}Total,,,1233.75\n\n", ["t.csv:4", "skip_footer: 1", "skip_footer: 0"]),
        (f'{CLEAN},合计,,"1,233.75"\n', ["t.csv:4", "skip_footer: 1"]),
        (f"{CLEAN}Grand total:,1233.75\n", ["t.csv:4", "skip_footer: 1"]),
        (f"{CLEAN}Printed on Monday,,,\n", ["t.csv:4", "a note", "skip_footer: 1"]),
        (f"{HEADER}\n{ONE}\nSubtotal,,,1234.50\n{TWO}\n", ["t.csv:3", "subtotal"]),
        (f"{CLEAN}name,id,day,unit_price\nCy,3,2025-01-01,1\n", ["t.csv:4", "another order"]),
    ],
)
def test_faults_name_the_place_and_the_cause(tmp_path, text, words):
    save(tmp_path, text)
    mentions(refusal("csv", tmp_path, COLUMNS, path="t.csv"), *words)


@pytest.mark.parametrize(
    ("text", "params", "expected"),
    [
        ("sales\n1\n\n2\n", {}, [1, 2]),
        ("Sales\n\nregion;sales\nN;1\nS;2\n", {}, [1, 2]),
        ("Sales,,\nsales,region,x\n1,N,\n2,S,\n", {}, [1, 2]),
        ("team,sales\nSales,1\nIT,2\n", {}, [1, 2]),
        (",sales\n0,Sales\n1,x\n", {}, ["Sales", "x"]),
        ("n,sales,\n1,x,\n2,Sales,a note\n", {}, ["x", "Sales"]),
        ("sales,Sales\n1,2\n", {}, [1]),
        ("sales\n1,5\n", {"delimiter": r"\t"}, [Decimal("1.5")]),
        ("sep=:\nx:sales\n1:2\n", {}, [2]),
        ("Sales,all\n\nsales,x\n1,2\n", {"header_row": "3"}, [1]),
        ("x,sales\n", {}, []),
        ("x,sales\nA,1\nTotal,1\n", {"skip_footer": 0}, [1, 1]),
        ("x,sales\nTotal,1\nB,2\n", {}, [1, 2]),
        ("x,sales\nA,1\nTotal,1\n\nBy us, today, really\n\n", {"skip_footer": 2}, [1]),
        ("x,sales\nA, b \n", {"trim": "false"}, [" b "]),
    ],
)
def test_a_single_needed_column(tmp_path, text, params, expected):
    save(tmp_path, text)
    assert read("csv", tmp_path, "sales", path="t.csv", **params) == [(value,) for value in expected]


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("A,10|B,20|Total,31|Prepared by Jo,|Draft,", ["t.csv:4", "a total", "skip_footer: 3"]),
        ("A,10|B,20|Closing balance,130", ["t.csv:4", "skip_footer: 1"]),
        ("A,10|A,20|A Total,30|B,5|B Total,5", ["t.csv:4", "subtotal"]),
        ("A,10|B,-2.50|Total,7.50|C,5", ["t.csv:4", "subtotal"]),
        ('A,"1.000,5"|B,"2,5"|Summe Januar,"1.003,0"', ["t.csv:4", "skip_footer: 1"]),
        ("A,10|B,20|Sum of A,30|C,5", ["t.csv:4", "subtotal"]),
        ("A,1|B,2|Monatssumme,3|C,5", ["t.csv:4", "subtotal"]),
        ("A,10|B,20|東京計,30|C,5", ["t.csv:4", "subtotal"]),
        ("A,10|B,20|C,5|,35", ["t.csv:5", "the sum of the rows above", "skip_footer: 1"]),
        ("|".join(["A,1"] * 20_000) + "|Total A,20000|B,1", ["t.csv:20002", "subtotal"]),
    ],
    ids=lambda value: str(value)[:40],
)
@pytest.mark.parametrize("types", [{}, {"sales": "decimal"}])
def test_a_total_is_never_read_as_data(tmp_path, rows, words, types):
    save(tmp_path, "x,sales\n" + rows.replace("|", "\n"))
    mentions(refusal("csv", tmp_path, "sales", path="t.csv", types=types), *words)


@pytest.mark.parametrize("rows", ["A,10|Total SA,7|Summit Inc,20", "A,10|B,20|,30", "A,10|B,20|C,5|,36"])
def test_a_row_that_only_resembles_a_total_is_data(tmp_path, rows):
    save(tmp_path, "x,sales\n" + rows.replace("|", "\n"))
    assert len(read("csv", tmp_path, "sales", path="t.csv")) == rows.count("|") + 1


@pytest.mark.parametrize("name", ["Consumer", "Summer", "Summit", "Consumables", "设计", "会计", "计划"])
def test_an_everyday_word_is_no_label_of_a_total(tmp_path, name):
    save(tmp_path, f"x,sales\nA,5\n{name},5\n{name},10\n")
    assert read("csv", tmp_path, "sales", path="t.csv") == [(5,), (5,), (10,)]


def test_the_third_id_is_no_sum_of_the_first_two(tmp_path):
    save(tmp_path, "id,x,sales\n1,BP,5\n2,Shell,7\n3,TotalEnergies,9\n")
    assert read("csv", tmp_path, "sales", path="t.csv") == [(5,), (7,), (9,)]
    save(tmp_path, "id,x,sales\n1,BP,5\n2,Shell,7\n3,Oil Total,12\n")
    mentions(refusal("csv", tmp_path, "sales", path="t.csv"), "t.csv:4", "skip_footer: 1")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("1.250 €|-2,30€|(4,00 €)", "1250|-2.30|-4.00"),
        ("$1,250.50|-$2|($3)|$-4|5", "1250.50|-2|-3|-4|5"),
        ("EUR 7|8 EUR", "7|8"),
        ("19%|0.19|7.5 %", "0.19|0.19|0.075"),
    ],
)
def test_a_declared_number_may_carry_a_currency_or_percent_sign(tmp_path, cells, expected):
    save(tmp_path, "x;sales\n" + "".join(f"a;{cell}\n" for cell in cells.split("|")))
    values = read("csv", tmp_path, "sales", path="t.csv", types={"sales": "decimal"})
    assert exactly(values) == exactly((Decimal(text),) for text in expected.split("|"))


@pytest.mark.parametrize(
    ("cells", "words"), [("$1|2 €", ["t.csv:3", "one currency"]), ("1.250 €", ["1.250 or 1250"])]
)
def test_two_currencies_or_two_readings_are_refused(tmp_path, cells, words):
    save(tmp_path, "x;sales\n" + "".join(f"a;{cell}\n" for cell in cells.split("|")))
    mentions(refusal("csv", tmp_path, "sales", path="t.csv", types={"sales": "decimal"}), *words)


def test_a_detail_row_that_could_be_the_header(tmp_path):
    save(tmp_path, "Region,North\n\nregion,sales\nN,1\n")
    mentions(refusal("csv", tmp_path, "region", path="t.csv"), "header_row: 3")
    assert read("csv", tmp_path, "region", declared=["sales"], path="t.csv") == [("N",)]


def test_rows_are_counted_when_no_column_is_needed(tmp_path):
    save(tmp_path, "Orders\n" + CLEAN)
    reader = KINDS["csv"].open(request(tmp_path, [], declared=["id"], path="t.csv"))
    assert [len(chunk) for chunk in reader.batches(10)] == [2]


def test_long_files_keep_their_lines_and_their_footer(tmp_path):
    body = "".join(f'{n},"a\r\nb"\r\n' if n % 7 == 0 else f"{n},x\r\n" for n in range(20_000))
    save(tmp_path, "n,text\r\n" + body + "A note\r\n" * 9000)
    reader = KINDS["csv"].open(request(tmp_path, "n text", path="t.csv", skip_footer=9000))
    chunks = list(reader.batches(3000))
    assert (reader.row_count, [len(chunk) for chunk in chunks]) == (20_000, [3000] * 6 + [2000])
    assert rows_of(chunks) == [(n, "a\r\nb" if n % 7 == 0 else "x") for n in range(20_000)]
    save(tmp_path, "n,text\r\n" + body + "1,2,3\r\n")
    mentions(refusal("csv", tmp_path, "n", path="t.csv"), f"t.csv:{body.count(chr(10)) + 2}:")


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.text(' ",;\t|\r\nab\u2028', max_size=6), max_size=6), st.sampled_from(",;\t|"), st.booleans()
)
@on_both_paths
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, texts, delimiter, trim):
    folder, stream = tmp_path_factory.getbasetemp(), io.StringIO()
    csv.writer(stream, delimiter=delimiter).writerows([("text", "n"), *((t, n) for n, t in enumerate(texts))])
    save(folder, stream.getvalue(), "any.csv")
    expected = [((text.strip() if trim else text) or None, n) for n, text in enumerate(texts)]
    assert read("csv", folder, "text n", path="any.csv", trim=trim, quote='"') == expected


def test_encodings_are_named_not_guessed(tmp_path):
    for encoding in ("cp1252", "utf-16", "utf-16-le"):
        (tmp_path / "t.csv").write_bytes(
            CLEAN.replace("Å", "Å" if encoding == "cp1252" else "A").encode(encoding)
        )
        mentions(refusal("csv", tmp_path, COLUMNS, path="t.csv"), "t.csv", "`encoding:")
        assert read("csv", tmp_path, COLUMNS, path="t.csv", encoding=encoding)[0] == TABLE[0]


def test_gzip_whole_and_cut_short(tmp_path):
    packed = gzip.compress(CLEAN.encode())
    (tmp_path / "t.csv.gz").write_bytes(packed)
    assert read("csv", tmp_path, COLUMNS, path="t.csv.gz") == TABLE
    (tmp_path / "t.csv.gz").write_bytes(packed[:-10])
    mentions(refusal("csv", tmp_path, COLUMNS, path="t.csv.gz"), "t.csv.gz", "cannot read")


def test_a_glob_is_one_table_in_name_order(tmp_path):
    save(tmp_path, "Price;ID;note\n2.5;2;x\n", "b.csv")
    save(tmp_path, "id,price\n1,7\n", "a.csv")
    expected = [(1, Decimal(7), None), (2, Decimal("2.5"), "x")]
    reader = KINDS["csv"].open(request(tmp_path, "id price note", optional=["note"], path="*.csv"))
    assert exactly(rows_of(reader.batches(5))) == exactly(expected)
    parts = pickle.loads(pickle.dumps(reader.parts()))
    assert [(part.row_count, rows_of(part.batches(5))) for part in parts] == [(1, [row]) for row in expected]
    mentions(refusal("csv", tmp_path, "id note", path="*.csv"), "a.csv:1", "'note'")
    mentions(refusal("csv", tmp_path, "id", path="*.tsv"), "no file matches", "*.tsv")


def test_parts_share_what_one_file_tells_about_a_declared_column(tmp_path):
    save(tmp_path, "day,x\n03/04/2025,1\n", "a.csv")
    save(tmp_path, "day,x\n13/04/2025,1\n", "b.csv")
    reader = KINDS["csv"].open(request(tmp_path, "day", path="*.csv", types={"day": "date"}))
    first = pickle.loads(pickle.dumps(reader.parts()[0]))
    assert (first.row_count, rows_of(first.batches(5))) == (1, [(date(2025, 4, 3),)])


@pytest.mark.parametrize("types", [{}, {"price": "decimal"}])
def test_a_comma_file_does_not_vouch_for_a_semicolon_file(tmp_path, types):
    save(tmp_path, "id,price\n1,2.5\n", "a.csv")
    save(tmp_path, "id;price\n2;1.234\n", "b.csv")
    mentions(refusal("csv", tmp_path, "price", path="*.csv", types=types), "b.csv:2", "decimal:")


def test_a_file_that_changes_between_the_passes(tmp_path):
    save(tmp_path, CLEAN)
    reader = KINDS["csv"].open(request(tmp_path, COLUMNS, path="t.csv"))
    save(tmp_path, CLEAN + TWO)
    with pytest.raises(RunError, match="changed while"):
        list(reader.batches(10))


def test_which_files_a_source_reads(tmp_path):
    save(tmp_path, CLEAN, "t [1].csv")
    assert KINDS["csv"].input_files(request(tmp_path, "id", path="t [1].csv")) == [tmp_path / "t [1].csv"]
    for pattern, name, expected in [
        ("*.csv", "new.csv", True),
        ("*.csv", "out/new.csv", False),
        ("**/*.csv", "out/deep/new.csv", True),
        ("out/../in/*.csv", "in/new.csv", True),
        ("later.csv", "later.csv", True),
        ("*.csv", "new.xlsx", False),
    ]:
        assert (
            KINDS["csv"].reading_test(request(tmp_path, "id", path=pattern))(tmp_path / name) == expected
        ), pattern


@pytest.mark.parametrize(
    "params",
    [
        {"path": 5},
        {"encoding": "klingon"},
        {"encoding": "hex"},
        {"delimiter": ";;"},
        {"decimal": "comma"},
        {"header_row": "0"},
        {"skip_footer": "one"},
        {"skip_footer": True},
        {"skip_rows": ["*"]},
        {"header_rows": 0},
        {"columns": [""]},
        {"quote": "yes"},
        {"trim": "perhaps"},
        {"date_format": "dd/mm/yyyy"},
        {"null_values": {"a": 1}},
        {"types": {"id": "integer"}},
        {"types": {"idd": "int"}},
    ],
    ids=str,
)
def test_bad_params_are_refused_by_name(tmp_path, params):
    save(tmp_path, CLEAN)
    mentions(refusal("csv", tmp_path, COLUMNS, **{"path": "t.csv", **params}), f"`{next(iter(params))}`")
