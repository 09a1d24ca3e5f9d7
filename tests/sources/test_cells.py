"""Cells and headers as banks, databases and spreadsheets write them."""

import json
import sqlite3
import struct
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import scalim_cli
from scalim_cli import RunError
from tests.conftest import on_both_paths
from tests.sources.support import mentions, read
from tests.sources.test_init_layouts import save_book
from tests.sources.workbooks import save_xlsb, wide

SUM = "aggregate: {group_by: [], fields: {s: {sum: x}}}"


@pytest.fixture
def report(project):
    """Runs a demand, and returns its rows. `cells`, split by `|`, are the column `x` of in.csv."""

    def run(cells, output=SUM, source="in.csv", more=""):
        if cells:
            project.write("in.csv", "k;x\n" + "".join(f"r{n};{c}\n" for n, c in enumerate(cells.split("|"))))
        text = f"main_source: {source}\n{more}\noutputs: [{{to: out/r.csv, {output}}}]"
        scalim_cli.run(project.write("d.yaml", text))
        return "|".join(map(",".join, project.csv("out/r.csv")[1:]))

    return run


def refused(report, *arguments, **keywords):
    with pytest.raises(RunError) as caught:
        report(*arguments, **keywords)
    return str(caught.value)


def with_params(text, path="in.csv"):
    return f"{{path: {path}, params: {{{text}}}}}"


@pytest.mark.parametrize(
    ("cells", "total"),
    [
        ("£8,011.02|-£11.02|(£500.00)|£-1.00|1.00", "7500.00"),
        ("1.250,00 €|-0,50 €|€ 0,50", "1250.00"),
        ("- $21.50|+ $100.00|+$5|$ (3.50)|$ -|$1.00-", "79.00"),
        ("$1,250|$980", "2230"),
        ("(£500)|(£20)", "-520"),
        ("19%|7.5 %|0|-1%", "0.255"),
        ("1|NULL|2|\\N|NA|null|NaN|3", "6"),
        ("|".join(["£1.50"] * 20 + ["NULL", "-£2.00", "£1,000.25"] * 3), "3024.75"),
        ("NULL|NULL", "0"),
    ],
)
@on_both_paths
def test_amounts_that_are_calculated_with_need_no_types(report, cells, total):
    assert report(cells) == total


@pytest.mark.parametrize(
    "cells",
    ["£5|$7", "19%|7", "7|19%", "£5|19%", "1,250 €|980 €", "5 kg|7 kg", "|".join(["£5"] * 20 + ["$1"])],
)
@on_both_paths
def test_amounts_with_two_units_or_readings_are_refused(report, cells):
    mentions(refused(report, cells), "'x'")


@on_both_paths
def test_what_is_only_shown_stays_as_typed(report):
    assert report("£5|NULL|£7.50", "fields: [x]") == "£5|NULL|£7.50"
    assert report("£5|NULL|£7.50", "fields: [x], where: x is not None") == "£5|£7.50"
    assert report("£5|£5", "aggregate: {group_by: [x], fields: {n: {count: {}}}}, order_by: [n]") == "£5,2"


@pytest.mark.parametrize(
    ("output", "more", "expected"),
    [
        ("fields: [k], where: x is None", "", "r1"),
        ("fields: [k], where: not x", "", "r1"),
        ("aggregate: {group_by: [], fields: {n: {count: x}}}", "", "2"),
        ("aggregate: {group_by: [], fields: {n: {count_distinct: x}}}", "", "2"),
        ("fields: [y]", "fields: {y: year(x)}", "2025||2024"),
        ("fields: [k], where: y is None", "fields: {y: x}", "r1"),
        ("fields: [y]", "fields: {y: 'coalesce(x, k)'}", "2025-01-02|r1|2024-01-03"),
    ],
)
@on_both_paths
def test_a_null_word_among_dates_is_blank_where_it_matters(report, output, more, expected):
    assert report("2025-01-02|NULL|2024-01-03", output, more=more) == expected


@pytest.mark.parametrize("cells", ["EU|NA|NULL", "NA|NA", "|".join(["1", "NA", "£2"] * 9 + ["x"])])
@on_both_paths
def test_null_words_in_a_column_of_text_stay_text(report, cells):
    assert report(cells, "fields: [x], where: x is not None") == cells


