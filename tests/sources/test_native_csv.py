"""The Arrow reader of CSV gives what the list reader gives: the same values, facts, warnings and errors."""

import csv
import gzip
import io
import pickle
import random
from contextlib import closing
from dataclasses import replace

import pytest

from scalim_cli.columns.switch import Native
from scalim_cli.errors import RunError
from scalim_cli.events.fallbacks import fallback_counts
from scalim_cli.sources.base import Use
from scalim_cli.sources.formats.native import blocks, spellings, texts
from scalim_cli.sources.registry import KINDS
from scalim_cli.writers.native import spelt
from scalim_cli.writers.text import scalar_text
from tests.conftest import seeds
from tests.sources.support import exactly, request, rows_of


def day(r):
    return r.randint(1990, 2030), r.randint(1, 12), r.randint(1, 28)


def clock(r):
    return f"{r.randint(0, 23):02}:{r.randint(0, 59):02}" + r.choice(["", ":07", ":59"])


def signed(r, forms):
    return r.choice(forms).format(f"{r.uniform(1, 10 ** r.randint(1, 7)):,.{r.choice([2, 2, 2, 1])}f}")


def continental(text):
    return text.translate(str.maketrans(".,", ",."))


# Each with the type that may be declared for it.
COLUMNS = {
    "whole": (lambda r: str(r.randint(-50, 10 ** r.randint(1, 17))), "int"),
    "digit": (lambda r: str(r.randint(0, 9)), "decimal"),
    "price": (lambda r: f"{r.uniform(-9, 900):.2f}", "decimal"),
    "mixed": (lambda r: str(round(r.uniform(1, 900), r.choice([None, 1, 2, 4]))), "float"),
    "padded": (lambda r: f"{r.randint(1, 300) / 10:.{r.randint(1, 2)}f}", "decimal"),
    "comma": (lambda r: continental(f"{r.uniform(1, 900):.2f}"), "decimal"),
    "grouped": (lambda r: f"{r.uniform(-5000, 9e6):,.2f}", "decimal"),
    "dotted": (lambda r: continental(f"{r.uniform(1, 9e4):,.2f}"), "float"),
    "spaced": (lambda r: f"{r.randint(1, 9000):,}".replace(",", "\u00a0"), "int"),
    "weight": (lambda r: f"{r.uniform(1, 90):.3f}", None),
    "day": (lambda r: "{}-{:02}-{:02}".format(*day(r)), "date"),
    "british": (lambda r: "{2:02}/{1:02}/{0}".format(*day(r)), "date"),
    "american": (lambda r: "{1:02}/{2:02}/{0} ".format(*day(r)) + clock(r), "datetime"),
    "german": (lambda r: "{2:02}.{1:02}.{0}".format(*day(r)), "datetime"),
    "moment": (lambda r: "{}-{:02}-{:02}".format(*day(r)) + r.choice(" T") + clock(r), "datetime"),
    "zoned": (lambda r: "{}-{:02}-{:02}T10:00:00Z".format(*day(r)), "datetime"),
    "clock": (clock, "time"),
    "address": (lambda r: ".".join(str(r.randint(0, 255)) for _ in range(4)), None),
    "debit": (lambda r: r.choice(["", f"{r.uniform(0, 900):.2f}"]), "decimal"),
    "flag": (lambda r: r.choice(["true", "FALSE", "True"]), "bool"),
    "code": (lambda r: f"{r.randint(0, 20000):05}", "str"),
    "serial": (lambda r: f"{r.randint(0, 20000):07}", "int"),
    "money": (lambda r: f"${r.randint(1, 99)}.50", "decimal"),
    "ledger": (
        lambda r: signed(r, ["${}", "-${}", "$-{}", "(${})", "$ ({})", "+${}", "{}", "$ -"]),
        "decimal",
    ),
    "euros": (lambda r: continental(signed(r, ["{} €", "−{}\u00a0€", "({} €)", "€{}"])), "float"),
    "francs": (lambda r: signed(r, ["Fr. {}", "-Fr. {}"]).replace(",", "'"), "decimal"),
    "signed": (
        lambda r: signed(r, ["{}", "({})", "+{}", "{}-", "–{}", ".25", "-.50", "1,23,456.5"]),
        "decimal",
    ),
    "share": (lambda r: f"{r.uniform(1, 90) * r.choice([1, -1]):.{r.randint(0, 2)}f}%", "decimal"),
    "small": (lambda r: repr(r.uniform(1, 9) * 10 ** -r.randint(0, 7)), "decimal"),
    "took": (lambda r: f"{r.choice(['', '-'])}{r.randint(0, 300)}:07:{r.randint(10, 59)}", "duration"),
    "shift": (lambda r: f"{r.randint(0, 30)}:{r.randint(10, 59)}", "duration"),
    "half": (
        lambda r: f"{r.randint(1, 12)}:{r.randint(10, 59)}{r.choice([' PM', 'am', ':07.25 AM'])}",
        "time",
    ),
    "word": (lambda r: r.choice(["north", "Süd", "東", "a, b", 'say "hi"', "x;y", "summer"]), "str"),
    "note": (lambda r: r.choice(["", "", "one\ntwo", "a\r\nb, c", " pad ", f"n{r.random()}"]), "str"),
    "nothing": (lambda r: "", "int"),
}
ODD_CELLS = [
    *(
        "",
        "",
        " ",
        "NA",
        "n/a",
        "-",
        " 12 ",
        "007",
        "-0",
        "-0.00",
        "+5",
        "1e5",
        "0x1F",
        "1,234",
        "1.5",
        "12 kg",
    ),
    *(
        "9" * 19,
        "9" * 45 + ".5",
        "2024-02-30",
        "0000-01-01",
        "2024-01-01 24:00",
        "1/2/2024",
        "31/12/2024",
        "١٢",
    ),
    *(
        "Total",
        "Total Fitness",
        "all",
        "Straße",
        '="0045"',
        "\u00a0x\u2003",
        "a\0b",
        "\ufeffa",
        "8:30",
        "(12)",
    ),
    *("0%", "£5.00", "($0.00)", "1.5E+11", "1:02:03", "13:00 PM"),
]
ODD_LINES = ["", "  ", "note below", 'a "b', '"a"b', '"open', '5" pipe', ' "a,b"', '="1,5"']


