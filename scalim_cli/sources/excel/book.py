"""What the workbook readers share: their interface, the decoding of cells, and storage for parsed rows."""

from __future__ import annotations

import pickle
import re
import threading
import weakref
from array import array
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache, partial
from math import isfinite
from operator import lt
from tempfile import SpooledTemporaryFile, gettempdir
from typing import Literal, NamedTuple, Protocol, TypeVar

from scalim_cli.errors import RunError
from scalim_cli.sources.excel.formulas import SumFormula, sums_in
from scalim_cli.sources.layout.cell_kinds import (
    BOOLEAN,
    DATE,
    DATETIME,
    DECIMAL,
    DURATION,
    INTEGER,
    NO_DATE,
    NO_RESULT,
    TEXT,
    TIME,
)
from scalim_cli.values.periods import SHEET_EPOCH

Stored = TypeVar("Stored", bound=Hashable)  # A cell as its file has it.
Cell = tuple[str, str]  # Text and kind.
BLANK: Cell = ("", TEXT)
UNCALCULATED: Cell = ("", NO_RESULT)

_KEPT_DIGITS = 15  # Excel's.
_DAY_MS = 86_400_000
_EPOCH_1904 = datetime(1904, 1, 1)
_LEAP_DAY_1900 = 60  # Excel counts a 29 February that never was.
_MOST_DAYS_ON_A_CLOCK = 1000  # A larger number that is shown as a time is a date and time.
_DECORATION = re.compile(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]|general|g/\w+|e[-+]')


class FormatMeaning(NamedTuple):
    """What a number format tells about a value."""

    shows: Literal["number", "date", "datetime", "time", "duration"] = "number"
    width: int = 0  # The digits that `00000` pads to.
    places: int = 0  # The decimal places that `#,##0.00` shows.


GENERAL = FormatMeaning()
# Formats that a file names by number alone. 27 to 36 and 50 to 58 are East Asian, and 71 to 81 are Thai.
_BUILT_IN: dict[int, FormatMeaning] = {
    **dict.fromkeys((2, 4, 7, 8, 39, 40, 43, 44), FormatMeaning(places=2)),
    **dict.fromkeys(
        (*range(14, 18), *range(27, 37), *range(50, 59), *range(71, 75), 81), FormatMeaning("date")
    ),
    **dict.fromkeys((*range(18, 22), 32, 33, 45, 47, 75, 76, 78, 80), FormatMeaning("time")),
    **dict.fromkeys((22, 77), FormatMeaning("datetime")),
    **dict.fromkeys((46, 79), FormatMeaning("duration")),
}


def style_of(number: int, codes: dict[int, str]) -> FormatMeaning:
    """The style of a format's number, given the codes that the file defines."""
    return _style_of_code(codes[number]) if number in codes else _BUILT_IN.get(number, GENERAL)


@lru_cache(1024)
def _style_of_code(code: str) -> FormatMeaning:
    if re.fullmatch("0+", code):
        return FormatMeaning(width=len(code))
    bare = _DECORATION.sub("", code.lower()).partition(";")[0]
    if re.search(r"\[[hms]+\]", bare):
        return FormatMeaning("duration")
    has_clock = bool(re.search("[hs]", bare))
    if re.search("[dy]|mmm", bare) or ("m" in bare and not has_clock):
        return FormatMeaning("datetime" if "h" in bare else "date")
    if has_clock:
        return FormatMeaning("time")
    places = re.search(r"[#0]\.(0+)(?![0#]*[%E])", code.partition(";")[0])
    return FormatMeaning(places=len(places[1]) if places else 0)


