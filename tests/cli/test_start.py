"""A command starts fast: what it leaves unloaded, and that the short cuts change nothing."""

import copy
import pickle
from dataclasses import FrozenInstanceError, replace

import pytest
import typer
from typer.core import TyperCommand

from scalim_cli.cli.program import program
from scalim_cli.columns.spool import Spool
from scalim_cli.errors import Location
from scalim_cli.ir.formulas import Expression
from scalim_cli.planner.nodes import Limit


@pytest.mark.parametrize(
    "line",
    [
        "run a.yaml",
        "run --quiet --allow-module x a.yaml --allow-module=y --var a=1 --var b= --policy ./a.yaml --json",
        "run a.yaml -q --events new.jsonl",
        "run a.yaml --batch-size 7 --parallel-mode adaptive",
        "run --cluster local:2 -- a.yaml",
        "workflow a.yaml --only r --path-alias a=b --send",
        "stream a.yaml --checkpoint . --follow",
        "validate a.yaml . --allowed-yaml-root . --allowed-yaml-root .. -v",
        "validate a.yaml --type demand",
        "plan-dump a.yaml --field x",
        "init a.yaml -o b.yaml --sheet 1",
        "test . --allow-module x",
        "send a.yaml --resend",
        "run",
        "validate",
        "run a.yaml b.yaml",
        "run a.yaml --batch-size 0",
        "run a.yaml --policy",
        "run a.yaml --quite",
        "validate a.yaml --type nothing",
    ],
)
def test_a_line_is_read_as_typer_reads_it(line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.yaml").touch()
    name, *words = line.split()
    command = typer.main.get_command(program()).commands[name]

    def read():
        try:
            return command.make_context(name, list(words)).params
        except Exception as error:
            return error.format_message()

    ours = read()
    command.__class__ = TyperCommand
    assert ours == read()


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