def test_a_declared_column_has_null_words_too(report):
    assert report("1|NULL|2", source=with_params("types: {x: int}")) == "3"


@pytest.mark.parametrize(
    "source",
    [
        "{path: in.csv, prepare: [{rename: {y: x}}, {compute: {x: 'coalesce(y, 0)'}}]}",
        "{path: in.csv, prepare: [{unpivot: {keep: k, values_to: x}}]}",
        "{path: in.csv, prepare: [{aggregate: {group_by: [k], fields: {x: {sum: x}}}}]}",
        "{union: [in.csv, {path: in.csv, prepare: [{where: k == 'none'}]}]}",
        "{pair: {left: in.csv, right: in.csv, on: k}, prepare: [{rename: {x: x_right}}]}",
        "{path: in.csv, fields: {x: {extract: X, value_cast: decimal}}}",
    ],
)
@on_both_paths
def test_a_use_is_followed_back_through_the_steps(report, source):
    assert report("£5|£7.50", source=source) == "12.50"


def test_a_lookup_is_read_as_its_fields_are_used(report):
    more = "sources: {p: {path: in.csv, on: k, fields: {price: {extract: x}}}}\nfields: {twice: price * 2}"
    assert report("£5|£7", "fields: [x, twice]", more=more) == "£5,10|£7,14"


@pytest.mark.parametrize("flags", [[], ["--checkpoint", "state"]])
def test_a_stream_reads_amounts_and_null_words(project, flags):
    project.write("in.csv", "k,x\na,£5\nb,NULL\nc,£7.50\n")
    steps = """
        stream:
          name: s
          resources: {files: {r: {csv_file: {path: out}}}}
          steps:
            - {id: rows, source: {loader: ^csv, params: {path: in.csv}}}
            - {id: paid, filter: x is not None}
            - {id: sums, map: {fields: {twice: x * 2}}}
            - {id: out, sink: {file: r, fields: [k, twice]}}
    """
    project.scalim("stream", project.write("s.yaml", steps), *flags)
    assert project.csv("out/r.csv")[1:] == [["a", "10"], ["c", "15.00"]]


ROWS = [{"G/L Account": 4000, "Debit (GBP)": 10, "Margin %": 1}, {"G/L Account": 5, "Debit (GBP)": 7}]


@pytest.fixture(params=["csv", "jsonl", "parquet", "db"])
def ledger(request, project):
    path = project / f"ledger.{request.param}"
    if request.param == "csv":
        path.write_text("G/L Account:,77\n\nG/L Account,Debit (GBP),Margin %\n4000,10,1\n5,7,\n")
    elif request.param == "jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    elif request.param == "parquet":
        pq.write_table(pa.Table.from_pylist(ROWS), path)
    else:
        with sqlite3.connect(path) as database:
            database.execute('create table t ("G/L Account", "Debit (GBP)", "Margin %")')
            database.execute("insert into t values (4000, 10, 1), (5, 7, null)")
        database.close()
    query = "query: select * from t, " * (request.param == "db")
    return lambda more="", params="": f"{{path: {path.name}, params: {{{query}{params}}}, {more}}}"


@on_both_paths
def test_a_name_matches_without_punctuation(report, ledger):
    assert report("", "fields: [debit_gbp]", ledger("prepare: [{where: g_l_account == 4000}]")) == "10"
    mentions(refused(report, "", "fields: [debit_gbp, margin]", ledger()), "no column 'margin'")


@pytest.mark.parametrize(
    "naming", ["fields: {d: {extract: Debit (GBP)}}", "prepare: [{rename: {d: Debit (GBP)}}]"]
)
def test_types_takes_the_id_of_a_column_that_is_named_by_its_header(report, ledger, naming):
    assert report("", "fields: [d]", ledger(naming, "types: {d: float}")) == "10.0|7.0"


def test_a_closer_name_wins_over_one_without_punctuation(report, project):
    project.write("t.csv", "No.,NO,Inv.No\n01,2,3\n")
    fields = "{a: {extract: No.}, b: {extract: Inv.No}, no: {}}"
    source = f"{{path: t.csv, params: {{types: {{No.: float}}}}, fields: {fields}}}"
    assert report("", "fields: [a, no, b]", source) == "1.0,2,3"


