"""Reads JSONL files in Python, into list columns.

It defines the values that the Arrow reader must match, and reports every error for both.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence, Set
from contextlib import closing, suppress
from copy import copy
from dataclasses import replace
from datetime import date
from decimal import Decimal
from functools import lru_cache, partial
from itertools import chain, repeat
from typing import Any

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.info import ColumnInfo, Oddity
from scalim_cli.columns.lazy_records import LazyRecords
from scalim_cli.errors import Location, RunError, shown
from scalim_cli.guards.missing_columns import REMEMBERED_NAMES, NameWatch
from scalim_cli.ir.plan_node import EVERY
from scalim_cli.sources import names, params
from scalim_cli.sources.base import Reader, Request, Use, batch_of
from scalim_cli.sources.declared import DeclaredTypes
from scalim_cli.sources.files import DataFile, data_files, file_label
from scalim_cli.sources.inference.dates import Dates
from scalim_cli.sources.layout.grid import DATE_LIKE
from scalim_cli.values.casts import date_advice, sized
from scalim_cli.values.names import bare, matching

_BLOCK_CHARACTERS = 2**16
_ORIGINS = ("$file", "$row")
_ISO_START = re.compile("[0-9]{4}-[0-9]{2}-[0-9]{2}")

Record = dict[str, Any]
JsonBlock = tuple[DataFile, list[int], list[Record]]  # Some records of a file, and the line of each.


class JsonlReader(Reader):
    """The reader of a source's JSONL files."""

    def __init__(self, request: Request, files: list[DataFile] | None = None) -> None:
        self.files = files or data_files(request)
        self._request = request
        self._encoding = params.ENCODING(request)
        self._types = DeclaredTypes(request)
        options = params.table_options(request)
        self._nulls, self._dated = (
            options.nulls - {""},
            partial(_dated, options.date_format, options.century_start),
        )
        self._checks_names = True
        self._required = [name for name in request.needed if name not in (*request.optional, *_ORIGINS)]
        self._keys_met: dict[str, None] = {}
        self.columns = self._types.column_infos(self.files[0].at())
        with suppress(RunError):  # Reading the rows will report it.
            self.columns |= self._dates_as_text()

    def _dates_as_text(self) -> dict[str, ColumnInfo]:
        """The columns that hold text such as 14/01/2025, which would compare and sort letter by letter.

        A column is judged by its first values, however far down they stand, if it is calculated with.
        """
        found, uses = {}, self._request.uses
        waiting = [name for name in self._request.needed if name not in self._types.of]
        with closing(self._blocks_with(waiting)) as blocks:
            while waiting and (block := next(blocks, None)):
                lists, (file, lines, _) = self._lists(*block), block
                for name in list(waiting):
                    filled = [
                        pair for pair in zip(lines, lists[name], strict=True) if pair[1] not in (None, "")
                    ]
                    if filled or uses.get(bare(name), uses.get(EVERY, Use.SHOWN)) < Use.CALCULATED:
                        waiting.remove(name)
                    if all(type(value) is str and DATE_LIKE.fullmatch(value) for _, value in filled):
                        odd = (
                            Oddity(file.at(at), text, "dates", _date_hint(text))
                            for at, text in filled
                            if not _ISO_START.match(text)
                        )
                        if oddity := next(odd, None):
                            found[name] = replace(self.columns[name], oddity=oddity)
        return found

    def _blocks_with(self, names: Collection[str]) -> Generator[JsonBlock, None, None]:
        """The first block, and at least those others in which one of these columns has a value."""
        return self.blocks()

    def headers(self) -> list[list[str]]:
        """The keys of each record that brings a new one."""
        seen: set[str] = set()
        headers = []
        for record in chain.from_iterable(records for _, _, records in self._blocks_with_new_keys(seen)):
            if not seen.issuperset(record):
                seen.update(record)
                headers.append(list(record))
        return headers

    def _blocks_with_new_keys(self, seen: Set[str]) -> Iterator[JsonBlock]:
        """At least the blocks that have a key that is not yet `seen`."""
        return self.blocks()

    def tables_by_place(self) -> list[tuple[Location, Sequence[str]]]:
        return [(file.at(), self._keys_of(file)) for file in self.files] if len(self.files) > 1 else []

    def _keys_of(self, file: DataFile) -> list[str]:
        """A file's keys, or as many as show that it has every needed column."""
        keys: dict[str, None] = {}
        needed = {bare(name) for name in self._request.needed if name not in _ORIGINS}
        for first, text in self._texts(file):
            keys |= dict.fromkeys(chain.from_iterable(parse_lines(text.split("\n"), file, first)[1]))
            if needed <= set(map(bare, keys)):
                break
        return list(keys)

    def read(self) -> Iterator[Batch]:
        return map(self._batch, self._checked_blocks())

    def _batch(self, block: JsonBlock) -> Batch:
        return batch_of(len(block[2]), self._lists(*block))

    def _lists(self, file: DataFile, lines: Sequence[int], records: Sequence[Record]) -> dict[str, list[Any]]:
        spellings = self._spellings(dict.fromkeys(chain.from_iterable(records)))
        columns: dict[str, list[Any]] = {}
        for name in self._request.needed:
            if name in _ORIGINS:
                columns[name] = (
                    [file_label(self._request, file)] * len(lines) if name == "$file" else [*lines]
                )
                continue
            keys = spellings.get(bare(name), [name])
            if len(keys) == 1:
                values = list(map(dict.get, records, repeat(keys[0])))
            else:
                values = [_pick(name, keys, r, file.at(line)) for line, r in zip(lines, records, strict=True)]
            columns[name] = self._settled(name, values, lambda i: (file.at(lines[i]), ""))
        return columns

    @staticmethod
    def _spellings(keys: Iterable[str]) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for key in keys:
            spellings.setdefault(bare(key), []).append(key)
        return spellings

    def _settled(
        self, name: str, values: list[Any], place: Callable[[int], tuple[Location, str]]
    ) -> list[Any]:
        """A column's values under `null_values` and `types`."""
        if self._nulls:
            values = _without(self._nulls, values)
        dates = self._dated if self._types.of.get(name) in ("date", "datetime") else None
        try:
            return self._types.cast(name, values, place, dates)
        except RunError as error:
            if error.code == "bad_cell":
                error.hint = f"if it stands for no value, add it to `null_values`; else {error.hint}"
            raise

    def record_lists(self) -> Generator[list[Record], None, None]:
        yield from (self.whole_records(*block) for block in self.blocks())
        self.check_types_were_met()

    def lazy_records(self) -> Generator[LazyRecords, None, None]:
        """The same records, with the needed names as columns."""
        return (LazyRecords.of(records, self._request.needed) for records in self.record_lists())

    def check_types_were_met(self) -> None:
        """After `whole_records`, whose request needs every column in `types` whether it exists or not."""
        if 0 < len(self._keys_met) < REMEMBERED_NAMES:
            DeclaredTypes(replace(self._request, needed=())).check_names(self._keys_met)

    def whole_records(self, file: DataFile, lines: Sequence[int], records: list[Record]) -> list[Record]:
        """The records with all their keys, `types` applied, and needed names beside other spellings."""
        keys = set(chain.from_iterable(records))
        self._meet(keys)
        respelt = {bare(key) for key in keys.difference(self._request.needed)}
        if self._nulls:
            for record in records:
                record.update(zip(record, _without(self._nulls, record.values()), strict=True))
        if changed := [n for n in self._request.needed if n in self._types.of or bare(n) in respelt]:
            columns = self._lists(file, lines, records)
            for name in changed:
                spellings = {key for key in keys if bare(key) == bare(name)}
                for record, value in zip(records, columns[name], strict=True):
                    if not spellings.isdisjoint(record):
                        record[name] = value
        return records

    def _meet(self, keys: Iterable[str]) -> None:
        if len(self._keys_met) < REMEMBERED_NAMES:
            self._keys_met |= dict.fromkeys(sorted(keys))

    def parts(self) -> Sequence[Reader]:
        if len(self.files) < 2:
            return ()
        # One file may lack a column that another has, so the names are checked here, for all parts.
        for _ in self._checked_blocks(until_all_found=True):
            pass
        parts = [copy(self) for _ in self.files]
        for part, file in zip(parts, self.files, strict=True):
            part.files, part._checks_names, part._request = [file], False, self._request.detached()
            part.row_count = sum(
                1 for _, text in self._texts(file) for line in text.split("\n") if line.strip(_BLANK)
            )
        return parts

    def blocks(self) -> Generator[JsonBlock, None, None]:
        for file in self.files:
            for first, text in self._texts(file):
                yield file, *parse_lines(text.split("\n"), file, first)

    def _texts(self, file: DataFile) -> Generator[tuple[int, str], None, None]:
        """Blocks of whole lines, each with the number of its first."""
        first = 1
        with file.open_text(self._encoding, newline=None) as stream:
            while text := stream.read(_BLOCK_CHARACTERS):
                text = (text + file.whole_line(stream)).removesuffix("\n")
                yield first, text
                first += text.count("\n") + 1

    def _checked_blocks(self, until_all_found: bool = False) -> Iterator[JsonBlock]:
        """The blocks, and then a failure if there were rows and none had some needed column."""
        watch = self._watch()
        for block in map(partial(self._watched, watch), self.blocks()):
            if until_all_found and not watch.unseen:
                return
            yield block
        self._check_names(watch)

    def _watch(self) -> NameWatch:
        return NameWatch(map(bare, (*self._required, *self._types.given) if self._checks_names else ()))

    @staticmethod
    def _watched(watch: NameWatch, block: JsonBlock) -> JsonBlock:
        if watch.unseen and block[2]:
            watch.see_names(dict.fromkeys(chain.from_iterable(block[2])), bare)
        return block

    def _check_names(self, watch: NameWatch) -> None:
        if watch.missing:
            if lacking := [name for name in self._required if bare(name) in watch.missing]:
                raise names.missing_columns(self._request, lacking, watch.found, self.files[0].at())
            self._types.check_names(watch.found)


