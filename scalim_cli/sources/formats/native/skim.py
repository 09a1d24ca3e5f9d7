"""Finds the columns of a CSV chunk that can be left unconverted, with one search of its raw text.

A column that no field uses still matters to the guards, if it has a stray quote, a blank or a word of total.
Where the search finds none of these, the guards have nothing to see there. Empty cells are passed over in a
column that is known to have some, as the guards seldom ask which rows those are.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import re2

from scalim_cli.sources.formats.native.texts import literal
from scalim_cli.sources.layout.labels import BLANKS, NULLS, WORDS

_WIDEST = 100  # The search has some states for each column, and takes too long to build for more.
_SEARCH_BYTES = 2**26  # The most that those states may take.
_WORDS_FOR_BLANK = tuple(filter(None, BLANKS))

Spare = Mapping[int, tuple[str, ...]]  # Unconverted columns, each with the blanks that it is known to lack.


class Skim:
    """What a file's chunks have shown of its unused columns. Threads share it, as any view of it is safe."""

    def __init__(self, delimiter: str, quote: str, width: int, used: Collection[int]) -> None:
        self._marks, self.width = (delimiter, quote), width
        self._spare: Spare = {place: BLANKS for place in range(width) if place not in used}
        self._credit = 2  # A search in vain spends one, and any other earns one.
        self.has_paid = False  # Whether the latest chunk had columns to spare.

    def _pays(self) -> bool:
        return self._credit > 0 and 2 * len(self._spare) >= self.width and self.width <= _WIDEST

    def spare_columns(self, data: bytearray) -> Spare:
        """The columns that need no converting. If there are any, the only labels are bare `NULLS`."""
        spare, is_clear = self._spare, False
        if self._pays():
            is_clear = not _search(*self._marks, tuple(spare.items()))(memoryview(data))
            self._credit += 1 if is_clear else -1
        self.has_paid = is_clear
        return spare if is_clear else {}

    def learn(self, columns: Sequence[pa.Array]) -> None:
        """Note the columns that have empty cells in this chunk, and convert those with other blanks."""
        spare, blanks = self._spare, pa.array(BLANKS)
        for place, lacking in spare.items() if self._pays() else ():
            found = set(columns[place].filter(pc.is_in(columns[place], blanks)).unique().to_pylist())
            if found - {""}:
                self.convert(place)
            elif found and "" in lacking:
                self._spare = {
                    at: _WORDS_FOR_BLANK if at == place else own for at, own in self._spare.items()
                }
        self._credit += self._spare is not spare

    def convert(self, place: int) -> None:
        """Convert this column from now on."""
        self._spare = {at: lacking for at, lacking in self._spare.items() if at != place}


@lru_cache(4)
def _search(
    delimiter: str, quote: str, spare: tuple[tuple[int, tuple[str, ...]], ...]
) -> Callable[[memoryview], Any]:
    """A search for a NUL, an odd quote or a label other than `NULLS`, and for a blank in a spare one."""
    comma, quote = literal(delimiter), literal(quote)
    edges = rf"{comma}\r\n"
    cell = f"[^{edges}{quote}]*"
    odd = r"[^\r\n]*\r[^\n]"
    if quote:
        opened = rf"{quote}(?:[^{quote}\r\n]|{quote}{quote})*"
        stray = rf"{cell}[^{edges}{quote}]{quote}|{opened}(?:{quote}[^{edges}{quote}]|[\r\n])"
        cell = f"(?:{cell}|{opened}{quote})"
        odd += f"|(?:{cell}{comma})*(?:{stray})"
    for blanks in {lacking for _, lacking in spare}:
        places, before = [at for at, lacking in spare if lacking == blanks], ""
        for place in reversed(range(max(places))):
            before = f"(?:{cell}{comma}{before}){'?' * (place in places)}"
        blank = "|".join(map(literal, blanks))
        odd += f"|{before}(?:{blank}|{quote}(?:{blank}){quote})[{edges}]"
    label = re.sub(r"(?<!\[)\^", lambda _: f"(?:^|[{edges}])", WORDS).replace("$", f"[{edges}]")
    null, pad = "|".join(map(literal, NULLS)), rf"[^\w{edges}]"
    padded = rf"(?:^|[{edges}])(?:{pad}+(?:{null}){pad}*|(?:{null}){pad}+)[{edges}]"
    if quote and delimiter.isspace():  # Within quotes, it is padding too.
        padded += rf"|{quote}\W*(?:{null})"
    options = re2.Options()
    options.max_mem, options.log_errors = _SEARCH_BYTES, False
    pattern = rf"(?:^|\n)(?:{odd})|\x00|{padded}|(?:{label})"
    return re2.compile(pattern.encode(), options).search  # type: ignore[no-any-return]
