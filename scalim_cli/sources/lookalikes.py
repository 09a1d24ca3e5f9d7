"""Text that a person would take for a number, a date or a time, whether or not it can be read as one."""

from __future__ import annotations

import re
from collections.abc import Iterable

CURRENCY = (
    r"(?:[A-Z]{0,2}[$€£¥￥₹₩₽₺₫₪฿]"
    r"|(?:USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|INR|BRL|SEK|NOK|DKK|PLN|Rs|kr|Fr)\.?)"
)
_UNIT = rf"(?:{CURRENCY}|[%‰]|°?[^\W\d_]{{1,5}}[23]?(?:/[^\W\d_]{{1,3}})?\.?)"
_DIGITS = r"[.,]?\d++(?:[.,'’]\d++|[^\S\n]\d{3}(?!\d))*+\.?(?:[eE][-+]?\d++)?"
_SIGN = r"[-+−–]?"
_MONTH = r"[^\W\d_]{3,9}\.?"

NUMBER_LIKE = re.compile(rf"'?\(?{_SIGN}\s?(?:{CURRENCY}\s?\(?{_SIGN})?{_DIGITS}(?:\s?{_UNIT})?[-)]?")
DATE_LIKE = re.compile(
    r"(?:\d{1,4}[-/]\d\d?[-/]\d{1,4}|\d{4}\.\d\d?\.\d\d?|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
    rf"|(?:{_MONTH},? )?\d\d?(?:st|nd|rd|th|\.)?[- ]{_MONTH}[- ,]+\d{{2,4}}"
    rf"|(?:{_MONTH},? )?{_MONTH} \d\d?(?:st|nd|rd|th)?,? \d{{4}})"
    r"(?:,?[T ]+\d\d?:\d\d.{0,24})?"
)
CLOCK_LIKE = re.compile(
    r"[-−]?(?:\d+ days?,? )?\d{1,7}:[0-5]\d(?::[0-5]\d(?:[.,]\d+)?)?(?:\s?[AaPp]\.?[Mm]\.?)?"
)
YEAR_LIKE = re.compile(r"(?:19|20)[0-9]{2}")
MISSING_LIKE = re.compile(r"#?n[/.]?a\.?|null|none|nil|nan|tb[acd]|unknown|\\N|[-–—?.]+", re.IGNORECASE)

# A quick sieve for the patterns above. Each starts with a digit or a sign, or with a short word that stands
# alone, or is a currency, or is a month or weekday that a day and more follow.
_MAY_BE_ALIKE = re.compile(
    r"\n((?:[^A-Za-z\n]|[A-Za-z]{1,3}+[^-_A-Za-z\n]"
    r"|[A-Za-z]{3,9}+[.,]?+ (?:[A-Za-z]{3,9}+\.?+ )?+\d\d?+[^\d\n]).*+"
    r"|[NnTtUu][A-Za-z]{1,6}+(?!.))"
)


def is_amount(text: str) -> bool:
    """Whether the text looks like something that can be added up: a number, or hours and minutes."""
    return bool(NUMBER_LIKE.fullmatch(text) or CLOCK_LIKE.fullmatch(text))


def is_figure(text: str) -> bool:
    return is_amount(text) or bool(DATE_LIKE.fullmatch(text))


def maybe_alike(texts: Iterable[str]) -> list[str]:
    """The texts that are worth matching one by one, found with a single call."""
    return _MAY_BE_ALIKE.findall("\n" + "\n".join(texts))