def awkward_file(r, names, delimiter):
    oddity = r.choice([0, 0, 0.003, 0.02])
    rows = [
        [r.choice(ODD_CELLS) if r.random() < oddity else COLUMNS[name][0](r) for name in names]
        for _ in range(r.choice([0, 1, 5, 40, 40, 90]))
    ]
    gappy = r.randrange(2 * len(names))
    for row in rows:
        if gappy < len(names) and r.random() < 0.3:
            row[gappy] = r.choice(["", "", "NA"])
    ending, quoting = (
        r.choice(["\n", "\n", "\r\n", "\r"]),
        r.choice([csv.QUOTE_MINIMAL] * 3 + [csv.QUOTE_ALL]),
    )

    def line(cells):
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter, quoting=quoting).writerow(cells)
        return text.getvalue()[:-2]

    lines = list(map(line, rows))
    blanks = [""] * (len(names) - 1)
    for _ in range(r.choice([0, 0, 1, 2])):
        odd = [names, [name.upper() for name in names], names[::-1], ["", *blanks], ["Subtotal", *blanks]]
        extra = [*map(line, odd), "", "", r.choice(ODD_LINES) + delimiter * r.choice([0, len(blanks)])]
        lines.insert(r.choice([len(lines), r.randint(0, len(lines))]), r.choice(extra))
    title = r.choice([[], [], ["Report", ""]])
    return ending.join([*title, line(names), *lines]) + r.choice([ending, ending, ""])


def outcome(asked):
    try:
        with closing(KINDS["csv"].open(asked)) as reader:
            rows = exactly(rows_of(reader.read()))
            return rows, dict(reader.columns), reader.row_count, list(map(str, asked.notices.drain()))
    except RunError as error:
        return str(error)


