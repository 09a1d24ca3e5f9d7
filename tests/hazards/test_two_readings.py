"""Figures that could be meant in two ways: each is questioned, and its plain neighbour is not."""

from datetime import date, timedelta

import pytest

import scalim_cli
from scalim_cli.errors import ScalimError
from scalim_cli.sources.formats import csv


@pytest.fixture(params=[1, 1000])
def report(project, request):
    def run(rows, output, source="in.csv", rest=""):
        project.write("in.csv", rows.replace(" ", "\n") + "\n")
        text = f"main_source: {source}\n{rest}\noutputs: [{{to: out/r.csv, {output}}}]"
        result = scalim_cli.run(project.write("d.yaml", text), batch_size=request.param)
        return " ".join(map(",".join, project.csv("out/r.csv")[1:])), " ".join(map(str, result.warnings))

    return run


def grouped(by, fields=""):
    return f"aggregate: {{group_by: [{by}], fields: {{t: {{sum: n}}, {fields}}}}}"


def test_a_repeated_value_beside_the_rows_own_is_warned_of(project, report):
    project.write("bills.csv", "id,billed\n1,100\n2,10\n")
    rest = "sources: {b: {path: bills.csv, on: id, fields: {billed: {%s}}}}"
    owed, twice = grouped("", "w: {sum: billed - n}"), "id,n 1,40 1,60"
    assert "counts again in each row (key 1)" in report(twice, owed, rest=rest % "")[1]
    assert report("id,n 1,40 2,6", owed, rest=rest % "") == ("46,64", "")
    assert report(twice, owed, rest=rest % "counted: each_row") == ("100,100", "")
    assert report(twice, grouped("", "w: {sum: billed * n}"), rest=rest % "") == ("100,10000", "")
    apart = grouped("", "u: {sum: billed}, w: u - t")
    assert report(twice, apart, rest=rest % "counted: once") == ("100,100,0", "")


@pytest.mark.parametrize("test", ["code == '7'", "code in ['7', '8']", "code != '7'", "code == vars.c"])
def test_a_comparison_may_not_hang_on_leading_zeros(report, test):
    with pytest.raises(ScalimError, match="'007', which differs from '7' only by leading zeros"):
        report("code,n 007,1 010,2", f'fields: [n], where: "{test}"', rest="vars: {c: {default: '7'}}")


@pytest.mark.parametrize(
    ("test", "match", "kept"),
    [
        ("code == '007'", "", "1"),
        ("code in ['7', '007']", "", "1 4"),
        ("code == '7' and n > 1", "", "4"),
        ("code == '7'", "match: exact", "4"),
    ],
)
def test_zeros_that_are_named_or_decide_nothing_pass(report, test, match, kept):
    source = f"{{path: in.csv, fields: {{n: {{}}, code: {{{match}}}}}}}"
    assert report("code,n 007,1 070,2 7,4", f'fields: [n], where: "{test}"', source)[0] == kept


STATEMENT = "day,n 2025-03-03,-5 2025-03-02,20 2025-03-02,-10 2025-03-01,20"
BALANCE = "order_by: [day], fields: [b], windows: {b: {running_sum: {field: n%s}}}"


@pytest.mark.parametrize("order", ["", ", order_by: [day]"])
def test_rows_of_one_day_in_a_file_that_runs_backwards_need_an_order(report, order):
    with pytest.raises(ScalimError, match=r"order_by: \[day, -\$row\]"):
        report(STATEMENT, BALANCE % order)
    assert report(STATEMENT.replace(" 2025-03-02,20", ""), BALANCE % order)[0] == "20 10 5"
    shuffled = "day,n 2025-03-02,1 2025-03-01,2 2025-03-02,4 2025-03-01,8"
    assert report(shuffled, BALANCE % order)[0] == "2 10 11 15"


def test_the_row_settles_the_order_within_a_day(report):
    assert report(STATEMENT, BALANCE % ", order_by: [day, -$row]")[0] == "20 30 10 25"
    assert report(STATEMENT, BALANCE % ", order_by: [day, $row]")[0] == "20 40 30 25"


