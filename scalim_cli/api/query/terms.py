"""Turns the names and expressions in a query's flags into a demand's fields."""

from __future__ import annotations

import ast
import keyword
import re
from collections.abc import Collection, Sequence

from scalim_cli.api.starter.draft import field_definition
from scalim_cli.errors import ConfigError, did_you_mean, near_names
from scalim_cli.expr.common_mistakes import ExpressionFault
from scalim_cli.expr.syntax import analyse
from scalim_cli.values.names import field_ids, matching

# Quoted text and the list after `in` are matched only to be passed over.
_BRACKETED = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\bin\s*\[|\[((?:[^][]|\[[^][]*\])+)\]""")
_WORDS = re.compile(r"[^\W\d]\w*(?: \w+)*")
_NO_COLUMNS = ("true", "false", "null", "none", "vars")  # The compiler has its own hints for these.
_LISTING_HINT = "with no flags, `scalim query FILE` lists the columns"
_SYNTAX_HINT = (
    "write it as in Python, with text in quotes; "
    "a header with spaces or signs goes in square brackets, as in [Net amount] > 100"
)


class Terms:
    """The fields that a query needs: `columns` of the main source, and `formulas`, each by its id.

    `headers` are a data file's, and `declared` are the ids that a demand already has. Unless that demand
    `is_open`, no other name is taken for a column.
    """

    def __init__(self, headers: Sequence[str], declared: Collection[str], *, is_open: bool = True) -> None:
        self.columns: dict[str, dict[str, str]] = {}
        self.formulas: dict[str, dict[str, str]] = {}
        self._headers, self._declared, self._is_open = headers, declared, is_open
        self._ids: dict[str, str] = {}
        for header in dict.fromkeys(headers):
            name = field_ids([header], self._ids.values())[header]
            # Beside `Margin`, `Margin %` must not be the one that `margin` names.
            if header not in (matching(name, headers) or [header]):
                name = field_ids([header], [name, *self._ids.values()])[header]
            self._ids[header] = name

    def split(self, text: str) -> list[str]:
        """One flag may hold several names, with commas between them."""
        parts = [part.strip() for part in text.split(",")]
        is_list = not self._header(text) and all(self._header(part) or _is_name(part) for part in parts)
        return parts if is_list else [text.strip()]

    def fields(self, texts: Sequence[str], flag: str) -> list[str]:
        return list(dict.fromkeys(self.field(part, flag) for text in texts for part in self.split(text)))

    def is_field(self, name: str) -> bool:
        return name in self._declared or name in self.columns or _is_name(name)

    def is_same(self, one: str, other: str) -> bool:
        """Whether two ids or expressions stand for one value."""

        def meaning(code: str) -> str:
            if code in self.formulas:
                return self.formulas[code]["compute"].replace(" ", "")
            return (code in self.columns and self._header_of(code)) or code.replace(" ", "")

        return meaning(one) == meaning(other)

    def is_sum(self, text: str) -> bool:
        """Whether the text is an expression that ends by adding or subtracting."""
        code = self.operand(text, "--sort") if re.search(r"[-+]", text) else "0"
        return isinstance(getattr(analyse(code).tree, "op", None), ast.Add | ast.Sub)

    def field(self, text: str, flag: str) -> str:
        """The id for a name or an expression."""
        if self.is_field(code := self.operand(text, flag)):
            return code
        known = (name for name, formula in self.formulas.items() if formula["compute"] == code)
        name = next(known, None) or self.new_id(text)
        self.formulas[name] = {"compute": code, "name": text}
        return name

    def operand(self, text: str, flag: str) -> str:
        """The id for a name, or else the expression."""
        if text in self._declared:
            return text
        if _is_name(text) and text.isidentifier():
            return self._name(text)
        if header := self._header(text) or (_is_name(text) and self._like(text)):
            return self.column(header)
        try:
            code = text if _is_name(text) else self.expression(text, flag)
            if not (_is_name(code) or analyse(code).fields):  # `--sum 2024` must not add up that number.
                raise ConfigError(f"{flag} {text!r} names no column", hint=_LISTING_HINT)
        except ConfigError as error:
            error.hint = did_you_mean(near_names(text, self._headers), error.hint or _SYNTAX_HINT)
            raise
        return self._name(code) if _is_name(code) else code

    def expression(self, text: str, flag: str) -> str:
        """The text with an id in place of each `[header]`."""

        def unbracketed(found: re.Match[str]) -> str:
            header = found[1] and self._header(found[1])
            if not header:
                return found[0]
            before, after = text[found.start() - 1 : found.start()], text[found.end() : found.end() + 1]
            return " " * before.isalnum() + self.column(header) + " " * after.isalnum()

        code = _BRACKETED.sub(unbracketed, text).strip()
        try:
            names = analyse(code).fields
        except ExpressionFault as fault:
            hint = _SYNTAX_HINT if "YAML" in (fault.hint or "YAML") else fault.hint
            if any(
                not _is_name(name) or " " in name for name in self._headers if name.lower() in code.lower()
            ):
                hint = _SYNTAX_HINT
            raise ConfigError(f"{flag} {text!r}: {fault.message}", hint=hint, code="bad_expression") from None
        for name in names:
            if f"[{name}]" in re.sub(r"\bin\s*\[", "", code):  # It would be compared as a list.
                message = f"{flag} {text!r}: no column has the header {name!r}"
                raise ConfigError(message, hint=_LISTING_HINT)
            if name.lower() not in _NO_COLUMNS:
                self._name(name)
        return code

    def column(self, header: str) -> str:
        name = self._ids[header]
        self.columns[name] = field_definition(name, header, self._headers)
        return name

    def origin(self, extract: str, header: str) -> str:
        name = self.new_id(header if header not in self._declared else f"source {header}")
        self.columns[name] = {"extract": extract}
        return name

    def spellings(self, text: str) -> list[str]:
        """The ids that stand for the column with this name."""
        name = self.field(text, "--match")
        if name not in self.columns:
            raise ConfigError(f"--match takes a column, which {text!r} is not")
        header = self._header_of(name)
        return [
            other for other in self.columns if other == name or (header and self._header_of(other) == header)
        ]

    def _header_of(self, name: str) -> str | None:
        return self.columns[name].get("name") or self._like(name)

    def _name(self, name: str) -> str:
        if name in self._declared or name in self.columns or not self._is_open:
            return name
        by_id = next((header for header, known in self._ids.items() if known == name), None)
        # An id stands for its header only if the reader would find no column by that name itself.
        if by_id and not matching(name, self._headers):
            return self.column(by_id)
        self.columns[name] = {}
        return name

    def _header(self, text: str) -> str | None:
        """The header that this is, but for letter case. With more leeway, `-amount` would be `amount`."""
        text = text.strip()
        same = [header for header in self._headers if header.casefold() == text.casefold()]
        return text if text in same else same[0] if len(same) == 1 else None

    def _like(self, name: str) -> str | None:
        found = matching(name, self._headers)
        return found[0] if len(found) == 1 else None

    def new_id(self, text: str, others: Collection[str] = ()) -> str:
        taken = (*self._declared, *self._ids.values(), *self.columns, *self.formulas, *others)
        return field_ids([text], taken)[text]


def _is_name(text: str) -> bool:
    return bool(_WORDS.fullmatch(text)) and not any(map(keyword.iskeyword, text.split()))
