"""What .xls and .xlsb files share: codes for errors, and formulas as tokens in postfix order."""

from __future__ import annotations

from struct import unpack_from

ERRORS = {0: "#NULL!", 7: "#DIV/0!", 15: "#VALUE!", 23: "#REF!", 29: "#NAME?", 36: "#NUM!", 42: "#N/A"}

_CELL, _AREA, _CALL = (0x24, 0x44, 0x64), (0x25, 0x45, 0x65), (0x22, 0x42, 0x62)
_SUM_OF_ONE = b"\x19\x10"
_SUBTOTAL_KINDS = (b"\x1e\x09\x00", b"\x1e\x6d\x00")  # The integers 9 and 109.
_SUM, _SUBTOTAL = 4, 344
_COLUMN_BITS = 0x3FFF


def summed_columns(tokens: bytes, row_bytes: int) -> set[int]:
    """The columns whose cells a formula adds up. Empty unless it is one SUM or SUBTOTAL, and no more."""
    is_subtotal = tokens.startswith(_SUBTOTAL_KINDS)
    place = 3 if is_subtotal else 0
    columns: list[int] = []
    while place < len(tokens) and tokens[place] in _CELL + _AREA:
        corners = 1 if tokens[place] in _CELL else 2
        columns += unpack_from(f"<{corners}H", tokens, place + 1 + corners * row_bytes)
        place += 1 + corners * (row_bytes + 2)
    end = tokens[place:]
    if len(end) != 4 or len(columns) < 2:
        return set()
    function = _SUM if end.startswith(_SUM_OF_ONE) else unpack_from("<H", end, 2)[0] if end[0] in _CALL else 0
    is_sum = function == (_SUBTOTAL if is_subtotal else _SUM)
    return {column & _COLUMN_BITS for column in columns} if is_sum else set()
