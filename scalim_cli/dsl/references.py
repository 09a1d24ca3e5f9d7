"""Names of callables: `pkg.mod:Obj.fn`, `pkg.mod.fn`, `.mod:fn` and `^id`."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from scalim_cli.dsl.nodes import Node
from scalim_cli.errors import shown, unknown_name
from scalim_cli.ir.formulas import Reference

LOADERS = ("^csv", "^xlsx", "^jsonl", "^parquet", "^sql", "^workflow/book_sheet_rows", "^stream")
DEFAULTS = ("^defaults/default", "^defaults/default_of_value_cast")

_BUILTIN = re.compile(r"\^[\w-]+(?:[/.][\w-]+)*", re.ASCII)


def likely_meant(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` is a slip for. It is strict, as it judges names that may well be valid."""
    from difflib import SequenceMatcher

    for other in known:
        typed, meant = name.casefold().lstrip("^"), other.casefold().lstrip("^")
        if sorted(typed) == sorted(meant) or SequenceMatcher(None, typed, meant).ratio() > 0.8:
            return other
    return None


def read_reference(node: Node, builtins: Collection[str] = (), text: str | None = None) -> Reference:
    """`builtins` are those that fit this place. `text` is the reference, if the node holds more than that."""
    text = node.value if text is None else text
    if not (_BUILTIN.fullmatch(text) or _is_dotted(text)):
        if f"^{text}" in builtins:
            hint = f"did you mean '^{text}'?"
        elif "(" in text:
            hint = "name the function alone, with no argument list"
        else:
            hint = "write module:function, such as shop.data:orders"
        raise node.fault(f"malformed reference {shown(text)}", hint, code="bad_reference")
    if text.startswith("^") and text not in builtins:
        if text in LOADERS + DEFAULTS:
            use = "a loader" if text in LOADERS else "the call_by of a lookup field's default"
            raise node.fault(f"{text} can only be {use}", code="bad_reference")
        if meant := likely_meant(text, builtins):
            raise unknown_name("built-in", text, [meant], node.at, owner=node.label)
    return Reference(text, at=node.at)


def _is_dotted(text: str) -> bool:
    module, colon, attributes = text.lstrip(".").partition(":")
    parts = module.split(".") + (attributes.split(".") if colon else [])
    return len(parts) > 1 and all(part.isidentifier() for part in parts)
