"""Real reports over the Chinook sample database, from YAML alone, against answers computed with SQL."""

import shutil
from decimal import Decimal
from pathlib import Path

import pytest

HERE = Path(__file__).parent
EVERYTHING = ("--var", "since=2021-01-01", "--var", "until=2026-01-01")


@pytest.fixture
def store(project, chinook):
    for path in HERE.glob("*.yaml"):
        shutil.copy(path, project.folder)
    (project / "data").symlink_to(chinook)
    return project


@pytest.mark.parametrize(("batch_size", "chunk"), [(7, ""), (1000, ""), (1000, "50")])
def test_every_reference_answer_is_reproduced_cell_for_cell(store, chinook, batch_size, chunk):
    store.scalim("run", "answers.yaml", "--batch-size", batch_size, env={"SCALIM_NATIVE_CHUNK": chunk})
    names = [path.name for path in (chinook / "expected").iterdir()]
    assert len(names) == 6
    for name in names:
        assert store.csv(f"out/{name}") == store.csv(f"data/expected/{name}"), name


def test_the_monthly_workbook_and_each_reps_copy(store):
    assert sum(len((HERE / name).read_text().splitlines()) for name in ("model.yaml", "monthly.yaml")) < 120
    store.scalim("run", "monthly.yaml", *EVERYTHING)
    sheets = store.sheets("out/sales-2021-01-01.xlsx")
    assert list(sheets) == ["By country", "By month", "Top artists", "Genre by year", "Detail"]
    _, *lines, total = sheets["Detail"]
    assert (len(lines), sum(Decimal(str(line[-1])) for line in lines), total[-1]) == (
        2240,
        Decimal("2328.60"),
        2328.6,
    )
    assert sheets["By country"][-1] == ["Total", 412, 2328.6, pytest.approx(2328.6 / 412), 1]
    for _, rep, _, invoices, count, revenue, _ in store.csv("data/expected/rep_totals.csv")[1:]:
        own = store.sheets(f"out/sales-2021-01-01-{rep}.xlsx")
        assert own["By month"][-1][:3] == ["Total", int(invoices), float(revenue)]
        assert len(own["Detail"]) == int(count) + 2


def test_libreoffice_shows_formatted_figures(store, libreoffice):
    store.scalim("run", "monthly.yaml", *EVERYTHING)
    as_shown = "csv:Text - txt - csv (StarCalc):44,34,76,1,,1033,false,true,true"
    libreoffice([store / "out/sales-2021-01-01.xlsx"], as_shown, store.folder)
    rows = store.csv("sales-2021-01-01.csv")
    assert ["USA", "91", "523.06", "5.75", "22.5%"] in rows
    assert rows[-1] == ["Total", "412", "2,328.60", "5.65", "100.0%"]
