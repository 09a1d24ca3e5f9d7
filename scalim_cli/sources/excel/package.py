"""The zip file around a workbook. Parts are found by their relationships, as their names are free."""

from __future__ import annotations

import posixpath
from typing import IO, NamedTuple
from urllib.parse import unquote
from zipfile import ZipFile

from scalim_cli.sources.excel.book import OverLimit
from scalim_cli.sources.excel.markup import Attributes, each_element

MOST_SHEET_MIB, MOST_TEXTS_MIB, MOST_OTHER_MIB = 8192, 1024, 128


class Link(NamedTuple):
    kind: str  # Such as "worksheet" or "styles".
    part: str


class Package:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._entries = {_folded(entry.filename): entry for entry in archive.infolist()}

    def __contains__(self, part: str) -> bool:
        return _folded(part) in self._entries

    def open(self, part: str, most_mib: int = MOST_OTHER_MIB) -> IO[bytes]:
        if part not in self:
            raise ValueError(f"its part {part} is missing")
        entry = self._entries[_folded(part)]
        if entry.file_size > most_mib * 2**20:  # No more than the stated size is ever unpacked.
            raise OverLimit(f"the part {part} unpacks to more than the limit of {most_mib:,} MiB")
        return self._archive.open(entry)

    def links(self, part: str) -> dict[str, Link]:
        """What a part refers to, by id. The package itself is the part with no name."""
        folder, name = posixpath.split(part)
        found = {}

        def see(element: str, attributes: Attributes, parent: str) -> None:
            if element == "Relationship":
                target = posixpath.join("/", folder, attributes.get("Target", "").replace("\\", "/"))
                kind = attributes.get("Type", "").rpartition("/")[2]
                found[attributes.get("Id", "")] = Link(kind, posixpath.normpath(target).lstrip("/"))

        if (listing := posixpath.join(folder, "_rels", f"{name}.rels")) in self:
            with self.open(listing) as stream:
                each_element(stream, see)
        return found

    def find(self, links: dict[str, Link], kind: str, usual_name: str) -> str | None:
        parts = [link.part for link in links.values() if link.kind == kind]
        return next((part for part in (*parts, usual_name) if part in self), None)


def _folded(part: str) -> str:
    return unquote(part).replace("\\", "/").lstrip("/").lower()
