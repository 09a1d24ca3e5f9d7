"""The base class of the parsers of a column's cells, and the parsers of text, booleans and times."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import time, timedelta
from typing import Any

from scalim_cli.values.casts import read_duration, read_time

_SHORT = re.compile(r"\s*[-+−]?[0-9]+:[0-9]+\s*")


class CellParser(ABC):
    """A parser of one column's texts. It learns from many at a time, none of which is empty."""

    kind: type
    # A text that can be read in two ways, for as long as nothing in the column has ruled one out.
    doubt: str | None = None
    may_raise_doubt = False  # Whether texts that each have one reading may have two side by side.

    @abstractmethod
    def learn(self, texts: Sequence[str]) -> None:
        """Rule out the readings that these texts do not fit. If none is left, raise ValueError unchanged."""

    @abstractmethod
    def values(self, texts: Sequence[str]) -> list[Any]:
        """What texts mean that `learn` has accepted, once there is no doubt."""

    @property
    def has_one_reading(self) -> bool:
        """Whether no text to come can be in doubt."""
        return True

    def accepts(self, texts: Sequence[str]) -> bool:
        try:
            self.learn(texts)
        except ValueError:
            return False
        return True

    def settle(self) -> None:  # noqa: B027
        """Resolve the doubt where custom leaves only one reading."""

    def describe_doubt(self) -> tuple[str, str]:
        """The two readings, and the param that chooses."""
        raise NotImplementedError


class Text(CellParser):
    """The parser that accepts any cell, and leaves it as text."""

    kind = str

    def learn(self, texts: Sequence[str]) -> None:
        """Anything is text."""

    def values(self, texts: Sequence[str]) -> list[Any]:
        return list(texts)


class Booleans(CellParser):
    """The parser of true and false."""

    kind = bool

    def __init__(self, declared: bool = False) -> None:
        self._words = {"true": True, "false": False}
        if declared:
            self._words |= dict.fromkeys(("1", "yes", "y", "t"), True)
            self._words |= dict.fromkeys(("0", "no", "n", "f"), False)

    def learn(self, texts: Sequence[str]) -> None:
        if not self._words.keys() >= set(map(str.lower, texts)):
            raise ValueError

    def values(self, texts: Sequence[str]) -> list[Any]:
        return list(map(self._words.__getitem__, map(str.lower, texts)))


def as_lines(texts: Sequence[str]) -> str:
    """The texts, each followed by a line break, so that one regular expression can check them all."""
    lines = "\n".join(texts) + "\n"
    if lines.count("\n") != len(texts):
        raise ValueError
    return lines


def every_line(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?:(?:{pattern})\n)*+")


class Clocks(CellParser):
    """The parser of times and durations. It reads text only where `types` says, as `8:30` may be a score.

    Undeclared, it stands for the times and durations that a sheet stores, and takes no text.
    """

    def __init__(self, declared: type | None = None, duration_format: str | None = None) -> None:
        self.kind = declared or time
        self._declared = declared
        self._in_minutes = duration_format == "m:ss"
        self.may_raise_doubt = declared is timedelta and not duration_format
        self._short: str | None = None  # The first like `55:35`, and the first like `1:02:10`.
        self._long: str | None = None

    def learn(self, texts: Sequence[str]) -> None:
        if not self._declared:
            raise ValueError
        self.values(texts)
        if self.may_raise_doubt:
            self._short = self._short or next(
                (t for t in texts if _SHORT.fullmatch(t) and t.strip("0:")), None
            )
            self._long = self._long or next((text for text in texts if text.count(":") == 2), None)
            self.doubt = self._long and self._short

    @property
    def steady_durations(self) -> str:
        """A pattern for usual durations that cast no doubt, and whose first number is the hours."""
        short, long = r"-?\d{1,7}:[0-5]\d", r"-?\d{1,7}:[0-5]\d:[0-5]\d(?:\.\d{1,9})?"
        if self.may_raise_doubt:
            return "" if bool(self._short) == bool(self._long) else short if self._short else long
        return long if self._in_minutes else f"{short}|{long}"

    def describe_doubt(self) -> tuple[str, str]:
        return (
            f"hours and minutes or, beside {self._long}, minutes and seconds",
            'say which in params: `duration_format: "h:mm"` or `duration_format: "m:ss"`',
        )

    def values(self, texts: Sequence[str]) -> list[Any]:
        values: list[Any] = list(map(read_time if self.kind is time else read_duration, texts))
        if None in values:
            raise ValueError
        if self._in_minutes and self.kind is timedelta:
            return [v / 60 if _SHORT.fullmatch(text) else v for text, v in zip(texts, values, strict=True)]
        return values