def parse_lines(texts: Sequence[str], file: DataFile, first: int) -> tuple[list[int], list[Record]]:
    """The records on these lines, the first of which is number `first`, and the line of each."""
    lines, records = [], []
    for line, raw in enumerate(texts, first):
        if text := raw.strip(_BLANK):
            try:
                record = DECODER.decode(text)
            except (ValueError, ArithmeticError, RecursionError) as error:
                raise _bad_line(text, error, file.at(line)) from None
            if type(record) is not dict:
                raise _bad_line(text, ValueError(f"it holds {shown(text)}"), file.at(line))
            lines.append(line)
            records.append(record)
    return lines, records


def _object(pairs: list[tuple[str, Any]]) -> Record:
    record = dict(pairs)
    if len(record) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {shown(key)} occurs twice")
    return record


_BLANK = " \t\r\ufeff"
DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_float=lambda text: sized(Decimal(text)), parse_constant=Decimal
)


def _date_hint(text: str) -> str | None:
    advice = date_advice(text, as_param=True)
    return advice and f"give the column the type date under `types`, and {advice}"


def _without(nulls: frozenset[str], values: Iterable[Any]) -> list[Any]:
    return [None if type(value) in (str, int) and str(value) in nulls else value for value in values]


def _dated(date_format: str | None, century_start: int | None, value: Any) -> Any:
    """The date that a value spells as a CSV cell would, if it has one reading; otherwise the value."""
    if type(value) is int and date_format:
        return _spelt_date(date_format, century_start, str(value)) or value
    if type(value) is str and (date_format or not _ISO_START.match(value)):
        return _spelt_date(date_format, century_start, value.strip()) or value
    return value