@lru_cache(256)
def number_reader(style: FormatMeaning, from_1904: bool = False) -> Callable[[str], Cell]:
    """Reads numbers of this style, as a file spells them. Anything else raises ValueError."""
    read_float, places = float_reader(style, from_1904), style.places
    if style.shows != "number":
        return lambda raw: read_float(float(raw))
    # Most fractions are stored just as they are to be read.
    fraction = rf"[0-9]{{{places}}}(?:[0-9]*[1-9])?" if places else "[0-9]*[1-9]"
    is_ready = re.compile(rf"-?[1-9][0-9]*+\.{fraction}").fullmatch

    def read(raw: str) -> Cell:
        if len(raw) <= _KEPT_DIGITS + 1 and is_ready(raw):
            return raw, DECIMAL
        if len(raw) > _KEPT_DIGITS and raw.strip().lstrip("-").isdigit() and isfinite(float(raw)):
            return _number_cell(style, str(int(raw)))  # It keeps every digit, as it may be an id.
        return read_float(float(raw))

    return read


@lru_cache(256)
def float_reader(style: FormatMeaning, from_1904: bool) -> Callable[[float], Cell]:
    """Reads numbers of this style, as a binary file stores them."""
    if style.shows != "number":
        return partial(_serial, style.shows, from_1904)

    def read(number: float) -> Cell:
        if type(number) is int and style == GENERAL:
            return str(number), INTEGER
        text = f"{number:.15g}"
        return _number_cell(style, _in_full(number) if "e" in text or "n" in text or text == "-0" else text)

    return read


def _number_cell(style: FormatMeaning, text: str) -> Cell:
    """A format may add zeros, in front or behind, but never rounds."""
    _, width, places = style
    if (point := text.find(".")) >= 0:
        return text.ljust(point + 1 + places, "0"), DECIMAL
    if places:
        return f"{text}.{'0' * places}", DECIMAL
    return (text.zfill(width), TEXT) if len(text) < width and text[0] != "-" else (text, INTEGER)


def _in_full(number: float) -> str:
    """A number without its exponent. A whole one keeps every digit, as it may be an id."""
    if not isfinite(number):
        raise ValueError(f"{str(number)!r} is no number")
    return str(int(Decimal(repr(number)))) if number % 1 == 0 else f"{Decimal(f'{number:.15g}'):f}"