@seeds(80)
def test_both_readers_agree_on_awkward_files(tmp_path, monkeypatch, seed):
    for module in (texts, spellings) if seed % 2 else ():
        monkeypatch.setattr(module, "FEW", 0)  # Or chunks this small would never meet the sieves.
    r = random.Random(seed)
    names, delimiter = r.sample(list(COLUMNS), r.randint(1, 5)), r.choice(",,,;\t|")
    encoding, suffix = r.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16"]), r.choice(["", "", "", ".gz"])
    for number in range(r.choice([1, 1, 1, 3])):
        data = awkward_file(r, names, delimiter).encode(encoding) + b"\xff" * (r.random() < 0.02)
        (tmp_path / f"{number}.csv{suffix}").write_bytes(gzip.compress(data) if suffix else data)
    needed = r.sample(names, r.randint(1, len(names)))
    declared = {name: COLUMNS[name][1] for name in needed if COLUMNS[name][1] and r.random() < 0.3}
    choices = {
        "null_values": ["NA", "-"],
        "skip_footer": r.randint(0, 1),
        "skip_rows": ["subtotal", "total *", "STRASSE"],
        "trim": False,
        "quote": r.choice(['"', "none"]),
        "decimal": r.choice(".,"),
        "date_format": r.choice(["%d/%m/%Y", "%m/%d/%Y %H:%M", "%Y%m%d"]),
    }
    params = {key: value for key, value in choices.items() if r.random() < 0.15}
    params |= {"path": f"*.csv{suffix}", "encoding": encoding, "types": declared}
    asked = request(tmp_path, [*needed, "absent"], optional=["absent"], **params)
    if r.random() < 0.5:  # Only then are currencies read, and `NA` taken for a blank.
        asked = replace(asked, uses=dict.fromkeys(needed, Use.CALCULATED))
    native = replace(asked.detached(), native=Native(0, 0, r.choice([1, 3, 7, 30])))
    assert outcome(replace(native, scratch=r.choice([None, lambda: tmp_path]))) == outcome(
        replace(asked, native=None)
    )
    assert not list(tmp_path.glob("*.spool"))


def test_na_stays_text_in_chunks_that_were_read_ahead_as_numbers(tmp_path, monkeypatch):
    def all_ahead(work, items, threads):
        pending = []
        for item in items:
            pending.append(work(item))
            if len(pending) > 2:
                yield pending.pop(0)
        yield from pending

    monkeypatch.setattr(blocks, "in_order", all_ahead)  # As threads do that are quick enough.
    for at in range(4, 30):
        cells = ["100"] * at + ["abc"] + ["NA", "101"] * 30
        (tmp_path / "a.csv").write_text("k,x\n" + "".join(f"k,{cell}\n" for cell in cells))
        asked = replace(request(tmp_path, "x", path="a.csv"), uses={"x": Use.TESTED})
        found = outcome(replace(asked, native=Native(0, 0, 3), scratch=lambda: tmp_path))
        assert found[0] == exactly([(cell,) for cell in cells])
        assert found == outcome(replace(asked, native=None))


@pytest.mark.parametrize("native", [None, Native(0, 0, 500)], ids=["lists", "arrow"])
def test_many_an_na_does_not_hide_that_a_column_is_mostly_numbers(tmp_path, native):
    cells = ["NA", "5", "oops", *["NA", "NA", "NA", "10"] * 3000]
    (tmp_path / "a.csv").write_text("k,x\n" + "".join(f"k,{cell}\n" for cell in cells))
    asked = replace(request(tmp_path, "x", path="a.csv"), uses={"x": Use.CALCULATED}, native=native)
    assert outcome(asked)[1]["x"].oddity.value == "oops"


