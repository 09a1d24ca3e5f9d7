"""Finding one number that a file spells in two ways, such as `1.1` and `1.10`, which may be two codes."""

from __future__ import annotations

import re
from collections.abc import Iterable

from scalim_cli.sources.base import Twins
from scalim_cli.sources.conversion import Cells, Converter

_AS_ZEROS = bytes.maketrans(b"123456789,", b"000000000.")
_PADDED = re.compile(rb"[.,][0-9]+0\n")
_MOST_PLACES = 6
_ENDINGS = [b"." + b"0" * places + b"\n" for places in range(1, _MOST_PLACES + 1)]
_MOST_REMEMBERED = 50_000


class Fractions:
    """Tells cheaply whether a column can hold twins. Most exports keep all trailing zeros, or none."""

    def __init__(self) -> None:
        self._unseen = _ENDINGS
        self._is_padded = False

    @property
    def may_have_twins(self) -> bool:
        return self._is_padded and len(self._unseen) < len(_ENDINGS) - 1

    def add(self, texts: list[str]) -> None:
        lines = ("\n".join(texts) + "\n").encode(errors="replace")
        if b"." in lines or b"," in lines:
            shapes = lines.translate(_AS_ZEROS)
            self._unseen = [ending for ending in self._unseen if ending not in shapes]
            self._is_padded = self._is_padded or bool(_PADDED.search(lines))


def find_twins(parts: Iterable[Cells], converter: Converter) -> Twins | None:
    """The first twins in one file's column of decimals. `7` and `7.0` are none, as no code is written so."""
    known: dict[object, tuple[object, str]] = {}
    for cells in parts:
        if len(known) > _MOST_REMEMBERED:
            known.clear()
        for text, value in dict(zip(cells.texts, converter.convert(cells), strict=True)).items():
            if value is not None and (exponent := value.as_tuple().exponent) < 0:
                first_exponent, first = known.setdefault(value, (exponent, text))
                if first_exponent != exponent:
                    return Twins(cells.at(cells.texts.index(text)), first.strip(), text.strip())
    return None
