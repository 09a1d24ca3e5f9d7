"""A chunk's arrays are freed when it is done. The collector runs by counts of objects, too late for these."""

import gc

import pyarrow as pa
import pytest

from scalim_cli import api


@pytest.mark.parametrize("suffix", ["xlsx", "csv", "jsonl", "parquet"])
def test_no_chunk_is_left_in_a_cycle(project, monkeypatch, suffix):
    monkeypatch.setenv("SCALIM_NATIVE_CHUNK", "20")
    rows = (f"{n},2025-01-{n % 28 + 1:02},n{n},{n % 5 or ''}\n" for n in range(1, 2001))
    project.write("a.csv", "id,day,name,some\n" + "".join(rows))
    demand = f"""
        main_source: a.csv
        fields: {{third: id / 3, real: float(id) * 1.5, label: "concat(upper(name), day)"}}
        outputs: [{{to: out.{suffix}, fields: [id, day, some, third, real, label]}}]
    """
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        api.run(project.write("d.yaml", demand))
        gc.collect()
        arrays = sum(isinstance(each, pa.Array) for each in gc.garbage)
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert arrays < 50  # Of a hundred chunks.