GROUPS = "aggregate: {group_by: [x], fields: {n: {count: {}}}}"


@pytest.mark.parametrize("other", ["$7", "7%"])
def test_units_do_not_mix_in_a_union_or_an_unpivot(report, project, other):
    project.write("b.csv", f"k,x,y\na,{other},£1\n")
    mentions(refused(report, "£5", source="{union: [in.csv, b.csv]}"), "£", other.strip("7"))
    unpivoted = "{path: b.csv, prepare: [{unpivot: {keep: k, values_to: x}}]}"
    mentions(refused(report, "", source=unpivoted), "£", other.strip("7"))


@pytest.mark.parametrize("types", ["", "types: {x: str}", "types: {x: int}"])
@pytest.mark.parametrize("cut", ["5.01235E+12", "5,01235E+12"])
@on_both_paths
def test_codes_that_a_spreadsheet_cut_are_no_key(report, project, cut, types):
    cells, source = "|".join([*map(str, range(20)), cut, cut]), with_params(types)
    mentions(refused(report, cells, GROUPS, source), "in.csv:22", cut, "cut the digits")
    project.write("c.csv", "k;x\nz;1\n")
    mentions(
        refused(report, cells, GROUPS, f"{{union: [{with_params(types, 'c.csv')}, {source}]}}"),
        "cut the digits",
    )
    lookup = f"sources: {{p: {{path: b.csv, params: {{{types}}}, on: x, fields: [y]}}}}"
    project.write("b.csv", f"x;y\n1;a\n{cut};b\n")
    mentions(refused(report, "1", "fields: [y]", more=lookup), "cut the digits")


@on_both_paths
def test_cut_codes_among_other_text_are_no_key_but_may_be_shown(report):
    cells = "|".join([*(f"A{n}" for n in range(20)), "5.01235E+12"])
    mentions(refused(report, cells, GROUPS), "in.csv:22", "cut the digits")
    assert report(cells, "fields: [x]") == cells


def test_numbers_with_an_exponent_are_still_summed_and_grouped(report):
    assert report("5.01235E+12|1") == "5012350000001"
    assert report("1.2E+3|1e+05", GROUPS) == "1200,1|100000,1"
    assert report("5.01235E+12", GROUPS, with_params("types: {x: decimal}")) == "5012350000000,1"


@pytest.mark.parametrize("types", ["", ", types: {x: date}"])
def test_dates_that_a_spreadsheet_swapped(report, project, types):
    def days(params, *cells):
        save_book(project / "t.xlsx", S=[["k", "x"], *(["a", cell] for cell in cells)])
        return report("", "fields: [x]", with_params(f"trim: true{types}{params}", "t.xlsx"))

    half = date(2025, 2, 3), "14/03/2025"
    for params in ("", ", date_format: '%d/%m/%Y'"):
        mentions(refused(days, params, *half), "[S]:2", "3 February", "2 March", "swapped_dates")
    assert days(", swapped_dates: true", *half) == "2025-03-02|2025-03-14"
    # A marker is matched as the sheet shows it.
    marked = ", swapped_dates: true, null_values: ['2025-03-02']"
    assert days(marked, *half, date(2025, 3, 2)) == "2025-03-02|2025-03-14|"
    assert days(", swapped_dates: false", *half) == "2025-02-03|2025-03-14"
    assert days(", swapped_dates: true", *half, date(2025, 2, 13)) == "2025-02-03|2025-03-14|2025-02-13"
    assert days("", date(2025, 3, 3), "14/03/2025") == "2025-03-03|2025-03-14"


@pytest.fixture(params=["csv", "jsonl"])
def column(request, project, report):
    def run(cells, params):
        line = '{{"x": "{}"}}\n' if request.param == "jsonl" else "{}\n"
        path = project.write(
            f"t.{request.param}", "x\n" * (line == "{}\n") + "".join(map(line.format, cells))
        )
        return report("", "fields: [x]", with_params(params, path.name))

    return run


