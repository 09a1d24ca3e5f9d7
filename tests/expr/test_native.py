"""On Arrow columns an expression gives exactly what it gives on lists, and the common ones stay in Arrow."""

import pickle
import random
import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal as D

import pytest
from hypothesis import settings

from scalim_cli.columns.arrow import to_arrow
from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.columns.native_mixed import mixed
from scalim_cli.columns.native_times import DurationColumn, ZonedColumn
from scalim_cli.events.fallbacks import fallback_counts
from scalim_cli.expr import native_functions
from scalim_cli.expr.codegen import Scope
from scalim_cli.expr.common_mistakes import ExpressionFault
from scalim_cli.expr.kernel import Kernel
from scalim_cli.expr.moments import microseconds
from scalim_cli.guards.blanks import BlankTracer, Lineage
from scalim_cli.values.casts import CASTS

SCOPE = Scope({"ids": [1, 7], "rate": 0.21, "since": date(2024, 2, 29), "name": "a"}, date(2025, 1, 31))
VALUES = {
    "n": [0, 1, -1, 2, 7, -15, 250, 1000],
    "big": [0, 3, 2**31, 2**53 + 1, 2**63 - 1, -(2**63)],
    "price": [D("0.00"), D("19.99"), D("-2.50"), D("0.05"), D("1.25"), D("1234567.35")],
    "rate": [D("0"), D("1.5"), D("1.50"), D("-0.125"), D("100"), D("0.000001"), D("2.5")],
    "long": [D("1234567890123456.789"), D("0.123456789012345678"), D("-9999999999999999.5"), D("1")],
    "fine": [D("1982.2714559999997"), D("-0.030000000000000002"), D("2.5000000000000000"), D("0.0"), D("7")],
    "mix": [0, 1, -3, 250, 2**62, D("0"), D("1"), D("19.99"), D("-2.5"), D("250.00")],
    "x": [0.0, 1.0, 0.1, -2.5, 2.675, 0.30000000000000004, 1234.5],
    "wild": [-0.0, 1e-7, 1e16, 1e15, 1e308, float("inf"), 0.5],
    "flag": [True, False],
    "word": ["", "a", " Ab ", "ß", "é😀x", "12", "\x1fz\u3000", "a-b", "ΟΔΟΣ aΣa", "joe's 2nd"],
    "digits": ["0", "007", "-12", "1.50", "-0", "-0.05", "-0.00"],
    "iso": ["2024-02-29", "2024-02-29T00:00", "2024-02-29 08:30", "8:30", " ", "b"],
    "stamp": ["2024-02-29T00:00", "2024-02-29 08:30:00.5", "2024-03-01T23:59:59", "2024-02-29T08"],
    "instant": ["2024-03-31T01:00Z", "2024-03-31 03:00:00+02:00", "2024-03-30T20:00:00-05:00"],
    "on": [date(2024, 2, 29), date(1969, 12, 31), date(1, 1, 1), date(9999, 12, 31), date(2025, 1, 5)],
    "at": [datetime(2024, 2, 29), datetime(2024, 2, 29, 8, 30), datetime(1969, 12, 31, 23, 59, 59, 5)],
    "clock": [time(0), time(8, 30), time(23, 59, 59, 999)],
    "took": [timedelta(seconds=n) for n in (0, 1, -1800, 5400, -93600.5, 86400, 200000.000001)],
    "zoned": [
        datetime.fromisoformat(text)
        for text in ("2024-03-31T00:59:59Z", "2024-03-31T03:00+02:00", "2024-02-29T23:30:00.5-05:30")
    ],
}
LEAVES = {
    "N": "n n n mix big price price rate rate long fine fine x x wild flag"
    " 0 1 2 -3 100 0.5 1.10 0.0 vars.rate None",
    "T": "word word word iso n '' 'a' 'A' '2024-02-29' vars.name None",
    "D": "on on at at iso stamp stamp '2024-02-29' '2024-02-29T08:30' vars.since today() None",
    "B": "flag flag n price word x clock took zoned True None",
    "S": "took took took clock clock '8:30' '24:00' '-1:00' None",
    "Z": "zoned zoned instant instant '2024-03-31T01:00Z' '2024-03-31' at None",
    "Q": "n n price price rate mix 3 0 1.10 None",
}
FORMS = {
    "N": "N + N|N - N|N * N|N * N|N / N|N / 100|N / 8|N // N|N % N|-N|abs(N)|min(N, N)|max(N, N, N)|N ** 2"
    "|round(N)|round(N, 2)|round(N / N, 1)|round(N / N * N + N, 2)|round_half_up(N, 1)|round_half_up(N / N)"
    "|floor(N)|ceil(N / N)|floor(N / N)|int(N / N)|int(N)|float(N)|dec(N)|coalesce(N, N)|nullif(N, N)"
    "|N if B else N|N or N|N and N|len(T)|year(D)|quarter(D)|month(D)|day(D)|weekday(D)|days_between(D, D)"
    "|week(D)|hour(D)|hour(clock)|fiscal_year(D, 4)|fiscal_quarter(D, 2)|int(T)|find(T, 'a')"
    "|Q|Q|Q|round(N, -1)|round_half_up(N, -2)|sum([N, N])|N ** 3|S / S|S // S|hour(Z)|week(Z)|find(T, 'x')"
    "|int(digits)|dec(digits)|float(digits)|days_between(Z, D)"
    "|round(Q ** n, 2)|round_half_up(N * (1 + rate) ** -n, 2)|round_half_up(N - N / price ** (1 / n), 3)",
    "Q": "Q / Q|Q / Q|Q / Q|Q * Q|Q + Q|Q - Q|-Q|abs(Q)|Q if B else Q|coalesce(Q, Q)|Q or Q|max(Q, Q)"
    "|hours(S)|nullif(Q, Q)|round(Q, 1)|Q * x|Q % Q|Q // Q",
    "S": "D - D|D - D|Z - Z|S + S|S - S|S * N|N * S|S / N|S % S|-S|abs(S)|time(D)|max(S, S)|S if B else S",
    "Z": "zoned|coalesce(Z, Z)",
    "T": "upper(T)|lower(T)|trim(T)|left(T, 2)|right(T, 2)|right(T, 0)|substr(T, 2)|substr(T, 2, 1)"
    "|str(N)|str(D)"
    "|concat(T, N, D)|concat(T, T)|T + T|T if B else T|coalesce(T, T)|T or T|replace(T, 'a', 'bb')|max(T, T)"
    "|format(D, '%y-%m')|format(D, '%d %H')|format(N, '.1f')"
    "|regex_extract(T, '(a)|b')|regex_replace(T, 'a*', T)"
    "|proper(T)|left(T, abs(n))|right(T, abs(n))|substr(T, len(T), 2)|substr(T, 2, len(T))"
    "|split_part(T, 'a', 2)|split_part(T, ' ', -2)|concat(Q, B, S)|format(Q, ',.2f')"
    "|format(N, ',.0%')|format(n, '04d')"
    "|format(Z, '%-d %I:%M:%S %p')|format(Z, '%z')|format(clock, '%H.%M')",
    "D": "add_days(D, N)|add_months(D, 1)|month_start(D)|date(D)|D if B else D|coalesce(D, D)|min(D, D)"
    "|week_start(D)|month_end(D)|quarter_start(D)|add_months(D, N)|D + S|S + D|D - S|date(Z)"
    "|date(year(D), month(D), day(D) + 1)|local_time(Z, 'Europe/Berlin')|local_time(Z, '-03:30')",
    "B": "N < N|N <= N < N|N >= N|N == N|N != N|N < N == N|T == T|T != T|T < T|D <= D|D > D|D == D"
    "|N == T|not B"
    "|B and B|B or B|B and B or B|N in (1, 2.5, None)|N not in vars.ids|T in ['a', '']|D in ['2024-02-29']"
    "|'a' in T|N is None|D is not None|B is True|bool(N)|startswith(T, 'a')|endswith(T, '')|clock < '9:00'"
    "|like(T, T)|matches(T, '^a')|Q < Q|Q == Q|Q is None|not Q|Q in (1, None)|S > S|S == S|Z <= Z|Z == Z"
    "|Z is None",
}


