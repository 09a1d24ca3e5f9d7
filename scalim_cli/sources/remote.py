"""Fetches the files that a URL names to a private folder, which goes when the run ends."""

from __future__ import annotations

import glob
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from scalim_cli.errors import RunError
from scalim_cli.sources.base import Request
from scalim_cli.stores import CREDENTIALS_HINT, has_login, is_web, open_store, reaching, scheme_of, shown_url

Matcher = Callable[[Sequence[str], Sequence[str]], bool]  # Given the parts of a name and of a pattern.


def fetch(request: Request, url: str, matches: Matcher) -> dict[str, Path]:
    """The local copies by URL, in name order. All the sources of a run that name `url` share them."""
    snapshots, action = request.snapshots, f"read {shown_url(url)} for source {request.source_id!r}"
    if snapshots is None:
        raise RunError(f"cannot {action}: only a run fetches files", at=request.at, hint="download it first")
    if scheme_of(url) in ("s3", "s3a") and has_login(url):
        raise RunError(f"cannot {action}: the URL has a login", at=request.at, hint=CREDENTIALS_HINT)
    if is_web(url) and "*" in shown_url(url):
        hint = "name one file, or each of several in a `union`; write a real * as %2A"
        raise RunError(f"cannot {action}: a web server has no list of files", at=request.at, hint=hint)
    with snapshots.lock, reaching(action, request.at):
        if url not in snapshots.fetched:
            store, name = open_store(url, request.at)
            folder = Path(snapshots.enter_context(tempfile.TemporaryDirectory(prefix="scalim-")))
            if is_web(url):
                last = unquote(shown_url(url).rpartition("/")[2])
                copies = {shown_url(url): _copy(store, name, _local(folder, last))}
            else:
                names = _matching(store, name, matches) if glob.has_magic(name) else [name]
                start = shown_url(url).rstrip("/").removesuffix(name)
                copies = {start + each: _copy(store, each, _local(folder, each)) for each in names}
                for log in _delta_logs(store, names) if names != [name] else ():
                    _copy(store, log, _local(folder, log))
            snapshots.fetched[url] = copies
        return snapshots.fetched[url]


def _matching(store: Any, pattern: str, matches: Matcher) -> list[str]:
    parts = pattern.split("/")
    fixed = next(index for index, part in enumerate(parts) if glob.has_magic(part))
    if not fixed:
        raise ValueError("a pattern cannot stand for buckets")
    found = store.find("/".join(parts[:fixed]), maxdepth=None if "**" in parts else len(parts) - fixed)
    if pattern in found:  # A real name may hold brackets.
        return [pattern]
    names = (name for name in found if not name.endswith("/"))  # Consoles make such objects for folders.
    return sorted(name for name in names if matches(name.split("/")[fixed:], parts[fixed:]))


def _delta_logs(store: Any, names: Sequence[str]) -> list[str]:
    """The Parquet reader looks in these for files that a Delta table has replaced."""
    tables = (PurePosixPath(name) for name in names if name.lower().endswith(".parquet"))
    roots = {next(folder for folder in path.parents if "=" not in folder.name) for path in tables}
    logs = (log for root in roots for log in store.find(f"{root}/_delta_log", maxdepth=1))
    return [log for log in logs if log.endswith(".json") and log not in names]


def _local(folder: Path, name: str) -> Path:
    """Folders stay, as they may name columns. An object's name may hold parts that a path cannot."""
    return folder.joinpath(*(part if part.strip(".") else f"%{part}%" for part in name.split("/")))


def _copy(store: Any, name: str, path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    store.get_file(name, str(path))
    if not path.is_file():  # The name is a folder's.
        raise FileNotFoundError
    return path