@seeds(10)
def test_both_readers_tell_totals_from_names_in_long_files(tmp_path, seed):
    r = random.Random(seed)
    written = r.choice([str, continental])
    rows = [
        [f"shop {n}", r.randint(1, 9), round(r.uniform(-5, 900), 2), r.choice(["", "ok"])]
        for n in range(1700)
    ]
    for row in r.sample(rows[r.choice([0, 900]) :], r.choice([1, 4])):
        row[r.choice([0, 3])] = r.choice(["Total Fitness", "all gone", "Summary Ltd"])
    at = r.choice([len(rows), r.randint(600, 1600)])
    above = rows[r.choice([0, 0, at - 5]) : at]
    total = [
        r.choice(["East Total", "All shops", ""]),
        *(round(sum(row[n] for row in above), 2) for n in (1, 2)),
        "",
    ]
    has_total = seed % 3 and (total[0] or (at == len(rows) == len(above)))
    rows[at:at] = [total] if has_total else []
    lines = (f"{name};{count};{written(str(amount))};{note}\n" for name, count, amount, note in rows)
    (tmp_path / "a.csv").write_text("name;count;amount;note\n" + "".join(lines))
    asked = request(tmp_path, "name amount", path="a.csv")
    before = fallback_counts()
    found = outcome(replace(asked, native=Native(0, 0, r.choice([75, 225, 225]))))
    assert has_total or fallback_counts() == before
    assert found == outcome(replace(asked, native=None))
    assert ("this row reads as" in found) == bool(has_total)


