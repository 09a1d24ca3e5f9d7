"""Totals in a table that is too long to be searched whole, among many rows that only look suspect."""

import gc
import random
from contextlib import nullcontext

import pytest

from scalim_cli.sources.totals.excerpt import Excerpt
from tests.conftest import in_arrow
from tests.sources.support import mentions, read, refusal

ROWS, GROUP = 16_000, 2000
# The label of the nth data row.
DECOYS = {
    "none": lambda n: f"shop {n % 90}",
    "many blanks": lambda n: f"shop {n % 90}" * (n % 3 > 0),
    "late blanks": lambda n: f"shop {n % 90}" * (n < 6000 or n % 50 > 0),
    "only nulls": lambda n: "NULL",
    "a company": lambda n: f"shop {n % 90}" if n % 20 else "Total",
    "products": lambda n: f"shop {n % 90}" if n % 20 else f"Colgate Total {n}ml",
}
LABELS = {
    "none": "",
    "many blanks": "",
    "late blanks": "",
    "only nulls": "NULL",
    "a company": "Total",
    "products": "Shop Total",
}


def data(decoys, least=100):
    r = random.Random(decoys)
    return [(f"area {n // GROUP}", DECOYS[decoys](n), r.randint(least, 99_999)) for n in range(ROWS)]


def save(folder, rows):
    lines = (f"{area},{shop},{cents / 100:.2f}\n" for area, shop, cents in rows)
    (folder / "t.csv").write_text("area,shop,sales\n" + "".join(lines))


@pytest.mark.parametrize(
    ("first", "stop", "least"),
    [(0, 10_000, 100), (0, 10_000, -90_000), (8000, 10_000, 100), (9990, 10_000, 100), (0, ROWS, 100)],
    ids=["all above", "signed", "one group", "a small group", "at the end"],
)
@pytest.mark.parametrize("decoys", DECOYS)
def test_the_only_total_is_found(tmp_path, decoys, first, stop, least):
    rows = data(decoys, least)
    rows[first:stop] = [("Coast" if first else area, *rest) for area, *rest in rows[first:stop]]
    rows.insert(stop, (rows[stop - 1][0], LABELS[decoys], sum(row[2] for row in rows[first:stop])))
    save(tmp_path, rows)
    with in_arrow(3000) if first or least < 0 else nullcontext():
        mentions(refusal("csv", tmp_path, "sales", path="t.csv"), f"t.csv:{stop + 2}:", "a total")


@pytest.mark.parametrize("least", [100, -90_000])
@pytest.mark.parametrize("decoys", DECOYS)
def test_rows_that_only_look_suspect_are_data(tmp_path, decoys, least):
    save(tmp_path, data(decoys, least))
    with in_arrow(3000):
        assert len(read("csv", tmp_path, "sales", path="t.csv")) == ROWS


@pytest.mark.parametrize(
    ("label", "note", "at"),
    [("NULL", "NULL", 3000), ("Company", "NULL", 6500), ("All", "web", 6500), ("", "web", 0)],
)
def test_a_small_net_total_is_found(tmp_path, label, note, at):
    r = random.Random(0)
    cents = [r.randint(-99_999, 99_999) for _ in range(6499)]
    cents[:3249] = [-cent for cent in cents[3250:]]
    lines = [f"{r.choice('EW')},{cent / 100:.2f},{note}" for cent in [*cents, 12_345]]
    (tmp_path / "t.csv").write_text("\n".join(["area,sales,note", *lines]))
    assert len(read("csv", tmp_path, "sales", path="t.csv")) == 6500
    lines.insert(at, f"{label},{(sum(cents) + 12_345) / 100:.2f},{note}")
    (tmp_path / "t.csv").write_text("\n".join(["area,sales,note", *lines]))
    mentions(refusal("csv", tmp_path, "sales", path="t.csv"), f"t.csv:{at + 2}:", "a total")


def test_skipped_subtotals_do_not_hide_another(tmp_path):
    rows, every = [], data("none")
    for start in range(0, ROWS, 100):
        own = [(f"area {start}", *rest) for _, *rest in every[start : start + 100]]
        rows += [*own, (own[0][0], "Shop Total" if start == 12_000 else "Area Total", sum(r[2] for r in own))]
    save(tmp_path, rows)
    mentions(refusal("csv", tmp_path, "sales", path="t.csv", skip_rows=["Area Total"]), "Shop Total")


def test_an_ordinary_first_row_that_heads_each_long_group(tmp_path):
    rows, every = [], data("none")
    for start in range(0, ROWS, 800):
        own = [(f"area {start}", *rest) for _, *rest in every[start : start + 800]]
        rows += [(own[0][0], "Wales", sum(row[2] for row in own)), *own]
    save(tmp_path, rows)
    mentions(refusal("csv", tmp_path, "sales", path="t.csv"), "t.csv:2:", "Wales")


def test_free_text_that_ends_like_a_total_costs_no_second_reading(tmp_path, monkeypatch):
    rows = [(area, f"note {n}", cents) for n, (area, _, cents) in enumerate(data("none"))]
    rows[9000] = (rows[9000][0], "note 7 sum", rows[9000][2])
    save(tmp_path, rows)
    monkeypatch.setattr("scalim_cli.sources.totals.verdict.unseen_sums", None)
    assert len(read("csv", tmp_path, "sales", path="t.csv")) == ROWS


def test_a_files_excerpt_is_freed_without_the_collector(tmp_path):
    """Or those of a folder's files would pile up until its next run."""
    save(tmp_path, data("many blanks")[:500])
    gc.collect()
    gc.disable()
    try:
        assert len(read("csv", tmp_path, "sales", path="t.csv")) == 500
        assert not [each for each in gc.get_objects() if type(each) is Excerpt]
    finally:
        gc.enable()
