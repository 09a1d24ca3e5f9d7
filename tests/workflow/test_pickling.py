"""Errors and results cross from a worker process to its pool."""

import importlib
import pickle
import pkgutil
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

import scalim_cli
from scalim_cli.errors import ConfigErrors
from scalim_cli.workflow.outcomes import WorkflowError


def test_a_process_pool_gets_each_error_whole_and_goes_on(flow):
    flow.project.write("in.csv", "id,name\n1,x\n")
    flow.project.write("bad.yaml", "name: bad\nmain_sauce: {}\noutputs: 3\n")
    flow.demand("a", loader="^csv", params="{path: in.csv}")
    flow.demand("b", "{book: book}", "fields: {n: {compute: name + 1}}", "^csv", "{path: in.csv}", shown="n")
    workflow = flow.workflow("a", "b")
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        with pytest.raises(ConfigErrors) as here:
            scalim_cli.run(flow.project / "bad.yaml")
        there = pool.submit(scalim_cli.run, flow.project / "bad.yaml").exception()
        assert (type(there), str(there)) == (ConfigErrors, str(here.value))
        assert [(item.code, item.at) for item in there.errors] == [
            (item.code, item.at) for item in here.value.errors
        ]

        failure = pool.submit(scalim_cli.run_workflow, workflow).exception()
        assert (type(failure), failure.message[:7]) == (WorkflowError, "run 'b'")
        assert [outcome.status for outcome in failure.result.outcomes] == ["ok", "failed"]

        result = pool.submit(scalim_cli.run_workflow, flow.workflow("a")).result()
        assert result.outcomes[0].result.total_rows == 1


def error_classes(kind=BaseException):
    for each in kind.__subclasses__():
        if each.__module__.startswith("scalim_cli."):
            yield each
        yield from error_classes(each)


def test_every_error_class_survives_pickling():
    for module in pkgutil.walk_packages(scalim_cli.__path__, "scalim_cli."):
        if module.name != "scalim_cli.__main__":
            importlib.import_module(module.name)
    kinds = set(error_classes())
    assert {ConfigErrors, WorkflowError} < kinds
    for kind in kinds:
        error = kind.__new__(kind)
        error.args, error.detail = ("what went wrong",), 7
        # Its own recipe, as importing Dask teaches pickle another for every exception.
        rebuild, arguments, state = pickle.loads(pickle.dumps(error.__reduce__()))
        copy = rebuild(*arguments)  # If this fails, derive the class from PicklableError.
        copy.__setstate__(state)
        assert (type(copy), copy.args, copy.detail) == (kind, error.args, 7)