@on_both_paths
def test_short_and_long_durations_have_two_readings(column):
    typed, cells = "types: {x: duration}", ["55:35"] * 5 + ["1:02:10"]
    for each in (cells, cells[::-1]):
        mentions(refused(column, each, typed), "55:35", "1:02:10", "duration_format")
    assert column(cells[4:], f"{typed}, duration_format: 'm:ss'") == "0:55:35|1:02:10"
    assert column(cells[4:], f"{typed}, duration_format: 'h:mm'") == "2 days, 7:35:00|1:02:10"
    assert column(["0:00", "1:02:10"], typed) == "0:00:00|1:02:10"


@on_both_paths
def test_years_of_two_digits(column):
    typed = "types: {x: date}, date_format: '%d/%m/%y'"
    for cells in (["20/07/70", "14/03/68"], ["14/03/55"], ["20/07/70", "14/03/45"]):
        mentions(refused(column, cells, typed), cells[-1], "century_start")
    assert column(["14/03/68", "20/07/05"], f"{typed}, century_start: 1930") == "1968-03-14|2005-07-20"
    assert column(["14/03/99", "20/07/35"], typed) == "1999-03-14|2035-07-20"


@pytest.mark.parametrize("use", ["x > '2025-01-01'", "month_start(x)"])
def test_the_first_hint_for_a_year_of_two_digits_gives_the_format(report, use):
    more = f'fields: {{y: "{use}"}}'
    mentions(refused(report, "14/03/25|15/03/25", "fields: [y]", more=more), 'date_format: "%d/%m/%y"')
    assert report("", "fields: [y]", with_params("date_format: '%d/%m/%y'"), more)
    mentions(refused(report, "14/03/68", "fields: [y]", with_params("date_format: '%d/%m/%y'"), more), "1968")


@on_both_paths
def test_a_tab_after_a_quote_is_space(report):
    assert report("|".join(['"1,000.50"\t'] * 5)) == "5002.50"


@on_both_paths
def test_rows_that_end_early(report, project):
    project.write("t.csv", "k,x,memo\n" + "a,1,m\nb,2\nc\n" * 3)
    mentions(refused(report, "", source="t.csv"), "t.csv:3", "short_rows: blank")
    assert report("", source=with_params("short_rows: blank", "t.csv")) == "9"
    project.write("t.csv", "k,x\na,1\nb,2,5\nc,3\n")
    message = refused(report, "", source=with_params("short_rows: blank", "t.csv"))
    assert "3 cells" in message and "short_rows" not in message


def test_xlsb_cells_with_no_column(tmp_path):
    def real(number):
        return struct.pack("<d", number)

    rows = [
        [(7, 0, bytes(4)), (18, 0, struct.pack("<I", 1)), (17, 0, wide("c")), (17, 0, wide("d"))],
        [(5, 0, real(1)), (16, 0, real(2.5)), (13, 0, struct.pack("<i", 20 << 2 | 2)), (15, 0, b"\1")],
        [None, (1, 0, b""), (16, 0, real(40)), (12, 0, b"")],
    ]
    save_xlsb(tmp_path / "t.xlsb", rows, ["a", "b"], [])
    assert read("xlsx", tmp_path, "a b c d", path="t.xlsb") == [(1, 2.5, 20, True), (None, None, 40, None)]


def test_runs_that_share_a_lookup_get_numbers_if_one_of_them_calculates(project):
    project.write("in.csv", "k,x\na,£5\n")
    lookup = "{path: in.csv, on: k, fields: {price: {extract: x}}, cache_mode: preload_forever}"
    for name, formula in (("shown", "price"), ("doubled", "price * 2")):
        output = f"[{{to: out/{name}.csv, fields: [y]}}]"
        text = (
            f"{{main_source: in.csv, sources: {{p: {lookup}}}, fields: {{y: {formula}}}, outputs: {output}}}"
        )
        project.write(f"{name}.yaml", text)
    runs = "[{id: a, demand: shown.yaml}, {id: b, demand: doubled.yaml, depends_on: [a]}]"
    project.write("w.yaml", f"workflow: {{runs: {runs}}}")
    project.write("p.yaml", "cache_pool: {enabled: true}")
    project.scalim("workflow", "w.yaml", "--policy", "p.yaml")
    assert (project.csv("out/shown.csv")[1], project.csv("out/doubled.csv")[1]) == (["5"], ["10"])
