"""Saves the workbook of make_book.py as .xls, .ods and .xlsb, too. It needs LibreOffice."""

import struct
import subprocess
import sys
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import make_book

sys.path.append(str(Path(__file__).parents[2] / "sources"))
from workbooks import save_xlsb

with TemporaryDirectory() as profile:
    office = ["soffice", f"-env:UserInstallation={Path(profile).as_uri()}", "--headless", "--convert-to"]
    for suffix in ("xls", "ods"):
        subprocess.run([*office, suffix, "orders.xlsx"], check=True, capture_output=True)

texts = {}


def cell(value):
    """A record's type, style and value. LibreOffice cannot save .xlsb."""
    if type(value) is str:
        return 7, 0, struct.pack("<I", texts.setdefault(value, len(texts)))
    if type(value) is bool:
        return 4, 0, bytes([value])
    if type(value) is float:
        return 5, 2, struct.pack("<d", value)
    if type(value) is date:
        return 2, 1, struct.pack("<i", (value - date(1899, 12, 30)).days << 2 | 2)
    return None if value is None else (2, 0, struct.pack("<i", value << 2 | 2))


save_xlsb("orders.xlsb", [list(map(cell, row)) for row in make_book.ROWS], texts, ["yyyy-mm-dd", "#,##0.00"])
