"""Reads a workbook's shared strings, the table of texts to which cells refer by number."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import IO

from scalim_cli.sources.excel.book import LONGEST_TEXT, ByteStore, OverLimit, text_too_long
from scalim_cli.sources.excel.markup import PIECE_BYTES, Attributes, Parser, decoded, without_entities

MOST_TEXTS = 2**24
_IN_MEMORY = 2**22  # Bytes, roughly.
_BYTES_PER_TEXT = 60
_LONG_TEXT = 2000
_PLAIN = re.compile(r'\s*+<si><t(?: xml:space="preserve")?>([^<]*+)</t></si>')


class SharedTexts:
    """A workbook's shared strings, by number.

    The first stay in memory, as those that recur come early. The rest are kept on disk.
    """

    def __init__(self) -> None:
        self._longest = 0
        self._first: list[str] = []
        self._room = _IN_MEMORY
        self._rest = ByteStore()
        self._count = 0

    def extend(self, texts: list[str]) -> None:
        self._count += len(texts)
        check_count(self._count)
        self._longest = max(self._longest, max(map(len, texts), default=0))
        if self._longest > LONGEST_TEXT:
            raise text_too_long()
        if self._room > 0:
            self._first += texts
            self._room -= sum(map(len, texts)) + _BYTES_PER_TEXT * len(texts)
        else:
            self._rest.extend(list(map(str.encode, texts)))

    @property
    def piece_bytes(self) -> int:
        """How much of a sheet to read at once, as each of its cells may refer to the longest text."""
        return PIECE_BYTES * _LONG_TEXT // max(self._longest, _LONG_TEXT)

    def __getitem__(self, number: int) -> str:
        if not 0 <= number < self._count:
            raise ValueError(f"a cell refers to shared text {number}, which is missing")
        held = len(self._first)
        return self._first[number] if number < held else self._rest[number - held].decode()

    def take(self, numbers: Iterable[int]) -> list[str]:
        numbers = list(numbers)
        in_memory = min(numbers) >= 0 and max(numbers) < len(self._first)
        return list(map((self._first if in_memory else self).__getitem__, numbers))


def check_count(texts: int) -> None:
    if texts > MOST_TEXTS:
        raise OverLimit(f"the workbook has more than the limit of {MOST_TEXTS:,} shared texts")


class TextParser(Parser):
    """Gathers the runs of a rich text, without its phonetic guides."""

    def __init__(self) -> None:
        super().__init__()
        self._is_phonetic = False

    def start(self, name: str, attributes: Attributes) -> None:
        if name == "t":
            self.capture = not self._is_phonetic
        elif name == "rPh":
            self._is_phonetic = True

    def end(self, name: str) -> None:
        self.capture = False
        if name == "rPh":
            self._is_phonetic = False


class SharedTextsParser(TextParser):
    """The XML parser of a workbook's shared strings."""

    record = "si"

    def __init__(self) -> None:
        super().__init__()
        self.texts = SharedTexts()
        self._pending: list[str] = []

    def start(self, name: str, attributes: Attributes) -> None:
        if name == "sst" and attributes.get("uniqueCount", "").isdecimal():
            check_count(int(attributes["uniqueCount"]))
        super().start(name, attributes)

    def end(self, name: str) -> None:
        super().end(name)
        if name == "si":
            self._pending.append(decoded(self.text))
            self.text = ""

    def take_plain(self, records: str) -> bool:
        parts = _PLAIN.split(records)
        if any(parts[::2]):
            return False
        texts = list(map(without_entities, parts[1::2])) if "&" in records else parts[1::2]
        self._pending += map(decoded, texts) if "_x" in records or "&#" in records else texts
        return True

    def read(self, stream: IO[bytes]) -> None:
        with stream:
            for _ in self.steps(stream):
                self.texts.extend(self._pending)
                self._pending = []
