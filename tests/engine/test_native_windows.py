"""Windows in Arrow give what their lists do."""

from decimal import Decimal
from random import Random

import pytest

import scalim_cli
from scalim_cli.columns.batch import Batch, resized
from scalim_cli.columns.column import Column
from scalim_cli.windows.moving import MovingAverage, MovingSum
from tests.conftest import in_arrow, seeds


def test_the_lag_of_times_with_a_zone(project):
    times = [f"2025-03-14T{at:02}:30:00{['+00:00', '-05:30'][at % 2]}" if at != 5 else "" for at in range(22)]
    project.write("in.csv", "n,at\n" + "".join(f"{n},{at}\n" for n, at in enumerate(times)))
    output = "{to: out.csv, windows: {before: {lag: at}}, fields: [n, before]}"
    project.write("d.yaml", f"{{main_source: in.csv, outputs: [{output}]}}")
    with in_arrow(8):
        scalim_cli.run(project / "d.yaml")
    lines = (project / "out.csv").read_text().splitlines()[1:]
    assert [line.split(",")[1].replace(" ", "T") for line in lines] == ["", *times[:-1]]


@pytest.mark.parametrize("order", ["", ", order_by: [-n]"])
def test_windows_over_more_partitions_than_a_chunk_has_rows(project, order):
    random = Random(0)
    rows = "".join(f"{n},k{random.randrange(25)},{random.randrange(900) / 100:.2f}\n" for n in range(333))
    project.write("in.csv", "n,k,x\n" + rows)
    kinds = {"s": "running_sum: {field: x,", "l": "lag: {field: x,", "r": "row_number: {"}
    windows = ", ".join(f"{name}: {{{kind} partition_by: [k]{order}}}}}" for name, kind in kinds.items())
    output = f"{{to: out.csv, windows: {{{windows}}}, fields: [n, s, l, r]}}"
    project.write("d.yaml", f"{{main_source: in.csv, outputs: [{output}]}}")
    scalim_cli.run(project / "d.yaml", engine="python")
    expected = (project / "out.csv").read_text()
    with in_arrow(10):
        scalim_cli.run(project / "d.yaml")
    assert (project / "out.csv").read_text() == expected
    assert expected.count("\n") == 334


@seeds(40)
def test_moving_sums_of_numbers_that_differ_in_their_places(seed):
    random = Random(seed)
    amounts = random.choices(list(map(Decimal, ["0", "7", "1.5", "-2.25"])), [20, 20, 2, 1], k=90)
    partitions = random.choices("ab", k=90)

    def results(kind, convert):
        window, batches = kind("n", 3), resized([Batch(range(90), columns={"n": Column(amounts)})], 30)
        found = (window.column(convert(b), [partitions[at] for at in b.row_ids]) for b in batches)
        return [str(value) for column in found for value in column.to_list()]

    for kind in (MovingSum, MovingAverage):
        assert results(kind, Batch.to_arrow) == results(kind, lambda batch: batch)