def expression(rng, kind, depth):
    if not depth or rng.random() < 0.15:
        return rng.choice(LEAVES[kind].split())
    form = rng.choice(FORMS[kind].split("|"))
    return re.sub(r"(?<!%)\b[A-Z]\b", lambda found: f"({expression(rng, found[0], depth - 1)})", form)


def drawn(rng, name, rows):
    pool = rng.sample(VALUES[name], rng.randint(1, len(VALUES[name]))) + [None] * (rng.random() < 0.4)
    return rng.choices(pool, k=rows)


def in_arrow(column):
    values = column.to_list()

    def part(take):
        return to_arrow(Column([None if value is None else take(value) for value in values]))

    if timedelta in column.types:
        return DurationColumn(part(microseconds))
    if any(getattr(value, "tzinfo", None) for value in values):
        return ZonedColumn(
            part(lambda at: at.replace(tzinfo=None)), part(lambda at: microseconds(at.utcoffset()))
        )
    if not {int, D} <= column.types:
        return to_arrow(column)
    decimals = to_arrow(Column([None if value is None else D(value) for value in values]))
    return mixed(decimals, to_arrow(Column([type(value) is int for value in values])).array)


def batches(rng, fields, rows):
    """The same rows as lists and in Arrow, where they are a slice, as chunks often are."""
    lists = {name: Column(drawn(rng, name, rows + 1)) for name in fields}
    return [
        Batch(range(rows), columns={name: form(column).slice(1) for name, column in lists.items()})
        for form in (lambda column: column, in_arrow)
    ]


