"""The words with which people label a total, and finding the rows that hold them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import compress, count

from scalim_cli.sources.layout.grid import DATE_LIKE, Block, ScreenedBlock, is_amount, is_figure, unwrapped

# A label that says nothing but "total".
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
_SUBTOTAL = re.compile(r"(?:sub[ -]?total|zwischensumme|sous-total|小[计計])[ :]*", re.IGNORECASE)
# A line of an account, such as `Total costs`. Names have capitals, and other words.
_PHRASE = re.compile(
    r"(?:Sub)?[Tt]otal [a-z][^A-Z0-9]*|(?i:(?:sub)?total (?:(?:for|of) .+|(?:.* )?"
    r"(?:revenues?|income|sales|costs?|expenses?|assets|liabilities|equity|payments|receipts|hours):?))"
)
_START, _END = r"(?<![^\W\d_])", r"(?![^\W\d_])"
# A label that holds one of these, such as `East Total`, may be a total or may be a name. Its figures decide.
# They do not count as a part of another word: `TotalEnergies`, `Summer`, 设计 (design), 会计 (accounting).
_TOTAL_LIKE = re.compile(
    rf"tota(?:l(?:s|e|es|en|i|t)?|al|ux|is){_END}|{_START}(?:sum(?:s|a|as|mary)?|soma|somme|toplam){_END}"
    rf"|summ(?:a|en?){_END}|^(?:all|alle|overall|combined)(?: |$)|{_START}result$"
    r"|totaal|total(?:amount|sales|sum|value|count|betrag|bel)|^(?:tot|ttl)\.?$"
    r"|gesamt|ergebnis|razem|celkem|yhteensä|összesen|^i alt|итог|всего|汇总|[합총소]계"
    r"|(?<![设設会會审審时時])[计計](?![划劃画算])",
    re.IGNORECASE,
)
# Each of those holds one of these, which are much quicker to look for.
_STEMS = (
    *("tot", "\nttl", "sum", "soma", "somme", "toplam", "gesamt", "ergebnis", "razem", "celkem"),
    *("\nall ", "\nall\n", "\nalle", "\noverall", "\ncombined", "\ni alt", "result\n"),
    *("yhteensä", "összesen", "итог", "всего", "汇总", "계", "计", "計"),
)
_NEEDS = {stem: set(stem.strip()[:2] + stem.strip()[-1]) for stem in _STEMS}
_STEM_LETTERS = set().union(*_NEEDS.values())
_LONGEST_LABEL = 80


def is_total(label: str) -> bool:
    """Whether the label says "total" and no more, as `Grand total:` does and `Total Fitness` does not."""
    return bool(_TOTAL.fullmatch(label.strip("*=-_<>[] ")))


def is_no_name(label: str) -> bool:
    """Whether the label is "total" alone, or in a phrase such as `Total costs` or `Total for East`."""
    return is_total(label) or bool(_PHRASE.fullmatch(label))


def is_total_like(text: str) -> bool:
    return len(text) <= _LONGEST_LABEL and bool(_TOTAL_LIKE.search(text))


def total_like_sieve() -> str:
    """A pattern without lookarounds that finds at least each total-like cell, even before it is trimmed."""
    pattern = _TOTAL_LIKE.pattern.replace(_START, "<").replace(_END, ">")
    pattern = re.sub(r"\(\?<?![^)]*\)", "", pattern).replace("^", r"^\W*").replace("$", r"\W*$")
    return "(?i)" + pattern.replace("<", "(?:^|[^a-z])").replace(">", "(?:[^a-z]|$)")


def is_subtotal(label: str) -> bool:
    return bool(_SUBTOTAL.fullmatch(label))


def is_words(cell: str) -> bool:
    return bool(cell.strip("-–—*")) and not is_figure(cell)


def lone_label(row: Sequence[str]) -> str | None:
    """The one cell of words in a row whose other cells are amounts or empty."""
    words = [cell for cell in row if cell.strip("-–—") and not is_amount(cell)]
    return words[0] if len(words) == 1 else None


def closing_label(row: Sequence[str]) -> str | None:
    """The label of a row that, at the end of a table, is a total whatever its figures are."""
    if (label := lone_label(row)) and is_total(label):
        return label
    label = lone_label([cell for cell in row if not DATE_LIKE.fullmatch(cell)])  # A balance has its day.
    return label if label and _BALANCE.fullmatch(label.rstrip(": ")) else None


def labelled_rows(block: Block) -> dict[int, int]:
    """By the index of each row that has a total-like label, the column of its leftmost one."""
    if isinstance(block, ScreenedBlock):
        return block.labelled
    found: dict[int, int] = {}
    for place, column in reversed(list(enumerate(block.columns))):
        if labels := set(_total_like(column)):
            found.update(dict.fromkeys(compress(count(), map(labels.__contains__, column)), place))
    return found


def _total_like(column: list[str]) -> Iterator[str]:
    if column[0][:1].isdigit() and not "".join(column).encode(errors="replace").translate(
        None, b"0123456789.,-+:/ "
    ):
        return
    distinct = set(column)
    lines = "\n" + "\n".join(distinct).lower() + "\n"
    if " " in lines:
        lines = lines.replace("\n ", "\n").replace(" \n", "\n")
    letters = set(filter(lines.__contains__, _STEM_LETTERS))  # Looking for one letter costs next to nothing.
    for stem in (stem for stem, needs in _NEEDS.items() if needs <= letters and stem in lines):
        word = stem.strip()
        for cell in distinct:
            if word in cell.lower() and is_total_like(unwrapped(cell.strip())):
                yield cell
