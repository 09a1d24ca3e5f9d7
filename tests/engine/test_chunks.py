"""Rows travel in physical chunks only where nothing could tell them from batches of `batch_size`."""

import threading

import pytest

from scalim_cli import api
from scalim_cli.events import EventType, Recorder

DEMAND = """
name: chunks
main_source: {source_id: main, loader: ^csv, params: {path: a.csv}, fields: {n: {}}}
fields: {m: %s}
resources: {files: {out: {csv_file: {path: ./out}}}}
outputs: [{name: rows, to: {file: out}, fields: [n, m]}]
"""


class Tally(Recorder):
    sees_batches = False


@pytest.fixture
def batch_sizes(tmp_path, native):
    native(50)
    (tmp_path / "a.csv").write_text("n\n" + "".join(f"{n}\n" for n in range(100, 200)))

    def run(*components, field="{compute: n + 1}", **options):
        (tmp_path / "demand.yaml").write_text(DEMAND % field)
        before = set(threading.enumerate())
        tally = Tally({EventType.BATCH_END, EventType.PIPELINE_END})
        api.run(tmp_path / "demand.yaml", batch_size=8, components=[tally, *components], **options)
        *batches, end = (event.payload for event in tally.events)
        assert end.total_batches == 13
        assert not [thread for thread in {*threading.enumerate()} - before if "scalim-read" in thread.name]
        return [batch.row_count for batch in batches]

    return run


def test_a_listener_that_only_adds_up_gets_whole_chunks(batch_sizes):
    assert batch_sizes() == [50, 50]


def test_any_other_listener_gets_batches(batch_sizes):
    assert batch_sizes(Recorder({EventType.BATCH_START})) == [8] * 12 + [4]


def test_a_function_sees_the_numbers_of_batches(batch_sizes, tmp_path):
    sizes = batch_sizes(
        field='{call_by: "^same(n, $ctx.batch_num)"}', builtins={"same": lambda _, number: number}
    )
    assert sizes == [8] * 12 + [4]
    assert next((tmp_path / "out").iterdir()).read_text().split()[8:10] == ["107,1", "108,2"]