def outcome(kernel, batch, is_condition=False):
    result = kernel.run(batch, keep_going=True)
    column = result.column.cleaned()[0]
    shown = None if is_condition else repr(column.plain().slice(0).to_list())  # Before its list is made.
    values = [bool(value) if is_condition else (type(value), repr(value)) for value in column.to_list()]
    blanks = None if is_condition else BlankTracer("f", kernel, Lineage()).trace(batch, column.gaps())
    failures = {row: str(error) for row, error in result.failures.items()}
    return (values, shown, result.divided_by_zero, failures, blanks), result.column.is_arrow_backed


@pytest.mark.parametrize("seed", range(4))
def test_random_expressions_agree(seed):
    rng, native, tries = random.Random(seed), 0, 8 * settings().max_examples
    for _ in range(tries):
        text, is_condition = expression(rng, rng.choice("NNNTTDBBQQS"), rng.randint(1, 3)), rng.random() < 0.2
        try:
            kernel = Kernel(text, SCOPE, is_rounded=rng.random() < 0.2, is_condition=is_condition)
        except ExpressionFault:
            continue
        lists, arrays = batches(rng, kernel.analysis.fields, rng.choice([1, 3, 9]))
        found, is_native = outcome(kernel, arrays, is_condition)
        inputs = {name: column.to_list() for name, column in lists.columns.items()}
        assert found == outcome(kernel, lists, is_condition)[0], (text, inputs)
        native += is_native
    assert native > tries / 3


