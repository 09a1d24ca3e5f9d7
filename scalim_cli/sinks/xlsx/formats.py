"""Number formats. A bad one makes Excel offer to repair the book, or shows text in place of a number."""

from __future__ import annotations

import re
from datetime import date

_MAX_LENGTH = 255
_MAX_SECTIONS = 4
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|a/p', re.IGNORECASE | re.DOTALL)
_OF_PYTHON = re.compile(r"\{.*\}|%-?[a-z]|\.[0-9]+f|\.[1-9]%", re.IGNORECASE)
_WORD = re.compile(r"(?![ymdhs]+$|[aeg]+$)[a-z]{3,}", re.IGNORECASE)
_DATE_CODE = re.compile(r"[ymdhs]|e(?![+-])", re.IGNORECASE)
_FRACTION_OF_A_SECOND = re.compile(r"(?<=[sS])[.,]0{1,3}")


def format_fault(number_format: str) -> str | None:
    """What is wrong with it, to follow the words "the format". Only what is surely wrong is refused."""
    codes = _LITERAL.sub(" ", number_format)
    sections = codes.split(";")
    if len(number_format) > _MAX_LENGTH:
        return f"is over {_MAX_LENGTH} characters long"
    if unfinished := re.search(r'["[\\_*]', codes):
        return f"has an unfinished {unfinished[0]}"
    if len(sections) > _MAX_SECTIONS:
        return f"has over {_MAX_SECTIONS} sections"
    if _OF_PYTHON.search(codes) or _WORD.fullmatch(codes):
        return "is not written in Excel's codes"
    for section in sections:
        letter = _DATE_CODE.search(section)
        if letter and re.search("[0#?%]", _FRACTION_OF_A_SECOND.sub("", section)):
            return f"mixes digits with {letter[0]!r}, which Excel takes for part of a date"
    return None


def date_text(number_format: str, day: date) -> str | None:
    """A date as a format of days, months and years shows it, in English. None for any other format."""
    codes = {
        "yyyy": f"{day.year:04}",
        "yy": f"{day.year % 100:02}",
        "mmmm": _MONTHS[day.month - 1],
        "mmm": _MONTHS[day.month - 1][:3],
        "mm": f"{day.month:02}",
        "m": str(day.month),
        "dd": f"{day.day:02}",
        "d": str(day.day),
    }
    tokens = re.findall(r"y+|m+|d+|.", number_format.lower())
    is_known = all(token in codes or token in " -/.," for token in tokens)
    return "".join(codes.get(token, token) for token in tokens) if is_known else None
