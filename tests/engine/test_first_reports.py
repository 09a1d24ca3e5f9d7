"""What a first finance report runs into. Each message must name the cause, and its hint must work."""

import pytest

from scalim_cli import ConfigError, RunError
from tests.conftest import on_both_paths
from tests.engine.test_reshaping import report, steps  # noqa: F401

# ruff: noqa: F811
RATES = "rates: {path: rates.csv, on: ccy, fields: [rate]}"
ROLLUP = "{aggregate: {group_by: [invoice], fields: {paid: {sum: part}}}}"
PAID = f"paid: {{path: paid.csv, on: invoice, fields: [paid], prepare: [{ROLLUP}]}}"


def owed(report, formula, invoices):
    return report(
        "a.csv",
        f"aggregate: {{group_by: [], fields: {{owed: {{sum: '{formula}'}}}}}}",
        f"sources: {{{RATES}, {PAID}}}",
        a=f"invoice,ccy,amount {invoices}",
        rates="ccy,rate USD,2 EUR,4",
        paid="invoice,part A,10 A,30",
    )


@on_both_paths
@pytest.mark.parametrize("formula", ["(amount - paid) / rate", "round(1 / rate * (amount - paid), 2)"])
def test_unpaid_invoices_at_one_rate_repeat_nothing(report, formula):
    assert float(owed(report, formula, "A,USD,100 B,USD,20 C,USD,8")) == 44
    assert not report.warnings


@on_both_paths
@pytest.mark.parametrize("second", ["USD", "EUR"])
def test_a_payment_taken_off_two_lines_warns_at_any_rate(report, second):
    owed(report, "(amount - paid) / rate", f"A,USD,100 A,{second},20")
    assert (
        "repeated by the lookup in source 'paid', and counts again in each row (key 'A')" in report.warnings
    )


@on_both_paths
def test_a_number_lost_to_a_lookup_names_the_key(report):
    with pytest.raises(RunError, match="found nothing in 'rates' is 'usd'"):
        owed(report, "amount / rate", "A,USD,100 B,usd,20")


@pytest.mark.parametrize("header", ["Debit(£)", "Debit#", "Debit%"])
@pytest.mark.parametrize("before", ["", "{where: debit > 0}"])
def test_a_header_with_a_sign_gets_a_rename_that_works(report, header, before):
    output, data = "fields: [twice]", f"{header},memo 4,x"
    with pytest.raises(RunError) as caught:
        report(steps(before) if before else "a.csv", output, "fields: {twice: debit * 2}", a=data)
    step = caught.value.hint.split("`prepare` with `")[1].partition("`")[0]
    assert report(steps(f"{{{step}}}, {before}"), output, "fields: {twice: debit * 2}") == "8"


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("debit * 2", "A formula calls it debit_gbp"),
        ("Net (£) * 2", "rename"),
        ("coalesce('Net (£)', 0) - debit_gbp", "quotes make text.*rename"),
        ("debit_gbp > 12.5%", r"'12\.5%' cannot"),
    ],
)
def test_a_formula_written_as_in_a_sheet(report, formula, words):
    with pytest.raises((ConfigError, RunError), match=words):
        report("a.csv", "fields: [x]", f'fields: {{x: "{formula}"}}', a="Debit(GBP),Net(£) 4,5")


def test_dates_that_are_all_alike_are_not_called_odd(report):
    with pytest.raises(RunError, match=r"(?s)a date such as '24-Jun-26' needs its format.*%d-%b-%y"):
        report("a.csv", "fields: [day], order_by: [day]", a="day,n 24-Jun-26,1 14-Oct-26,2")


def test_an_output_is_told_where_headers_are_set(report):
    with pytest.raises(ConfigError, match="where it is declared"):
        report("a.csv", "fields: {n: {name: Count}}", a="n 1")
