"""Finds the columns of a CSV chunk that can be left unconverted, with one search of its raw text.

A column that no field uses still matters to the guards, if it has a stray quote, a blank or a word of total.
Where the search finds none of these, the guards have nothing to see there.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import re2

from scalim_cli.sources.formats.native.texts import literal
from scalim_cli.sources.layout.labels import BLANKS, NULLS, WORDS

_WIDEST = 100  # The search has some states for each column, and takes too long to build for more.
_SEARCH_BYTES = 2**26  # The most that those states may take.


class Skim:
    """What a file's chunks have shown of its unused columns. Threads share it, as any view of it is safe."""

    def __init__(self, delimiter: str, quote: str, width: int, used: Collection[int]) -> None:
        self._marks, self.width = (delimiter, quote), width
        self._spare = frozenset(range(width)).difference(used)
        self._credit = 2  # A search in vain spends one, and any other earns one.
        self.has_paid = False  # Whether the latest chunk had columns to spare.

    def _pays(self) -> bool:
        return self._credit > 0 and 2 * len(self._spare) >= self.width and self.width <= _WIDEST

    def spare_columns(self, data: bytearray) -> frozenset[int]:
        """The columns that need no converting. If there are any, the only labels are bare `NULLS`."""
        spare, is_clear = self._spare, False
        if self._pays():
            is_clear = not _search(*self._marks, spare)(memoryview(data))
            self._credit += 1 if is_clear else -1
        self.has_paid = is_clear
        return spare if is_clear else frozenset()

    def learn(self, columns: Sequence[pa.Array]) -> None:
        """Convert from now on the columns that have blanks in this chunk."""
        blanks, spare = pa.array(BLANKS), self._spare if self._pays() else frozenset()
        gappy = {place for place in spare if pc.is_in(columns[place], blanks).true_count}
        self._credit += bool(gappy)
        self._spare -= gappy

    def convert(self, place: int) -> None:
        """Convert this column from now on."""
        self._spare -= {place}


@lru_cache(4)
def _search(delimiter: str, quote: str, spare: frozenset[int]) -> Callable[[memoryview], Any]:
    """A search for a NUL, an odd quote or a label other than `NULLS`, and for a blank in a spare one."""
    comma, quote = literal(delimiter), literal(quote)
    edges = rf"{comma}\r\n"
    cell, blank = f"[^{edges}{quote}]*", "|".join(map(literal, BLANKS))
    odd = r"[^\r\n]*\r[^\n]"
    if quote:
        opened = rf"{quote}(?:[^{quote}\r\n]|{quote}{quote})*"
        stray = rf"{cell}[^{edges}{quote}]{quote}|{opened}(?:{quote}[^{edges}{quote}]|[\r\n])"
        cell, blank = f"(?:{cell}|{opened}{quote})", f"{blank}|{quote}(?:{blank}){quote}"
        odd += f"|(?:{cell}{comma})*(?:{stray})"
    before_spare = ""
    for place in reversed(range(max(spare))):
        before_spare = f"(?:{cell}{comma}{before_spare}){'?' * (place in spare)}"
    label = re.sub(r"(?<!\[)\^", lambda _: f"(?:^|[{edges}])", WORDS).replace("$", f"[{edges}]")
    null, pad = "|".join(map(literal, NULLS)), rf"[^\w{edges}]"
    padded = rf"(?:^|[{edges}])(?:{pad}+(?:{null}){pad}*|(?:{null}){pad}+)[{edges}]"
    if quote and delimiter.isspace():  # Within quotes, it is padding too.
        padded += rf"|{quote}\W*(?:{null})"
    options = re2.Options()
    options.max_mem, options.log_errors = _SEARCH_BYTES, False
    pattern = rf"(?:^|\n)(?:{odd}|{before_spare}(?:{blank})[{edges}])|\x00|{padded}|(?:{label})"
    return re2.compile(pattern.encode(), options).search  # type: ignore[no-any-return]
