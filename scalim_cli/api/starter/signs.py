"""Signs that a cell or a row is data, a header or a part of a preamble."""

from __future__ import annotations

import re
from collections.abc import Sequence

from scalim_cli.sources.grid import Row
from scalim_cli.sources.lookalikes import DATE_LIKE, MISSING_LIKE, NUMBER_LIKE

_KINDS = {
    "": re.compile(rf"|[:…*]|#[A-Z/0]+[!?]|{MISSING_LIKE.pattern}", re.IGNORECASE),
    "date": re.compile(rf"{DATE_LIKE.pattern}|(?:19|20)\d\d[- ]?[-MQ]\d\d?"),
    "number": re.compile(rf'{NUMBER_LIKE.pattern}|="\d+"|\d+:\d\d(?::\d\d)?'),
    "truth": re.compile("true|false", re.IGNORECASE),
}
WORD = "word"
YEAR = re.compile(r"(?:19|20)\d\d")
_USUAL_NAME = re.compile(
    r"(?:.*[\s_])?(?:id|name|date|day|time|year|month|type|kind|code|status|title|description|category|amount"
    r"|price|value|quantity|qty|count|city|country|region|customer|product|item|e-?mail|address|key|label"
    r"|datum|betrag|nom|montant|nombre|fecha|importe|naam|bedrag)",
    re.IGNORECASE,
)


def kind_of(cell: str) -> str:
    """Empty for a cell with no value."""
    return next((kind for kind, form in _KINDS.items() if form.fullmatch(cell)), WORD)


def usual_names(row: Row) -> int:
    return sum(bool(_USUAL_NAME.fullmatch(cell)) for cell in row.cells if len(cell) < 50)


def is_detail(row: Row) -> bool:
    """Whether a row is like `Account:,1234`."""
    first, *others = filter(None, row.cells)
    return first.endswith(":") and not any(cell.endswith(":") for cell in others)


def holds_names(row: Row) -> bool:
    """Whether each cell could name a column: it is no amount, and no label such as `Account:`."""
    return not is_detail(row) and not any(
        kind_of(cell) == "number" and not YEAR.fullmatch(cell) for cell in row.cells
    )


def touch(upper: Row, lower: Row) -> bool:
    return upper.last_line + 1 == lower.line


def places_of(row: Row) -> set[int]:
    return {at for at, cell in enumerate(row.cells) if cell}


def is_one_of(cell: str, column: Sequence[str]) -> bool:
    """Whether a word comes again in its column, or is built like the codes or addresses there."""

    def build(text: str) -> str:
        return "@" if "@" in text else re.sub(r"[^\W\d_]", "a", re.sub(r"\d", "9", text))

    filled = list(filter(None, column))
    if not cell or not filled:
        return False
    return cell in filled or (bool(re.search(r"[\d@]", cell)) and {build(cell)} == set(map(build, filled)))