@pytest.mark.parametrize(
    "text",
    [
        "price * (1 - rate) * (1 + price) * n",
        "round(price / n * 100, 1) + round_half_up(price * rate, 2) + n / 100",
        "price * (1 - coalesce(rate, 0))",
        "None if n is None else price if n > 2 else rate",
        "'1994-01-01' <= on < '2025-01-01' and 0.05 <= price <= 0.07 or word in ['a', 'b']",
        "concat(upper(word), '-', year(on), format(at, '%Y-%m'))",
        "x * n / x",
        "round_half_up(long * long / 1e25, 2)",
        "fine * fine * (1 + rate) - price * x",
        "fine * fine / 100",
        "round_half_up(fine * coalesce(fine, 1) / nullif(long, 1), 2)",
        "fine * fine / long > price",
        "round_half_up(price * (1 + rate / 100) ** min(n, 3), 2)",
        "price if flag else 0",
        "round(coalesce(rate, 0) * n - 1, 1)",
        "max(abs(mix), 1) + n if mix else -mix",
        "coalesce(price / n, 0) * 100",
        "price / n > rate",
        "(price - rate) / n if n else 0",
        "round(hours(at - '2024-01-01'), 2) + price % 2 + n ** 2",
        "(clock - '8:30') % '24:00' + took * 2",
        "concat(split_part(word, '-', 2), replace(word, 'a', 'b'), left(word, find(word, 'x')))",
        "concat(format(price, ',.1f'), format(at, '%d %H:%M'), price, proper(word))",
        "add_months(local_time(zoned, 'Europe/Berlin'), n)",
        "zoned > '2024-03-31T01:00Z' and hour(zoned) < 5",
    ],
)
def test_common_expressions_stay_in_arrow(text):
    kernel, rng, before = Kernel(text, SCOPE), random.Random(0), fallback_counts()
    lists = {name: Column(rng.choices([*VALUES[name], None], k=300)) for name in kernel.analysis.fields}
    arrays = {name: in_arrow(column) for name, column in lists.items()}
    expected = outcome(kernel, Batch(range(300), columns=lists))[0]
    assert kernel.run(Batch(range(300), columns=arrays)).column.is_arrow_backed
    assert fallback_counts() == before
    assert outcome(kernel, Batch(range(300), columns=arrays))[0] == expected


@pytest.mark.parametrize(
    "text", ["at >= '2024-03-01T00:00Z'", "week(at) + hour(at)", "local_time(at, 'Asia/Tokyo')", "at - at"]
)
def test_iso_text_is_read_in_arrow(text):
    column = Column([f"2024-{1 + n % 9:02}-15T{n % 24:02}:{n % 59:02}:07Z" for n in range(300)] + [None])
    lists, arrays = (Batch(range(301), columns={"at": each}) for each in (column, to_arrow(column)))
    kernel, before = Kernel(text, SCOPE), fallback_counts()
    assert kernel.run(arrays).column.is_arrow_backed
    assert fallback_counts() == before
    assert outcome(kernel, arrays)[0] == outcome(kernel, lists)[0]


@pytest.mark.parametrize("digits", [2, 5, 9, 13])
def test_quotients_are_written_with_the_digits_of_their_lists(digits):
    rng = random.Random(digits)
    divisors = [1, 3, -8, 125, 2**20, 2**40, *(rng.randrange(1, 10**digits) for _ in range(50))]
    kernel, in_kernels = Kernel("a / b", SCOPE), 0
    for divisor in divisors:
        tops = [D(rng.randrange(-(10**digits), 10**digits)).scaleb(-rng.randint(0, 2)) for _ in range(20)]
        lists = {"a": Column([*tops, D("0.00"), D(divisor)]), "b": Column([divisor] * 22)}
        expected = kernel.run(Batch(range(22), columns=lists)).column.plain()
        arrays = {name: to_arrow(column) for name, column in lists.items()}
        found = kernel.run(Batch(range(22), columns=arrays)).column.plain()
        assert repr(found.to_list()) == repr(expected.to_list())
        in_kernels += found.is_native
    assert in_kernels > 10


