"""Put the rows, strings and style numbers into the frame. This relies on the file format alone."""

from __future__ import annotations

import re
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from scalim_cli.sinks.xlsx.cells import column_letters
from scalim_cli.sinks.xlsx.frame import Tab
from scalim_cli.sinks.xlsx.strings import SharedStrings
from scalim_cli.sinks.xlsx.styles import Style

_SHEET = "xl/worksheets/sheet{}.xml"
_SHEET_DATA = re.compile(rb"<sheetData/>|<sheetData>.*</sheetData>", re.DOTALL)
_BARE_BOOLEAN = re.compile(rb"(<definedName [^>]*>|<c:f>)(true|false)!", re.IGNORECASE)


def splice(
    frame: BytesIO, tabs: Sequence[Tab], styles: Sequence[Style], strings: SharedStrings, path: Path
) -> None:
    tab_of = {_SHEET.format(number): tab for number, tab in enumerate(tabs, 1)}
    with ZipFile(frame) as source, ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as book:
        for name in source.namelist():
            xml = source.read(name)
            if tab := tab_of.get(name):
                head, tail = _SHEET_DATA.split(xml)
                corner = f"{column_letters(len(tab.sheet.columns) - 1)}{max(tab.page.last_row, 1)}"
                head = re.sub(rb"<dimension [^>]*>", f'<dimension ref="A1:{corner}"/>'.encode(), head)
                tab.page.body.add_to(book, name, head + b"<sheetData>" + tab.top, b"</sheetData>" + tail)
            elif name == "xl/sharedStrings.xml":
                head = re.sub(rb' (?:count|uniqueCount)="\d+"', b"", xml.partition(b"<si>")[0])
                strings.body.add_to(book, name, head, b"</sst>")
            else:
                if name == "xl/styles.xml":
                    xml = _renumbered(xml, source.read(_SHEET.format(1)), styles)
                # XlsxWriter leaves a sheet called True unquoted in a reference, which Excel cannot parse.
                xml = _BARE_BOOLEAN.sub(rb"\1'\2'!", xml)
                with book.open(name, "w") as member:
                    member.write(xml)


def _renumbered(xml: bytes, samples: bytes, styles: Sequence[Style]) -> bytes:
    """List the cell formats under the numbers that the rows already use."""
    head, listing, tail = re.split(rb"<cellXfs[^>]*>|</cellXfs>", xml)
    formats = re.findall(rb"<xf [^>]*/>|<xf .*?</xf>", listing)
    numbers = re.findall(rb'<c r="A\d+"(?: s="(\d+)")?', samples)
    format_of = {
        style: formats[int(number or 0)] for style, number in zip(dict.fromkeys(styles), numbers, strict=True)
    }
    listing = b"".join(format_of[style] for style in styles)
    return b'%s<cellXfs count="%d">%s</cellXfs>%s' % (head, len(styles), listing, tail)
