"""The `^jsonl` source, which reads files that have one JSON object on each line."""

from __future__ import annotations

from itertools import chain

from scalim_cli.ir.plan_node import ORIGINS
from scalim_cli.sources.base import Request
from scalim_cli.sources.files import DataFile, data_files
from scalim_cli.sources.formats.jsonl_file import JsonlReader
from scalim_cli.sources.params import TYPES
from scalim_cli.sources.sharing import Unshared, check_types


def open_source(request: Request) -> JsonlReader:
    files = data_files(request)
    if request.sharers:
        _check_sharers(request, files)
    if request.native and sum(file.text_size for file in files) >= request.native.from_bytes:
        from scalim_cli.sources.formats.native.jsonl import NativeJsonlReader

        return NativeJsonlReader(request, files)
    return JsonlReader(request, files)


def _check_sharers(request: Request, files: list[DataFile]) -> None:
    check_types(request)
    columns = JsonlReader(request, files).columns
    for other in request.sharers:
        if other.optional.difference(ORIGINS) or not {*TYPES(other)} <= {*other.needed, *other.declared}:
            raise Unshared("a run has to look for keys that may be absent")
        if any(info != columns[name] for name, info in JsonlReader(other, files).columns.items()):
            raise Unshared("its runs may read a column as different types")


def column_names(request: Request) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(open_source(request).headers())))