@pytest.mark.parametrize("text", ["a / b * c", "c - a / b", "a / b / c * 100", "(a / b + 1.50) * (c / 12)"])
def test_what_follows_from_a_quotient_is_written_without_its_list(text):
    rng, kernel, before = random.Random(0), Kernel(text, SCOPE), fallback_counts()
    pool = list(map(D, ["1", "2.0", "-3", "0.30", "12", "7.50", "60", "0.125"]))
    lists = {name: Column(rng.choices(pool + [D("0.0")] * (name == "a"), k=500)) for name in "abc"}
    arrays = {name: to_arrow(column) for name, column in lists.items()}
    found, expected = (kernel.run(Batch(range(500), columns=each)).column.plain() for each in (arrays, lists))
    assert fallback_counts() == before
    assert repr(found.to_list()) == repr(expected.to_list())


@pytest.mark.parametrize(
    "text",
    [
        "round_half_up(p * (1 + r) ** n, 2)",
        "round(p * (1 + r) ** n, 2)",
        "round_half_up(p * (r / 12) / (1 - (1 + r / 12) ** -(n * 12)), 2) if r and n else 0",
        "round_half_up((p / 1000) ** (1 / (n + 1)) - 1, 12)",
        "round_half_up((1 + r) ** n * 10 ** 9 - (1 + r) ** n * 10 ** 9 + p / 2, 2)",
        "round_half_up(p * (r - 0.06) ** n, 3)",
        "p * (1 + r) ** n >= p + p * r * n",
        "p * (1 + r) ** n * (1 + r) < p * (1 + r) ** (n + 1) + r / 10 ** 12",
    ],
)
def test_estimated_powers_round_and_compare_as_the_exact_ones_do(text):
    """Round rates and short terms give many exact halves and ties, which floats put on either side."""
    rng, kernel, rows = random.Random(0), Kernel(text, SCOPE), range(1500)
    lists = {
        "p": Column([D(rng.randrange(1, 10 ** rng.randint(2, 11))).scaleb(-2) for _ in rows]),
        "r": Column(
            rng.choices(list(map(D, ["0", "0.05", "0.1", "0.5", "0.0375", "0.0000001"])), k=len(rows))
        ),
        "n": Column(rng.choices([0, 1, 1, 2, 3, 30], k=len(rows))),
    }
    arrays = {name: to_arrow(column) for name, column in lists.items()}
    expected = outcome(kernel, Batch(rows, columns=lists))[0]
    assert outcome(kernel, Batch(rows, columns=arrays)) == (expected, True)


def test_calculated_text_that_is_no_date_differs_from_a_day():
    batch = Batch(range(2), columns={"word": Column(["a", "2024-02-29 08:30"])})
    assert Kernel("trim(word) == '2024-02-29'", SCOPE).run(batch).column.to_list() == [False, True]


@pytest.mark.parametrize("name", [name for name in VALUES if name not in ("mix", "took", "zoned")])
def test_casts_agree_or_fall_back(name):
    for cast, convert in CASTS.items():
        for values in ([*VALUES[name], None], *([value] for value in VALUES[name])):
            if (found := native_functions.cast(to_arrow(Column(values)), cast, "f")) is not None:
                assert repr(found.to_list()) == repr([None if v is None else convert(v) for v in values])


@pytest.mark.parametrize("name", VALUES)
def test_an_arrow_column_behaves_as_its_list(name):
    def uses(column):
        parts = [column.slice(2), Column([None]), column.take(Column([1, None, 0])), column.filter([0, 1])]
        whole = pickle.loads(pickle.dumps(Column.concat(parts)))
        return whole.is_native, repr([whole.at(0), whole.distinct(), whole.gaps(), whole.to_list()])

    column = Column([*VALUES[name], None, *VALUES[name]])
    assert uses(in_arrow(column)) == (name not in ("mix", "took", "zoned"), uses(column)[1])


@pytest.mark.parametrize(
    "values",
    [[1, D(1)], [1, True], [2**63], [D("-0.0")], [D("1E+3")], ["\ud800"], [datetime.now().astimezone()]],
)
def test_what_no_array_stands_for_stays_in_a_list(values):
    assert to_arrow(Column(values)) is None
