"""The registry of source kinds: one record for each `^id` that a YAML file can name as its loader."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from scalim_cli.ir.sources import Source
from scalim_cli.sources import files
from scalim_cli.sources import params as p
from scalim_cli.sources.base import Reader, Request
from scalim_cli.sources.stdin import STANDARD_INPUT
from scalim_cli.stores import scheme_of, shown_url


@dataclass(frozen=True, slots=True)
class SourceKind:
    """All that the rest of the package knows about one kind of source.

    Its `module` has the functions `open_source` and `column_names`, and `input_files` unless it is read
    `by_path`. A kind with no module is completed by a layer above, which overrides the methods.
    """

    module: str | None = None  # Below `sources`. It is imported only on use, as are its libraries.
    params: tuple[p.Param[Any], ...] = ()
    one_of: tuple[tuple[str, str], ...] = ()  # Pairs of params, of which exactly one is to be given.
    suffixes: tuple[str, ...] = ()  # Of the files that it reads when no loader is named.
    url_prefix: str = ""  # What makes its `url` of such a file's path.
    origins: tuple[str, ...] = ()  # What `extract` can ask about a row, such as `$sheet`.
    takes_keys: bool = False  # Whether `$keys` may stand in its params. Its readers then have `fetch`.
    has_variables: bool = False  # Whether `variables_read` may name any.

    @property
    def by_path(self) -> bool:
        """Whether its data is in the files that its `path` matches."""
        return p.PATH in self.params

    def open(self, request: Request) -> Reader:
        reader: Reader = self._code.open_source(request)
        return reader

    def column_names(self, request: Request) -> list[str]:
        """The columns that a source has, for a request that needs none yet. Some may be empty or repeated."""
        return list(self._code.column_names(request))

    def input_files(self, request: Request) -> Sequence[Path]:
        """The files that a source would read, found without reading any data."""
        if self.by_path:
            return files.matching(request)
        return list(self._code.input_files(request)) if self.module else ()

    def reading_test(self, request: Request) -> Callable[[Path], bool]:
        """A test of whether a source reads a path, or would once a file of that name is written."""
        read = {file.resolve() for file in self.input_files(request)}
        return lambda path: path.resolve() in read or (self.by_path and files.would_match(request, path))

    def variables_read(self, request: Request) -> Collection[str]:
        """The variables that a source takes from the policy rather than through its params."""
        return ()

    @property
    def _code(self) -> Any:
        return import_module(f"{__package__}.{self.module}")


Kinds = Mapping[str, SourceKind]  # By id, without the `^`.

_TYPED = (p.TYPES, p.DURATION_FORMAT)

KINDS: Kinds = {
    "csv": SourceKind(
        "formats.csv",
        (*p.TABLE, p.PATH, p.ENCODING, p.DELIMITER, p.QUOTE, p.SHORT_ROWS, p.SAME_START),
        suffixes=(".csv", ".tsv", ".tab", ".txt", ".psv"),
        origins=("$file", "$row"),
    ),
    "xlsx": SourceKind(
        "formats.xlsx",
        (*p.TABLE, p.PATH, p.SHEET, p.SWAPPED_DATES),
        suffixes=(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
        origins=("$file", "$sheet", "$row"),
    ),
    "jsonl": SourceKind(
        "formats.jsonl",
        (p.PATH, p.ENCODING, *_TYPED, p.SAME_START, p.NULL_VALUES, p.DATE_FORMAT, p.CENTURY_START),
        suffixes=(".jsonl", ".ndjson", ".json"),
        origins=("$file", "$row"),
    ),
    "parquet": SourceKind(
        "formats.parquet", (p.PATH, *_TYPED), suffixes=(".parquet", ".pq"), origins=("$file", "$row")
    ),
    "sql": SourceKind(
        "sql",
        (p.URL, p.URL_ENV, p.QUERY, p.QUERY_FILE, p.BIND, p.TIMEOUT, *_TYPED),
        one_of=(("url", "url_env"), ("query", "query_file")),
        suffixes=(".sqlite", ".sqlite3", ".db"),
        url_prefix="sqlite:///",
        takes_keys=True,
    ),
    "workflow/book_sheet_rows": SourceKind(params=(p.SHEET_REF,)),
    "stream": SourceKind(params=(p.STREAM_PATH, p.STREAM_STEP), has_variables=True),
}
STANDALONE: Kinds = {name: kind for name, kind in KINDS.items() if kind.module}  # They need no layer above.


def kind_for(path: str) -> str | None:
    """The id of the kind that reads a file, by its suffix."""
    if path == STANDARD_INPUT:
        return "csv"
    name = (shown_url(path) if scheme_of(path) else path).lower().removesuffix(".gz")
    return next((key for key, kind in KINDS.items() if name.endswith(kind.suffixes)), None)


def have_variables(sources: Iterable[Source]) -> bool:
    """Whether some variables are known only once the params of these sources are filled in."""
    kinds = (KINDS.get(source.loader.builtin or "") for whole in sources for source in whole.walk())
    return any(kind and kind.has_variables for kind in kinds)