@lru_cache(maxsize=4096)
def _spelt_date(date_format: str | None, century_start: int | None, text: str) -> date | None:
    dates = Dates(date_format, None, century_start)
    return dates.values([text])[0] if text and dates.accepts([text]) and not dates.doubt else None


def _pick(name: str, keys: Sequence[str], record: Record, at: Location) -> Any:
    present = [name] if name in record else matching(name, filter(record.__contains__, keys))
    if len(present) > 1:
        raise RunError(
            f"column {name!r} occurs more than once: {present[0]!r} and {present[1]!r}",
            at=at,
            hint="write one's exact name in `extract`",
            code="repeated_column",
        )
    return record[present[0]] if present else None


def _bad_line(text: str, error: Exception, at: Location) -> RunError:
    hint = "JSONL has one whole object on each line, with no commas or brackets between the lines"
    if text == "[" or (text.startswith("[") and text.rstrip("],").endswith("}")):
        hint = "this looks like one JSON array; `jq -c '.[]' FILE` writes its items as JSONL"
    elif "\0" in text:
        hint = "if the file is UTF-16, say `encoding: utf-16` in params"
    if isinstance(error, json.JSONDecodeError):
        cause = f"{error.msg.removesuffix(' at').lower()} at character {error.pos + 1}"
    elif isinstance(error, RecursionError):
        cause = "it is nested too deeply"
    elif isinstance(error, ArithmeticError) or "digits" in str(error):
        cause = "a number has too many digits"
    else:
        cause = str(error)
    return RunError(f"this line is not one valid JSON object: {cause}", at=at, hint=hint, code="bad_json")
