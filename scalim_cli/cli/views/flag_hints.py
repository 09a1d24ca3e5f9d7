"""Rewords messages for a query about a data file, whose user has flags and no YAML file."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from scalim_cli.api.query import PARAMS
from scalim_cli.errors import NOWHERE, ScalimError, did_you_mean

_KEYS = "|".join(sorted(PARAMS.keys() - {"path", "step", "ref"}))
_TYPES = "with --param 'types={COLUMN: TYPE}'"


def _as_param(found: re.Match[str]) -> str:
    try:
        value = YAML(typ="safe", pure=True).load(found[2])
    except YAMLError:
        value = None
    return "--param " + shlex.quote(f"{found[1]}={value if isinstance(value, str) else found[2]}")


def _as_match(found: re.Match[str]) -> str:
    column = (found[1] or "").strip("'")
    flag = f"--match {column if column.isidentifier() else 'COLUMN'}"
    return f"add {flag}=loose{found[2]}{flag}=exact"


_Replacement = str | Callable[[re.Match[str]], str]
_REWORDINGS: list[tuple[str, _Replacement]] = [
    (r"^main_source\.params(?:\.(\w+)\S*)?: ", lambda found: f"--param {found[1] or ''}".strip() + ": "),
    (r"^(?:main_source|outputs|fields)\S*: ", ""),
    (r" or a mapping(?=, found)|write it as `key: value` entries.*", ""),
    (r" in outputs\[query\]\S*|^'[^']*' of output 'query', (?=field )", ""),
    (
        r"needs one of query, query_file",
        "a database needs a query, as in --param query='select * from orders'",
    ),
    (r"make a field that gives None for it", "list it in `null_values`, or leave its row out with --where"),
    (r"in main_source\.params", "in --param"),
    (r", the `path` of source 'main'| of source 'main'|(?:,| in| of)? output 'query'(?=[:,]| *$)", ""),
    (r"source 'main'", "the file"),
    (r"output 'query'", "the query"),
    (r"a path starts at the folder of the YAML file", "check the name and the folder"),
    (r"name one, as in \{path: data.dat, loader: \^csv\}", "say what it is, as in --loader csv"),
    (r"`loader: \^(\w+)`", r"--loader \1"),
    (r"; for a declared resource, .*", ""),
    (r"^(field ('\w+'): .*)give the field (?=`match: loose`)", r"\1give \2 "),
    (r"(?:under `fields`, )?give (?:the field|(\S+)|.+?) `match: loose`(.*?)`match: exact`", _as_match),
    (r"give the field `match: exact`", "add --match COLUMN=exact"),
    (
        r"spell the months in one way in a `compute` step",
        "group by an expression that spells them in one way",
    ),
    (r"; if both are meant, show or use a field with `extract: \$file`", "; name only one of them"),
    (r"under (?:the source's params\.types|`?types`?(?: in the params of each source or input)?)", _TYPES),
    (r"give (?:it `value_cast: decimal`|the field one type with value_cast)", f"give it a type {_TYPES}"),
    (r"list it under null_values", "list it in `null_values`"),
    (r"[Ii]n the source's params, | (?:in|to) (?:the source's )?params", ""),
    (rf"`({_KEYS}): ([^`]*)`", _as_param),
    (r"(?:with|check) `types`", lambda found: found[0].split()[0] + _TYPES.removeprefix("with")),
    (rf"`({_KEYS})`", r"--param \1"),
    (r"\bor, ", "or "),
    (
        r"(?:a formula takes no header in quotes.*|write the header Unit Price as unit_price)",
        "a header with spaces or signs goes in square brackets, as in [Net amount] > 100",
    ),
    (r"\bsay --param", "add --param"),
    (r"\bthe where\b", "--where"),
    (r"add `where: ([^`]*)`", lambda found: f"add --where {shlex.quote(found[1])}"),
    (r"(?:a )?`where`", "--where"),
    (r"(?:put it in|use) an output's `aggregate`", "use --sum, --avg, --min, --max or --count"),
    (r"for more than an expression can do, use call_by", "docs/expressions.md lists the functions"),
    (r", or extract on a source field|, or write one's exact name in `extract`", ""),
    (
        r"give the columns different names",
        "name all the columns anew, as in --param header_row=1 --param 'columns=[a, b, c]'",
    ),
    (r"write one's exact name in `extract`", "write one's exact name"),
    (r"(?:list the values, as the data has them, in the field's|give the field) `order: .*", "go by a date"),
    (r"add a `limit`|show less, with `limit` or `fields`", "show less, with --where, --top or --fields"),
    (r", also those that the demand does not read|a variable needs a declared type; ", ""),
]


def in_flags(text: str) -> str:
    """A message or hint that names flags in place of keys.

    >>> in_flags('give the decimal mark in params: `decimal: "."` or `decimal: ","`')
    'give the decimal mark: --param decimal=. or --param decimal=,'
    """
    for pattern, replacement in _REWORDINGS:
        text = re.sub(pattern, replacement, text)
    return text


def reword(error: ScalimError) -> None:
    if error.code == "missing_key" and "'table'" in error.message:
        error.message, error.hint = "--to writes files, not databases", "--yaml prints a demand, which can"
    if error.code == "missing_column":
        error.hint = did_you_mean(
            error.suggestions,
            "text in an expression goes in quotes, as in \"region == 'North'\"; if the header was not found, "
            "add --param header_row=N, or --param 'columns=[a, b, c]' if there is none",
        )
    error.message, error.hint = in_flags(error.message), error.hint and in_flags(error.hint)
    if not error.at.file:
        error.at = NOWHERE
