"""Number formats. A bad one makes Excel offer to repair the book, or shows text in place of a number."""

from __future__ import annotations

import re

_MAX_LENGTH = 255
_MAX_SECTIONS = 4
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|a/p', re.IGNORECASE | re.DOTALL)
_OF_PYTHON = re.compile(r"\{.*\}|%-?[a-z]|\.[0-9]+f|\.[1-9]%", re.IGNORECASE)
_WORD = re.compile(r"(?![ymdhs]+$|[aeg]+$)[a-z]{3,}", re.IGNORECASE)
# Besides the usual five, these stand for eras, weekdays, quarters and weeks in Excel or LibreOffice.
_DATE_CODE = re.compile(r"[ymdhsgnq]|e(?![+-][0#?])|r(?!\$)|ww|aaa", re.IGNORECASE)
_COLORS = ("Black", "Blue", "Cyan", "Green", "Magenta", "Red", "White", "Yellow")
_BRACKETS = {
    "colour": re.compile("|".join(_COLORS) + "|color ?0?(?:[1-9]|[1-4][0-9]|5[0-6])", re.IGNORECASE),
    "condition": re.compile(r"(?:[<>]=?|<>|=) *[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?", re.IGNORECASE),
    "other": re.compile(r"h+|m+|s+|[$~].*|(?:db|nat)num\d.*|eng?|hij|jpn|twn", re.IGNORECASE),
}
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
            return f"mixes digits with {letter[0]!r}, which spreadsheets take for part of a date"
        if "@" in section and re.search("[0#?]", section):
            return "mixes digits with @, which stands for text"
        if "n" in section.lower():
            return "has the letter n outside quotes, which Excel refuses; minutes are mm"
    return _bracket_fault(number_format)


def _bracket_fault(number_format: str) -> str | None:
    kinds: list[str] = []  # Of the brackets in the section so far.
    conditions = 0
    for token in re.findall(f"{_LITERAL.pattern}|;", number_format, _LITERAL.flags):
        if token == ";":
            kinds = []
        elif token.startswith("["):
            kind = next((name for name, form in _BRACKETS.items() if form.fullmatch(token[1:-1])), None)
            if kind is None:
                return (
                    f"has {token}, which is no colour, condition or currency that Excel knows; "
                    f"the colours are {', '.join(_COLORS)} and Color1 to Color56"
                )
            if kind != "other" and kind in kinds:
                return f"has more than one {kind} in a section"
            kinds.append(kind)
            conditions += kind == "condition"
    return "has more than two conditions" if conditions > 2 else None
