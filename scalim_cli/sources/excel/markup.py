"""Opens a workbook's zip file and streams the XML in it, whatever its part names and namespace prefixes."""

from __future__ import annotations

import posixpath
import re
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from typing import IO, NamedTuple
from urllib.parse import unquote
from xml.parsers import expat
from zipfile import ZipFile

from scalim_cli.sources.excel.book import LONGEST_TEXT, OverLimit, text_too_long

PIECE_BYTES = 2**18
FIRST_PIECE_BYTES = 2**14
_LONGEST_TAG = 2**24
_ENTITY = re.compile(r"&(?:#x([0-9a-fA-F]+)|#([0-9]+)|(\w+));")
_NAMED = {"amp": "&", "lt": "<", "gt": ">", "quot": '"', "apos": "'"}
_HEX = "[0-9A-Fa-f]"
# A pair of surrogates, or one code that is none.
_ESCAPE = re.compile(
    rf"_x([Dd][89ABab]{_HEX}{{2}})__x([Dd][C-Fc-f]{_HEX}{{2}})_|_x(?![Dd][^0-7])({_HEX}{{4}})_"
)

Attributes = dict[str, str]


class Parser:
    """An XML parser that gives `start` and `end` each element's local name, and text on `capture`.

    A part is mostly one `record` element after another. `take_plain` may read runs of them more quickly.
    """

    record = ""

    def __init__(self) -> None:
        self._expat = expat.ParserCreate()
        self._expat.buffer_text = True
        self._expat.StartElementHandler = lambda name, attributes: self.start(local(name), attributes)
        self._expat.EndElementHandler = self._end
        self._expat.CharacterDataHandler = self.characters
        self._expat.XmlDeclHandler = self._declared
        self._expat.StartDoctypeDeclHandler = _refuse_doctype
        self._is_utf8 = True
        self._fed = 0
        self._record_end = -1  # Where the last record's end tag starts.
        self.capture = False
        self.text = ""

    def start(self, name: str, attributes: Attributes) -> None:
        raise NotImplementedError

    def end(self, name: str) -> None:
        pass

    def take_plain(self, records: str) -> bool:
        """Read these whole records and return True, or leave all of them to `start` and `end`."""
        return False

    def characters(self, text: str) -> None:
        if self.capture:
            self.text += text
            if len(self.text) > LONGEST_TEXT:
                raise text_too_long()

    def steps(self, stream: IO[bytes], size: int = PIECE_BYTES) -> Iterator[None]:
        """Parse the stream, pausing after each piece."""
        closing = f"</{self.record}>".encode()
        rest, wanted = b"", min(size, FIRST_PIECE_BYTES)
        while more := stream.read(wanted):
            data, wanted = rest + more, size
            found = data.rfind(closing)
            cut = found + len(closing) if found >= 0 else len(data)
            piece, rest = data[:cut], data[cut:]
            between_records = self._record_end == self._fed - len(closing) >= 0
            # A parser turns CR into LF, so such a piece is not plain.
            is_plain = found >= 0 and between_records and self._is_utf8 and b"\r" not in piece
            if not (is_plain and self.take_plain(piece.decode())):
                self._expat.Parse(piece)
                self._fed += len(piece)
                if self._fed - self._expat.CurrentByteIndex > _LONGEST_TAG:
                    raise OverLimit(f"an XML tag is longer than the limit of {_LONGEST_TAG:,} bytes")
            yield
        self._expat.Parse(rest, True)
        yield

    def parse(self, stream: IO[bytes]) -> None:
        with stream:
            deque(self.steps(stream), maxlen=0)

    def _end(self, name: str) -> None:
        if name == self.record:
            self._record_end = self._expat.CurrentByteIndex
        self.end(local(name))

    def _declared(self, version: str, encoding: str | None, standalone: int) -> None:
        self._is_utf8 = (encoding or "utf-8").lower() == "utf-8"


class _Starts(Parser):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[tuple[str, Attributes, str]] = []
        self._open = [""]

    def start(self, name: str, attributes: Attributes) -> None:
        self.found.append((name, local_keys(attributes), self._open[-1]))
        self._open.append(name)

    def end(self, name: str) -> None:
        self._open.pop()


@lru_cache(1024)
def local(name: str) -> str:
    return name.rpartition(":")[2]


def local_keys(attributes: Attributes) -> Attributes:
    return {local(key): value for key, value in attributes.items()}


def without_entities(text: str) -> str:
    return _ENTITY.sub(_character, text)


def _character(entity: re.Match[str]) -> str:
    return _NAMED[entity[3]] if entity[3] else chr(int(entity[2]) if entity[2] else int(entity[1], 16))


def decoded(text: str) -> str:
    """Open XML spells any character as `_xHHHH_`, and so a `_` that would start such a code as `_x005F_`."""
    if "_x" not in text:
        return text
    return _ESCAPE.sub(lambda found: bytes.fromhex(found[3] or found[1] + found[2]).decode("utf-16-be"), text)


def _refuse_doctype(*_: object) -> None:
    raise ValueError("its XML has a document type, which no spreadsheet program writes")


MOST_SHEET_MIB, MOST_TEXTS_MIB, MOST_OTHER_MIB = 8192, 1024, 128


class Link(NamedTuple):
    """A relationship from one part of the package to another."""

    kind: str  # Such as "worksheet" or "styles".
    part: str


class Package:
    """A zip file of parts, whose names match in any letter case."""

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

    def elements(self, part: str) -> Iterator[tuple[str, Attributes, str]]:
        """Each element of a part: its name, its attributes and its parent's name."""
        parser = _Starts()
        with self.open(part) as stream:
            for _ in parser.steps(stream):
                yield from parser.found
                parser.found.clear()

    def is_empty(self, part: str) -> bool:
        return not self._entries[_folded(part)].file_size

    def links(self, part: str) -> dict[str, Link]:
        """What a part refers to, by id. The package itself is the part with no name."""
        folder, name = posixpath.split(part)
        listing, found = posixpath.join(folder, "_rels", f"{name}.rels"), {}
        for element, attributes, _ in self.elements(listing) if listing in self else ():
            if element == "Relationship":
                target = posixpath.join("/", folder, attributes.get("Target", "").replace("\\", "/"))
                kind = attributes.get("Type", "").rpartition("/")[2]
                found[attributes.get("Id", "")] = Link(kind, posixpath.normpath(target).lstrip("/"))
        return found

    def find(self, links: dict[str, Link], kind: str, usual_name: str) -> str | None:
        parts = [link.part for link in links.values() if link.kind == kind]
        return next((part for part in (*parts, usual_name) if part in self), None)


def _folded(part: str) -> str:
    return unquote(part).replace("\\", "/").lstrip("/").lower()
