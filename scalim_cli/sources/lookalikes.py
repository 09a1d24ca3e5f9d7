"""Text that a person would take for a number or a date, whether or not it can be read as one."""

from __future__ import annotations

import re

_CURRENCY = (
    r"(?:[A-Z]{0,2}[$€£¥￥₹₩₽₺₫₪฿]"
    r"|(?:USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|INR|BRL|SEK|NOK|DKK|PLN|Rs|kr|Fr)\.?)"
)
_UNIT = rf"(?:{_CURRENCY}|[%‰]|°?[^\W\d_]{{1,5}}[23]?(?:/[^\W\d_]{{1,3}})?\.?)"
_GAP = r"[^\S\n]?"
_DIGITS = r"[.,]?\d++(?:[.,'’]\d++|[^\S\n]\d{3}(?!\d))*+\.?(?:[eE][-+]?\d++)?"
_SIGN = r"[-+−–]?"
_MONTH = r"[^\W\d_]{3,9}\.?"

# Each matches whole lines, so one call can go through many cells joined by line breaks.
NUMBER_LIKE = re.compile(
    rf"^'?\(?{_SIGN}{_GAP}(?:{_CURRENCY}{_GAP}\(?{_SIGN})?{_DIGITS}(?:{_GAP}{_UNIT})?[-)]?$", re.MULTILINE
)
DATE_LIKE = re.compile(
    r"^(?:\d{1,4}[-/]\d\d?[-/]\d{1,4}|\d{4}\.\d\d?\.\d\d?|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
    rf"|(?:{_MONTH},? )?\d\d?(?:st|nd|rd|th|\.)?[- ]{_MONTH}[- ,]+\d{{2,4}}"
    rf"|(?:{_MONTH},? )?{_MONTH} \d\d?(?:st|nd|rd|th)?,? \d{{4}})"
    r"(?:,?[T ]+\d\d?:\d\d.{0,24})?$",
    re.MULTILINE,
)

MISSING_LIKE = re.compile(r"^(?:#?n[/.]?a\.?|null|none|nil|nan|tb[acd]|unknown|\\N|[-–—?.]+)$", re.M | re.I)


def is_figure(text: str) -> bool:
    return bool(NUMBER_LIKE.fullmatch(text) or DATE_LIKE.fullmatch(text))
