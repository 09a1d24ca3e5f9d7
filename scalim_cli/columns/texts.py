"""Normalises the case, spaces and accents of a column's texts for matching, once for each distinct text."""

from __future__ import annotations

from collections.abc import Callable, Collection

from scalim_cli.columns.column import Column
from scalim_cli.values.keys import all_folded, is_composed, joined_texts
from scalim_cli.values.types import NONE, SCALARS

Respelling = Callable[[list[str]], list[str]]
_TEXT = frozenset({str})


def is_decomposed(column: Column) -> bool:
    """Whether some text has an accent as a character of its own, where Unicode has one for both."""
    if column.types.isdisjoint((str, list, tuple)):
        return False
    if column.is_native:
        from scalim_cli.columns.native_keys import require_arrow, whole_text

        return not is_composed(whole_text(require_arrow(column)))
    return not is_composed(joined_texts((column if column.types <= SCALARS else texts_in(column)).to_list()))


def texts_in(column: Column) -> Column:
    """Each text once, in the order of first appearance. The items of a list count too."""
    if column.types.isdisjoint((str, list, tuple)):
        return Column([], _TEXT)
    if column.is_native:
        from scalim_cli.columns.native_keys import distinct_texts, require_arrow

        return distinct_texts(require_arrow(column))
    values = column.to_list()
    if not column.types <= NONE | _TEXT:
        values = [item for value in values for item in (value if type(value) in (list, tuple) else [value])]
        values = [value for value in values if type(value) is str]
    texts = dict.fromkeys(values)
    texts.pop(None, None)
    return Column(list(texts), _TEXT)


def respelt(column: Column, respell: Respelling) -> Column:
    """The column with other texts. `respell` is given each text once, in the order of first appearance.

    >>> respelt(Column(['a', 'b', 'a', 7]), lambda texts: [text * 2 for text in texts]).to_list()
    ['aa', 'bb', 'aa', 7]
    """
    if str not in column.types:
        return column
    if column.is_native:
        from scalim_cli.columns.native_keys import require_arrow, respelt_texts

        return respelt_texts(require_arrow(column), respell).explained(column.blanks)
    texts = texts_in(column).to_list()
    new = dict(zip(texts, respell(texts), strict=True))
    values = [new[value] if type(value) is str else value for value in column.to_list()]
    return Column(values, column.types, column.blanks)


def folded(column: Column) -> Column:
    """The column with its texts in one letter case and without spaces.

    >>> folded(Column(['New York', ' NEWYORK', None])).to_list()
    ['newyork', 'newyork', None]
    """
    if column.is_native and str in column.types:
        from scalim_cli.columns.native_keys import folded_texts, require_arrow

        return folded_texts(require_arrow(column)).explained(column.blanks)
    return respelt(column, all_folded)


def are_same_texts(one: Column, other: Column) -> bool:
    """Whether two columns of text are equal row by row."""
    if one.is_native and other.is_native:
        from scalim_cli.columns.native_keys import require_arrow

        return bool(require_arrow(one).array.equals(require_arrow(other).array))
    return one.to_list() == other.to_list()


def plain_cases(column: Column) -> set[str]:
    """Which of `upper` and `lower` all its texts are, if they are ASCII with no space or leading zero.

    Two different texts of one such case never nearly match, which spares most columns of codes any search.

    >>> plain_cases(Column(['AB-1', 'CD-2'])), plain_cases(Column(['AB-1', 'cd-2']))
    ({'upper'}, set())
    """
    if column.types - NONE != _TEXT:
        return set()
    if column.is_native:
        from scalim_cli.columns.native_keys import has_leading_zero, require_arrow, whole_text

        text, has_zero = whole_text(require_arrow(column)), has_leading_zero(require_arrow(column))
    else:
        text = "|".join(["", *filter(None, column.to_list())])
        has_zero = "|0" in text
    if has_zero or " " in text or not (text.isascii() and text.isprintable()):
        return set()
    return {case for case in ("upper", "lower") if getattr(text, case)() == text}


def places_of(texts: Column, wanted: Collection[str]) -> list[int]:
    """The positions of these texts in a column."""
    if texts.is_native:
        from scalim_cli.columns.native_keys import is_among, require_arrow

        return is_among(require_arrow(texts), wanted).true_at().to_list()
    return [at for at, text in enumerate(texts.to_list()) if text in wanted]
