"""Decides whether two spellings of a column's name mean the same column, and spells its id."""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterable, Sequence
from unicodedata import normalize

RESERVED = frozenset({"vars", "true", "false", "none", "null"})  # Words that no id may be.
_IGNORED = re.compile(r"[\s_\-\ufeff\u200b]+")
_PUNCTUATION = re.compile(r"[][(){}/\\.,:（）【】，：]+")


def loose(name: str) -> str:
    """A name without letter case, spaces, `_` and `-`."""
    return _IGNORED.sub("", normalize("NFC", name).casefold()) or name.strip()


def bare(name: str) -> str:
    """A `loose` name without brackets, slashes, dots, commas and colons. A figure keeps its own."""
    return _PUNCTUATION.sub("", loose(name)) if any(map(str.isalpha, name)) else loose(name)


def matching(name: str, found: Iterable[str]) -> list[str]:
    """The names that match best: exactly, or else as `loose` names, or else as `bare` ones.

    >>> matching("debit_gbp", ["Debit (GBP)", "Debit %"])
    ['Debit (GBP)']
    """
    found = list(found)
    for respell in (str, loose, bare):
        wanted = respell(name)
        if same := [other for other in found if respell(other) == wanted]:
            return same
    return []


def field_ids(columns: Sequence[str], in_use: Iterable[str] = ()) -> dict[str, str]:
    """For each column, an id that expressions can name: `Unit Price` gives `unit_price`."""
    ids: dict[str, str] = {}
    taken = set(in_use)
    for column in columns:
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", normalize("NFKC", column)).lower()
        legal = "".join(c if f"_{c}".isidentifier() else "_" for c in spaced)
        base = re.sub("_+", "_", legal).strip("_")[:60]
        base = base if base.isidentifier() else f"column_{base}".rstrip("_")
        base += "_" if keyword.iskeyword(base) or base in RESERVED else ""
        field_id, number = base, 1
        while field_id in taken:
            number += 1
            field_id = f"{base}_{number}"
        ids[column] = field_id
        taken.add(field_id)
    return ids
