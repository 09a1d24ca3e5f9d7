"""The words with which people label a total."""

from __future__ import annotations

import re
from collections.abc import Sequence
from enum import IntEnum

from scalim_cli.sources.layout.grid import DATE_LIKE, Sieve, is_amount, is_figure, unwrapped


class Label(IntEnum):
    """What a cell's text says of its row, from the weakest sign of a total to the strongest."""

    ORDINARY = 0
    BLANK = 1  # Nothing, `NULL` or `(All)`.
    NAME = 2  # `East Total` may be a total, and `Colgate Total` is not.
    PHRASE = 3  # `Total costs`, `Total for East`.
    TOTAL = 4  # `Total`, `Grand total:`.


NULLS = ("NULL", "null", "\\N")  # A database's export has them in most rows.
_ROLLED_UP = (*NULLS, "(All)", "(all)", "All", "ALL")
BLANKS = ("", *_ROLLED_UP, "(blank)", "-", "NA", "NaN", "None")
_TOTAL = re.compile(
    r"(?:(?:grand|sub|overall|report)[ _-]?)?"
    r"(?:totals?|totale|totaal|totalt|totaux|sum|summe|summa|suma|soma|somme|gesamt(?:summe|ergebnis)?"
    r"|insgesamt|razem|celkem|toplam|итого|всего|[合总總小共]\s*[计計]|総計|汇总|합계|총계)"
    r"(?: (?:general|général|geral|amount|sales|all|due|rows|records|result))?"
    r"\s*(?:\(.*\))?\s*(?:[:：][\d\s]*)?",
    re.IGNORECASE,
)
_BALANCE = re.compile(
    r"(?:(?:closing|ending|final|new) )?balance"
    r"|(?:end|eind|schluss|neuer )?(?:saldo|kontostand)|solde(?: final)?",
    re.IGNORECASE,
)
_NEVER_A_NAME = re.compile(
    r"(?:(?:sub|grand)[ -]?total|zwischensumme|sous-total|小[计計])[ :]*", re.IGNORECASE
)
# A line of an account, such as `Total costs`. Names have capitals, and other words.
_PHRASE = re.compile(
    r"(?:Sub)?[Tt]otal [a-z][^A-Z0-9]*|(?i:(?:total|sum) (?:for|of) .+|total ?[-:–] .+|.*sub-?total.*"
    r"|total (?:.* )?(?:revenues?|income|sales|costs?|expenses?|expenditure|assets|liabilities|equity"
    r"|payments|receipts|debits|credits|hours):?|.*summe(?: .*)?|.+[计計계]|.+ totals?:)"
)
_START, _END = r"(?<![^\W\d_])", r"(?![^\W\d_])"
# These do not count as a part of another word: `TotalEnergies`, `Summer`, 设计 (design), 会计 (accounting).
_TOTAL_LIKE = re.compile(
    rf"tota(?:l(?:s|e|es|en|i|t)?|al|ux|is){_END}|{_START}(?:sum(?:s|a|as|mary)?|soma|somme|toplam){_END}"
    rf"|summ(?:a|en?){_END}|^(?:all|alle|overall|combined)(?: |$)|{_START}result$"
    r"|totaal|total(?:amount|sales|sum|value|count|betrag|bel)|^(?:tot|ttl)\.?$"
    r"|gesamt|ergebnis|razem|celkem|yhteensä|összesen|^i alt|итог|всего|汇总|[합총소]계"
    r"|(?<![设設会會审審时時])[计計](?![划劃画算])",
    re.IGNORECASE,
)
_LONGEST_LABEL = 120


def _for_re2(pattern: str) -> str:
    """A pattern without lookarounds that finds at least the same cells, even before they are trimmed."""
    pattern = pattern.replace(_START, "<").replace(_END, ">")
    pattern = re.sub(r"\(\?<?![^)]*\)", "", pattern).replace("^", r"^\W*").replace("$", r"\W*$")
    return "(?i)" + pattern.replace("<", "(?:^|[^a-z])").replace(">", "(?:[^a-z]|$)")


WORDS = _for_re2(_TOTAL_LIKE.pattern)  # For RE2. It finds `(All)` too.
# Finds each cell that holds a word of total, or a word for a blank.
LABELS = Sieve(
    (
        *("tot", "\nttl", "sum", "som", "toplam", "gesamt", "ergebnis", "razem", "celkem"),
        *("\nall", "(all)", "\noverall", "\ncombined", "\ni alt", "result\n", "\nnull\n", "\\n"),
        *("yhteensä", "összesen", "итог", "всего", "汇总", "계", "计", "計"),
    ),
    rf"{WORDS}|^\W*(?:null|\\N)\W*$",
)


def label_of(text: str) -> Label:
    """How strongly a trimmed cell says that its row is a total.

    >>> [label_of(text).name for text in ("Grand total:", "Total costs", "Total Wine", "(All)", "Summer")]
    ['TOTAL', 'PHRASE', 'NAME', 'BLANK', 'ORDINARY']
    """
    if text in BLANKS:
        return Label.BLANK
    if not is_total_like(text):
        return Label.ORDINARY
    return Label.TOTAL if is_total(text) else Label.PHRASE if _PHRASE.fullmatch(text) else Label.NAME


def is_marked(cell: str) -> bool:
    """Whether a cell holds a word of total, or a rollup's marker such as `NULL` or `(All)`."""
    text = unwrapped(cell.strip())
    return text in _ROLLED_UP or is_total_like(text)


def is_total(label: str) -> bool:
    """Whether the label says "total" and no more, as `Grand total:` does and `Total Fitness` does not."""
    return bool(_TOTAL.fullmatch(label.strip("*=-_<>[] ")))


def is_total_like(text: str) -> bool:
    return len(text) <= _LONGEST_LABEL and ("total " in text.lower() or bool(_TOTAL_LIKE.search(text)))


def is_never_a_name(label: str) -> bool:
    """Whether the label is `Subtotal` or `Grand total`, which no company or product is called."""
    return bool(_NEVER_A_NAME.fullmatch(label))


def group_named(label: str) -> str:
    """The group that a total's label names, or the empty text.

    >>> group_named("East Total"), group_named("Total for East"), group_named("Total")
    ('East', 'East', '')
    """
    words = re.sub(r"[():]| - ", " ", label).split()
    if words and is_total(words[0]):
        return " ".join(words[2:] if words[1:2] in (["for"], ["of"]) else words[1:])
    return " ".join(words[:-1]) if words and is_total(words[-1]) else ""


def is_words(cell: str) -> bool:
    return bool(cell.strip("-–—*")) and not is_figure(cell)


def lone_label(row: Sequence[str]) -> str | None:
    """The one cell of words in a row whose other cells are amounts or empty."""
    words = [cell for cell in row if cell.strip("-–—") and not is_amount(cell)]
    return words[0] if len(words) == 1 else None


def closing_label(row: Sequence[str]) -> str | None:
    """The label of a row that, at the end of a table, is a total whatever its figures are.

    >>> closing_label(["2025-01-31", "Closing balance", "9.50"]), closing_label(["Total", "Paris", "45"])
    ('Closing balance', None)
    """
    if (label := lone_label(row)) and is_total(label):
        return label
    label = lone_label([cell for cell in row if not DATE_LIKE.fullmatch(cell)])  # A balance has its day.
    return label if label and _BALANCE.fullmatch(label.rstrip(": ")) else None
