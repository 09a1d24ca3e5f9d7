"""Reading a source the way the engine does."""

from contextlib import closing

import pytest

from scalim_cli.columns.switch import native_path
from scalim_cli.errors import RunError
from scalim_cli.sources.base import Request
from scalim_cli.sources.registry import KINDS


def request(folder, columns, /, optional=(), declared=(), **params):
    needed = tuple(columns.split() if isinstance(columns, str) else columns)
    native = native_path("auto")
    return Request("data", params, folder, needed, frozenset(optional), (*needed, *declared), native=native)


def rows_of(batches):
    return [tuple(record.values()) for batch in batches for record in batch.records(list(batch.columns))]


def read(loader, folder, columns, /, **params):
    with closing(KINDS[loader].open(request(folder, columns, **params))) as reader:
        return rows_of(reader.batches(1000))


def refusal(loader, folder, columns, /, **params):
    with pytest.raises(RunError) as caught:
        read(loader, folder, columns, **params)
    return str(caught.value)


def exactly(values):
    """For comparing: `1`, `1.0` and `True` are equal, and so are 1.5 and 1.50, but not their reprs."""
    return list(map(repr, values))


def mentions(message, *words):
    assert [word for word in words if word not in message] == [], message
