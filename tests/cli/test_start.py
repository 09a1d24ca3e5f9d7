"""Small parts that every command relies on: frozen records, spools and shared flags."""

import copy
import pickle
from dataclasses import FrozenInstanceError, replace

import pytest
import typer

from scalim_cli.cli.program import program
from scalim_cli.columns.spool import Spool
from scalim_cli.errors import Location
from scalim_cli.ir.formulas import Expression
from scalim_cli.planner.nodes import Limit


def test_a_record_behaves_as_a_frozen_dataclass():
    record = Expression("a + 1", ("a",), at=Location("one.yaml"))
    same = replace(record, at=Location("other.yaml"))
    assert {record, same, copy.copy(record), pickle.loads(pickle.dumps(record))} == {record}
    assert record not in (replace(record, text="a + 2"), Limit(1), "a + 1")
    assert repr(record) == "Expression(text='a + 1', needs=('a',), variables=(), where=None)"
    with pytest.raises(FrozenInstanceError):
        record.text = "b"
    with pytest.raises(FrozenInstanceError):
        del record.where


@pytest.mark.parametrize(("items", "files"), [([1], 0), ([1, 2, 3], 1), (["x" * 5000, 2], 1)])
def test_a_spool_makes_no_file_for_one_tiny_item(items, files, tmp_path):
    spool = Spool(tmp_path)
    for item in items:
        spool.append(item)
    assert (list(spool), len(spool), len(list(tmp_path.iterdir()))) == (items, len(items), files)
    spool.discard()
    assert not [*spool, *tmp_path.iterdir()]


def test_every_command_takes_the_flag_that_a_hint_may_name():
    commands = [typer.main.get_command(program())]
    for command in commands:
        commands += getattr(command, "commands", {}).values()
        assert hasattr(command, "commands") or any("--debug" in param.opts for param in command.params)


def test_a_small_run_loads_neither_arrow_nor_the_other_commands(project):
    project.write("in.csv", "a\n1\n")
    demand = "main_source: {path: in.csv, prepare: [{where: a > 0}]}\noutputs: [{to: o.xlsx, fields: [a]}]"
    said = project.scalim("run", project.write("d.yaml", demand), env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.split("|")[-1].strip() for line in said.splitlines()}
    assert "xlsxwriter" in imported
    assert not imported & {"pyarrow", "scalim_cli.cli.commands.query"}