@lru_cache(4096)
def _serial(shows: str, from_1904: bool, number: float) -> Cell:
    """A count of days, to the millisecond."""
    try:
        days = int(number // 1)
        span = timedelta(days, milliseconds=round((number - days) * _DAY_MS))
        if shows != "duration" and span.days == 0 and (shows == "time" or not from_1904):
            return str((SHEET_EPOCH + span).time()), TIME
        if shows == "duration" or (shows == "time" and days < _MOST_DAYS_ON_A_CLOCK):
            return duration_cell(span)
        if from_1904:
            return moment_cell(_EPOCH_1904 + span, shows)
        if span.days != _LEAP_DAY_1900:
            return moment_cell(SHEET_EPOCH + span + timedelta(0 < span.days < _LEAP_DAY_1900), shows)
    except (OverflowError, ValueError):
        pass
    return f"{number:.15g}", NO_DATE


def moment_cell(moment: datetime, shows: str) -> Cell:
    if shows not in ("datetime", "time") and moment.time() == time():
        return str(moment.date()), DATE
    return str(moment), DATETIME


def duration_cell(span: timedelta) -> Cell:
    minutes, seconds = divmod(abs(span) // timedelta(seconds=1), 60)
    fraction = f".{abs(span).microseconds:06}" if span.microseconds else ""
    return f"{'-' * (span.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}{fraction}", DURATION


def iso_cell(raw: str, style: FormatMeaning) -> Cell:
    """A date, time or duration in ISO 8601, as Strict Open XML and OpenDocument store them."""
    clock = "duration" if style.shows == "duration" else "time"
    period = re.fullmatch(r"(-?)P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?", raw)
    if period:
        days, hours, minutes, seconds = (float(part or 0) for part in period.groups()[1:])
        length = days + hours / 24 + minutes / 1440 + seconds / 86_400
        return _serial(clock, False, -length if period[1] else length)
    clock_only = raw.lstrip("T")[2:3] == ":"
    moment = datetime.fromisoformat(f"1899-12-30T{raw.lstrip('T')}" if clock_only else raw)
    moment = moment.replace(tzinfo=None) if not moment.utcoffset() else moment
    if moment.tzinfo is None and (clock_only or style.shows in ("time", "duration")):
        return _serial(clock, False, (moment - SHEET_EPOCH) / timedelta(1))
    rounded = moment + timedelta(microseconds=500)
    return moment_cell(rounded.replace(microsecond=rounded.microsecond // 1000 * 1000), style.shows)


def boolean_cell(value: bool) -> Cell:
    return "TRUE" if value else "FALSE", BOOLEAN


MOST_ROWS, MOST_COLUMNS = 1_048_576, 16_384
LONGEST_TEXT = 2**20
BATCH_CELLS = 10_000
_BATCH_CHARACTERS = 2**22


class OverLimit(Exception):
    """A workbook is larger than can be read. The message says which limit it passes."""


class Merge(NamedTuple):
    """A range of merged cells. Lines count from 1 and columns from 0."""

    first_line: int
    last_line: int
    first_column: int
    last_column: int


@dataclass(slots=True)
class SheetRows:
    """Some rows of a sheet, by column. A column with no filled cell in them may be left out."""

    lines: list[int] = field(default_factory=list)
    columns: dict[int, tuple[list[str], str]] = field(default_factory=dict)  # Texts, and their kinds.
    merges: list[Merge] = field(default_factory=list)  # Anywhere in the sheet.
    sums: list[SumFormula] = field(default_factory=list)
    # By column, the lines of formulas whose 0 is a placeholder unless some batch `is_calculated`.
    zeros: dict[int, list[int]] = field(default_factory=dict)
    is_calculated: bool = False

    def note_formula(self, line: int, column: int, formula: str) -> None:
        self.sums += sums_in(formula, line, column, column_letters(column))


class BookReader(Protocol):
    """An open workbook. Its methods raise OverLimit, or anything else for a damaged file."""

    sheets: dict[str, bool]  # In order, each with whether it is visible.

    def batches(self, sheet: str) -> Iterator[SheetRows]: ...


class Batcher:
    """Collects cells that arrive row after row, singly or a row at once, into `SheetRows` batches."""

    def __init__(self) -> None:
        self.batch = SheetRows()
        self._line = 0
        self._rows: list[dict[int, Cell]] = []
        self._columns: dict[int, Cell] = {}  # Those that the rows fill.
        self._characters = 0
        self._ready: list[SheetRows] = []

    def add(self, line: int, column: int, cell: Cell) -> None:
        self.add_row(line, {column: cell})

    def add_row(self, line: int, row: dict[int, Cell]) -> None:
        """Add cells by column. The dict is kept."""
        if BLANK in row.values():
            row = {column: cell for column, cell in row.items() if cell != BLANK}
        if not row:
            return
        if line != self._line:
            self._start_row(line)
            self._rows.append(row)
        else:
            self._rows[-1] |= row
        width = len(self._columns)
        self._columns |= row
        if len(self._columns) > width and max(row) >= MOST_COLUMNS:
            raise OverLimit(f"row {line} has a cell past the limit of {MOST_COLUMNS:,} columns")
        for text, _ in row.values():
            self._characters += len(text)

    def _start_row(self, line: int) -> None:
        if line > MOST_ROWS:
            raise OverLimit(f"row {line:,} is past the limit of {MOST_ROWS:,} rows")
        if line < self._line:
            raise ValueError(f"row {line} is stored after row {self._line}")
        if len(self._rows) * len(self._columns) > BATCH_CELLS or self._characters > _BATCH_CHARACTERS:
            self.cut()
        self._line = line
        self.batch.lines.append(line)

    def start_run(self, lines: list[int]) -> bool:
        """Start a batch of these rows, for the caller to fill and cut. False if `add_row` may refuse one."""
        if lines[-1] > MOST_ROWS or not all(map(lt, [self._line, *lines], lines)):
            return False
        self.cut()
        self.batch.lines, self._line = lines, lines[-1]
        return True

    def cut(self) -> None:
        """End the batch. The last row must be whole."""
        batch, self.batch = self.batch, SheetRows()
        for column in self._columns:
            batch.columns[column] = texts_and_kinds([row.get(column, BLANK) for row in self._rows])
        self._rows, self._columns, self._characters = [], {}, 0
        self._ready.append(batch)

    def finish(self) -> list[SheetRows]:
        self.cut()
        return self.take()

    def take(self) -> list[SheetRows]:
        """The batches that have ended since the last call."""
        ready, self._ready = self._ready, []
        return ready


def texts_and_kinds(read: list[Cell]) -> tuple[list[str], str]:
    return [cell[0] for cell in read], "".join([cell[1] for cell in read])


def read_column(stored: Sequence[Stored], read: Callable[[Stored], Cell]) -> tuple[list[str], str] | None:
    """A column's texts and their kinds, unless it is blank. Each distinct cell is read once."""
    known = {each: read(each) for each in set(stored)}
    return (
        texts_and_kinds(list(map(known.__getitem__, stored)))
        if any(map(BLANK.__ne__, known.values()))
        else None
    )


def blank_column(rows: int) -> tuple[list[str], str]:
    return [""] * rows, TEXT * rows


def text_too_long() -> OverLimit:
    return OverLimit(f"a cell is longer than the limit of {LONGEST_TEXT:,} characters")


@lru_cache(MOST_COLUMNS)
def column_letters(column: int) -> str:
    return (column_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


def column_index(letters: str) -> int:
    if not re.fullmatch("[A-Za-z]{1,9}", letters):
        raise ValueError(f"{letters[:20]!r} names no column")
    index = 0
    for letter in letters.upper():
        index = index * 26 + ord(letter) - ord("A") + 1
    return index - 1


_IN_MEMORY = 2**20


class ByteStore:
    """A temporary store of byte strings, numbered from 0.

    All the sheets of a source share one, and so one file descriptor.
    """

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY, prefix="scalim-")  # noqa: SIM115
        self._bounds = array("Q", [0])
        self._lock = threading.Lock()
        weakref.finalize(self, _discard, self._file)

    def extend(self, pieces: list[bytes]) -> int:
        """Returns the number of the first piece."""
        with self._lock:
            try:
                self._file.seek(self._bounds[-1])
                self._file.write(b"".join(pieces))
                self._file.flush()
            except OSError as error:
                raise RunError(
                    f"cannot keep a workbook's cells in {gettempdir()}: {error.strerror}",
                    hint="make room there, or set TMPDIR to another folder",
                    code="unreadable_file",
                ) from None
            for piece in pieces:
                self._bounds.append(self._bounds[-1] + len(piece))
            return len(self._bounds) - 1 - len(pieces)

    def __getitem__(self, number: int) -> bytes:
        start, stop = self._bounds[number], self._bounds[number + 1]
        with self._lock:
            self._file.seek(start)
            return self._file.read(stop - start)


class StoredRows:
    """One sheet's parsed batches, kept in a `ByteStore`. Pickling it includes the batches."""

    def __init__(self, store: ByteStore) -> None:
        self._store = store
        self._numbers: list[int] = []

    def append(self, batch: SheetRows) -> None:
        columns = {at: (_packed(texts), kinds) for at, (texts, kinds) in batch.columns.items()}
        self._numbers.append(self._store.extend([pickle.dumps((replace(batch, columns={}), columns))]))

    def __iter__(self) -> Iterator[SheetRows]:
        for number in self._numbers:
            batch, columns = pickle.loads(self._store[number])
            for at, (texts, kinds) in columns.items():
                batch.columns[at] = texts.split("\0") if isinstance(texts, str) else texts, kinds
            yield batch

    def __getstate__(self) -> tuple[list[bytes]]:
        return ([self._store[number] for number in self._numbers],)

    def __setstate__(self, state: tuple[list[bytes]]) -> None:
        self._store = ByteStore()
        self._numbers = [self._store.extend([piece]) for piece in state[0]]


def _packed(texts: list[str]) -> str | list[str]:
    """The texts as one, which is pickled several times as fast, unless one holds the mark between them."""
    joined = "\0".join(texts)
    return joined if joined.count("\0") == len(texts) - 1 else texts


def _discard(file: SpooledTemporaryFile[bytes]) -> None:
    with suppress(OSError):  # Closing writes again what a full disk has refused.
        file.close()