@pytest.mark.parametrize("kind", ["decimal", "int", "float"])
@pytest.mark.parametrize("rows", [5, 9000])
@pytest.mark.parametrize(("last", "first"), [("1.234.567", 4000), ("2.0", 4), ("5.000", 4), ("870", None)])
def test_the_last_row_settles_a_declared_column_in_chunks_of_any_size(tmp_path, kind, rows, last, first):
    (tmp_path / "a.csv").write_text("k,x\n" + "a,4.000\n" * rows + f"b,{last}\n")
    asked = request(tmp_path, "x", path="a.csv", types={"x": kind})
    assert outcome(replace(asked, native=Native(0, 0, rows // 2))) == outcome(replace(asked, native=None))
    if first is None:
        assert "a.csv:2: '4.000' in column 'x' could be" in outcome(asked)
    else:
        with closing(KINDS["csv"].open(asked)) as reader:
            assert set(rows_of(reader.read())[:-1]) == {(first,)}


@pytest.mark.parametrize("chunk", [3, 52, 450])
@pytest.mark.parametrize("is_total", [True, False])
def test_a_total_above_its_rows_is_found_across_a_chunks_border(tmp_path, chunk, is_total):
    r = random.Random(1)
    border = 2 * chunk if chunk > 3 else 20
    rows = [(f"shop {n:04}", r.randint(10_000, 19_999)) for n in range(border + chunk + 30)]
    for at in range(border - 8, border + 1, 3):
        claim = sum(cents for _, cents in rows[at : at + 5]) if is_total else 51_234
        lines = (
            f"{name},{cents / 100:.2f}\n" for name, cents in [*rows[:at], ("Mid Total", claim), *rows[at:]]
        )
        (tmp_path / "a.csv").write_text("name,amount\n" + "".join(lines))
        asked = request(tmp_path, "name amount", path="a.csv")
        found = outcome(replace(asked.detached(), native=Native(0, 0, chunk // 2)))
        assert found == outcome(replace(asked, native=None))
        assert ("this row reads as" in found) == is_total


@pytest.mark.parametrize("seed", range(20))
def test_a_lone_subtotal_is_found_among_texts_that_nearly_match(tmp_path, seed):
    r = random.Random(seed)
    near = ["all", "x\nall", "", "-", "result", "é sum", "tot", "su", "m", "合"]
    notes = [r.choice(near) if r.random() < seed / 200 else f"n{r.random()}" for _ in range(900)]
    rows = [[note, r.randint(1000, 9999)] for note in notes]
    rows[at := r.choice([301, 599, 600, r.randrange(300, 890)])][0] = r.choice(["Subtotal", " 小计"])
    with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["note", "amount"], *rows])
    asked = request(tmp_path, "amount", path="a.csv")
    found = outcome(replace(asked, native=Native(0, 0, 150)))
    assert rows[at][0].strip() in found
    assert found == outcome(replace(asked, native=None))


def test_a_row_longer_than_arrows_blocks_stays_in_arrow(tmp_path):
    (tmp_path / "a.csv").write_text("n,note\n" + "1,a\n" * 9000 + f'2,"{"é," * 300_000}"\n3,b\n', "utf-8")
    asked = request(tmp_path, "n note", path="a.csv")
    before = fallback_counts()
    found = outcome(replace(asked, native=Native(0, 0)))
    assert fallback_counts() == before
    assert found == outcome(replace(asked, native=None))


@pytest.mark.parametrize("shift", range(3))
def test_a_line_break_in_a_cell_stays_whole_across_arrows_blocks(tmp_path, shift):
    note = "a\r\n" * 100 + "b" * (shift + 1)
    (tmp_path / "a.csv").write_text("n,note\n" + f'1,"{note}"\n' * 4000, newline="")
    asked = replace(request(tmp_path, "note", path="a.csv"), native=Native(0, 0, 2**18))
    before = fallback_counts()
    with closing(KINDS["csv"].open(asked)) as reader:
        assert set(rows_of(reader.read())) == {(note,)}
    assert fallback_counts() == before


@pytest.mark.parametrize("pattern", [False, True], ids=["one file", "a pattern"])
@pytest.mark.parametrize(
    "stretches",
    [
        ["1.10|2.50", "2.50|1.10", "1.1|2.5", "1.10|2.50"],  # Twins.
        ["1|2", "1|2", "1.5|2.5", "1|2"],
        ["100|250", "100|250", "x|y", "100|250", "100|250"],  # The same cells, now in a column of text.
        ["x|y", "x|y", "x|12", "x|12", "12|13", "12|13", "12|13", "12|13"],  # Each lookalike counts.
        ["x|y", "x|y", "x |y", "x |y", "x|y"],
        ["7|8", "7|8", "7|", "7|", "7|8"],
        ["2024-01-02|2024-03-04", "2024-03-04|2024-01-02", "2024-03-04|2024-01-02"],
        ["1.100|2.500", "1.100|2.500", "0,5|1,5", "1.100|2.500"],  # Thousands, as it turns out.
    ],
    ids=lambda stretches: " ".join(stretches),
)
def test_a_chunk_with_the_values_of_an_earlier_one_is_read_on_its_own_terms(tmp_path, stretches, pattern):
    parts = ["".join(f"a;{cell}\n" for cell in stretch.split("|")) * 45 for stretch in stretches]
    for number, rows in enumerate(parts if pattern else ["".join(parts)]):
        (tmp_path / f"{number}.csv").write_text("k;v\n" + rows)
    asked = replace(request(tmp_path, "k v", path="*.csv"), scratch=lambda: tmp_path)
    assert outcome(replace(asked, native=Native(0, 0, 4))) == outcome(replace(asked, native=None))


ORDINARY = list(COLUMNS)


@pytest.mark.parametrize("is_declared", [False, True])
def test_ordinary_cells_stay_in_arrow(tmp_path, is_declared):
    r = random.Random(1)
    with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
        rows = ([COLUMNS[name][0](r) * (r.random() < 0.9) for name in ORDINARY] for _ in range(300))
        csv.writer(file).writerows([ORDINARY, *rows, []])
    types = {name: COLUMNS[name][1] for name in ORDINARY if is_declared and COLUMNS[name][1]}
    asked = request(tmp_path, ORDINARY, path="a.csv", types=types)
    before = fallback_counts()
    with closing(
        KINDS["csv"].open(replace(asked, native=Native(0, 0, 50), scratch=lambda: tmp_path))
    ) as reader:
        batches = list(reader.read())
    assert fallback_counts() == before
    assert len(batches) > 4
    assert all(column.is_arrow_backed for batch in batches for column in batch.columns.values())
    assert exactly(rows_of(batches)) == outcome(replace(asked, native=None))[0]


def test_the_files_of_a_pattern_can_be_read_in_other_processes(tmp_path):
    for number in range(2):
        (tmp_path / f"{number}.csv").write_text(f"n\n{number}1\n{number}2\n".replace("\n0", "\n"))
    asked = replace(request(tmp_path, "n", path="*.csv"), native=Native(0, 0, 1), scratch=lambda: tmp_path)
    with closing(KINDS["csv"].open(asked)) as reader:
        parts = pickle.loads(pickle.dumps(reader.parts()))
    assert [(part.row_count, rows_of(part.read())) for part in parts] == [
        (2, [(1,), (2,)]),
        (2, [(11,), (12,)]),
    ]


def test_with_no_room_to_keep_the_cells_the_file_is_split_again(tmp_path):
    (tmp_path / "a.csv").write_text("n\n1\n2\n3\n")
    asked = request(tmp_path, "n", path="a.csv")
    native = replace(asked, native=Native(0, 0, 1), scratch=lambda: tmp_path / "missing")
    assert outcome(native)[0] == exactly([(1,), (2,), (3,)])


@pytest.mark.parametrize(
    "odd", ["", "00.50", "01.50", ".50", "1.5", "1.2.50", "1/50", "1 .50", "-1.50", "150", "1.500"]
)
def test_one_odd_cell_among_even_prices_is_read_as_the_lists_read_it(tmp_path, odd):
    cells = [f"{n * 7.03:.2f}" for n in range(60)]
    cells[50] = odd
    (tmp_path / "a.csv").write_text("id,price\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells)))
    asked = request(tmp_path, "id price", path="a.csv")
    assert outcome(replace(asked, native=Native(0, 0, 5))) == outcome(replace(asked, native=None))


@pytest.mark.parametrize(
    ("total", "label", "is_refused"),
    [(None, "", False), ("first", "All shops", True), ("last", "All shops", True), ("run", "Total", True)],
)
def test_a_total_is_found_among_many_names(tmp_path, total, label, is_refused):
    r = random.Random(1)
    rows = [[f"shop {n}" if n % 20 != 7 else "Total Fitness", r.randint(10_000, 99_999)] for n in range(6000)]
    plain = sum(amount for name, amount in rows if name != "Total Fitness")
    if total == "run":
        rows.insert(5000, [label, sum(amount for _, amount in rows[4995:5000])])
    elif total:
        rows.insert(0 if total == "first" else len(rows), [label, plain])
    (tmp_path / "a.csv").write_text("name,amount\n" + "".join(f"{name},{amount}\n" for name, amount in rows))
    asked = request(tmp_path, "name amount", path="a.csv")
    found = outcome(replace(asked, native=Native(0, 0, 225)))
    assert found == outcome(replace(asked, native=None))
    assert ("this row reads as" in found) == is_refused


def test_the_texts_that_a_column_lends_are_those_that_a_writer_would_make(tmp_path):
    r = random.Random(2)
    columns = {name: COLUMNS[name][0] for name in ORDINARY}
    columns |= {
        "even": lambda r: f"{r.uniform(0, 9):.2f}",
        "tiny": lambda r: f"0.0000000{r.randint(0, 9)}",
        "dashed": lambda r: f"{r.randint(13, 28)}-01-2024",
    }
    with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *([make(r) for make in columns.values()] for _ in range(200))])
    asked = replace(request(tmp_path, list(columns), path="a.csv"), native=Native(0, 0, 8))
    lenders = set()
    with closing(KINDS["csv"].open(asked)) as reader:
        for batch in reader.read():
            for name in columns:
                if getattr(part := batch[name].slice(1), "texts", None) is not None:
                    lenders.add(name)
                    assert spelt(part).to_pylist() == list(map(scalar_text, part.to_list()))
    assert {"digit", "even", "day"} <= lenders


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gb18030"])
def test_a_file_of_many_chunks_is_read_to_its_end_in_any_encoding(tmp_path, encoding, suffix):
    rows = [(n, "東é😀"[: n % 4] + "x") for n in range(30_000)]
    data = "".join(f"{n},{text}\n" for n, text in [("n", "text"), *rows]).encode(encoding)
    (tmp_path / f"a{suffix}").write_bytes(gzip.compress(data, 1) if suffix != ".csv" else data)
    asked = request(tmp_path, "n text", path=f"a{suffix}", encoding=encoding)
    with closing(KINDS["csv"].open(replace(asked, native=Native(0, 0, 1000)))) as reader:
        assert rows_of(reader.read()) == rows