def test_a_date_that_is_not_used_still_tells_the_order(report):
    output, statement = (
        "fields: [b], windows: {b: {running_sum: {field: n%s}}}",
        STATEMENT.replace("day", "Date"),
    )
    with pytest.raises(ScalimError, match=r"order_by: \[date, -\$row\]"):
        report(statement, output % "")
    assert report(statement, output % ", order_by: [date, -$row]")[0] == "25 30 10 20"
    assert report(statement, output % ", order_by: [$row]")[0] == "-5 15 5 25"
    assert report("day,n 2025-03-01,1 2025-03-02,2", output % "")[0] == "1 3"
    assert report("day,n 02/03/2025,1 01/03/2025,2", output % "")[0] == "1 3"  # It has two readings.
    assert report(STATEMENT.replace("day", "x"), output % "")[0] == "-5 15 5 25"


def test_one_reading_of_a_large_file_serves_its_unused_dates_too(report, monkeypatch):
    opened, open_source = [], csv.open_source
    monkeypatch.setattr(csv, "open_source", lambda request: opened.append(request) or open_source(request))
    rows = "n,BookedOn " + " ".join(f"{n % 7},{date(2025, 1, 1) - timedelta(n)}" for n in range(6000))
    with pytest.raises(ScalimError, match=r"order_by: \[booked_on\]"):
        report(rows, "fields: [b], windows: {b: {running_sum: {field: n}}}")
    assert len(opened) == 1
    assert report(rows, "fields: [b], windows: {b: {running_sum: {field: n, order_by: [booked_on]}}}")[0]


RUNNING = "w: {running_sum: {field: t}}"


@pytest.mark.parametrize("bands", [("0-20", "21-99", "100+"), ("<10", "10-49", "50+")])
def test_a_window_does_not_take_bands_by_the_alphabet(report, bands):
    rows, output = "k,n {},1 {},2 {},4".format(*bands), grouped("k", RUNNING) + ", fields: [w]"
    with pytest.raises(ScalimError, match="bands of numbers"):
        report(rows, output)
    source = f"{{path: in.csv, fields: {{n: {{}}, k: {{order: {list(bands)}}}}}}}"
    assert report(rows, output, source)[0] == "1 3 7"
    assert report("k,n 0-30,1 31-60,2 61+,4", output)[0] == "1 3 7"


@pytest.mark.parametrize(
    ("values", "warns"),
    [("Jan January", True), ("Jan 1", True), ("Jan February", False), ("Jan 1 Piet", False)],
)
def test_two_spellings_of_a_month_are_warned_of(report, values, warns):
    rows = " ".join(["k,n", *(f"{value},1" for value in values.split())])
    assert ("may be one month" in report(rows, grouped("k"))[1]) == warns


def test_a_sum_over_a_max_must_say_how_the_max_totals(report):
    rows = "k,n,goal a,50,100 b,150,300"
    output = grouped("k", "u: {max: goal%s}, w: %s") + ", totals: true, fields: [k, w]"
    with pytest.raises(ScalimError, match="total: sum"):
        report(rows, output % ("", "t / u"))
    assert report(rows, output % (", total: sum", "t / u"))[0].endswith("Total,0.5")
    assert report(rows, output % (", total: recalculate", "3 * t / u"))[0].endswith("Total,2")
    assert report(rows, output % (", total: sum", "t - u"))[0].endswith("Total,-200")
    assert report(rows, output % ("", "u / t"))[0].endswith("Total,1.5")


@pytest.mark.parametrize(("kind", "expected"), [("running_sum", "1 3"), ("lag", " 1")])
def test_months_under_any_name_are_not_taken_before_their_years(report, kind, expected):
    rows = "year,mm,n 2024,12,1 2025,1,2"
    output = grouped("mm, year", f"w: {{{kind}: {{field: t%s}}}}") + ", order_by: [year, mm], fields: [w]"
    with pytest.raises(ScalimError, match=r"order_by: \[year, mm\]"):
        report(rows, output % "")
    assert report(rows, output % ", order_by: [year, mm]")[0] == expected


def test_the_hint_for_month_names_can_be_pasted(report):
    rows, output = "k,n January,1 February,2", grouped("k", RUNNING) + ", fields: [w]"
    with pytest.raises(ScalimError) as refusal:
        report(rows, output)
    order = refusal.value.hint.split("`")[1]
    assert report(rows, output, f"{{path: in.csv, fields: {{n: {{}}, k: {{{order}}}}}}}")[0] == "1 3"
